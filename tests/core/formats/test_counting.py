import json
import tracemalloc

import pytest
from msgspec import Raw

from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.counting import SMALL_BYTES, has_too_many_items
from sidecar.core.formats.limits import MEMBERS
from sidecar.core.formats.models import decode
from sidecar.messaging.transports.watchdog import _Answer
from sidecar.work.runs.models import RunRequest

LONG = "n" * 60


def run_with(needs):
    return Raw(json.dumps({"tasks": {"b": {"needs": needs}}}))


def test_a_large_list_is_too_long_from_the_first_item_past_the_limit_whatever_that_is():
    allowed = [LONG] * MEMBERS
    assert len(json.dumps(allowed)) > SMALL_BYTES
    for fitting in (allowed, [[*allowed, 1]], {"a": [*allowed, 1]}):
        assert not has_too_many_items(json.dumps(fitting))
    for last in (0, 1, -1, 10**30, 0.5, None, True, "", [], {}):
        assert has_too_many_items(json.dumps([*allowed, last])), last


def test_what_the_release_ignored_does_not_count_against_the_limit():
    over = range(MEMBERS + 1)
    assert len(decode(RunRequest, run_with([LONG for _ in over])).tasks["b"].needs) == len(over)
    one_task_again_and_again = ",".join(f'"{LONG}":{{}}' for _ in over)
    assert list(decode(RunRequest, Raw(f'{{"tasks":{{{one_task_again_and_again}}}}}')).tasks) == [LONG]
    assert decode(_Answer, Raw(json.dumps({"status": "failed"} | {f"{LONG}{it}": 1 for it in over}))).status == "failed"

    with pytest.raises(InvalidRequest, match="needs' has over"):
        decode(RunRequest, run_with([f'{LONG}"{it}' for it in over]))


def test_a_repeated_name_hides_no_large_map_from_the_count():
    hidden = json.dumps({f"{it:x}": {} for it in range(6 * MEMBERS)})
    body = Raw(f'{{"tasks":{hidden},"tasks":{{"a":{{"to":"writer"}}}}}}')
    assert len(hidden) > SMALL_BYTES
    decode(RunRequest, run_with([]))  # its decoder is made once
    tracemalloc.start()
    try:
        assert list(decode(RunRequest, body).tasks) == ["a"]
        assert tracemalloc.get_traced_memory()[1] < len(body)
    finally:
        tracemalloc.stop()
