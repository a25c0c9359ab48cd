import asyncio

import pytest

from sidecar.messaging.queues import dead_groups, dead_letters
from sidecar.messaging.queues.dead_groups import likeness
from tests.harness.waiting import eventually
from tests.messaging.queues.steps import kill


async def groups(sidecar, **query):
    return (await sidecar.get("/v1/dead-groups", **query)).ok()


async def retry(sidecar, **body):
    return (await sidecar.post("/v1/dead/retry", {"subscription": "work", **body})).ok()


@pytest.mark.parametrize(
    "one, other, are_alike",
    [
        ("Timed out after 30.25s", "Timed out after 7s\n", True),
        ("No row 1,200 in req_8fA3k", "No row 404 in req_77bQz", True),
        ("job abcdefab-1111-4abc-abcd-0123456789ab", "job 12345678-abcd-4111-8111-abcdefabcdef", True),
        ("HTTP 429 for call 1", "HTTP 429 for call 22", True),
        ("HTTP 429", "HTTP 500", False),
        ("Error code: 401", "Error code: 403", False),
        ('{"status": 502}', '{"status": 404}', False),
        ("The server returned 503", "The server returned 404", False),
        ("exit code 1", "exit code 137", False),
        ("HTTPError: 401", "HTTPError: 429", False),
        ("status_code=401", "status_code=429", False),
        ("Request failed: 401", "Request failed: 503", False),
        ("The API returned (401)", "The API returned (429)", False),
        ("KeyError: 'title'", "KeyError: 'author'", False),
    ],
)
def test_errors_are_alike_if_only_ids_and_numbers_differ(one, other, are_alike):
    assert (likeness(one) == likeness(other)) == are_alike


def test_an_events_own_subject_does_not_set_its_error_apart():
    assert likeness("Cannot read spring.pdf", ["spring.pdf"]) == likeness("Cannot read fall.pdf", ["fall.pdf"])


async def test_groups_count_name_and_list_their_letters_and_follow_changes(sidecar, other, monkeypatch):
    monkeypatch.setattr(dead_groups, "_IDS_AT_ONCE", 4)
    for name in ("work", "twin"):
        await sidecar.subscribe(name, [name])
    for number, error in enumerate(["HTTP 429", "No page 1", None, "No page 22", "HTTP 429", *["No page 3"] * 3]):
        await kill(sidecar, [error], prefix=f"n{number}-")
    await kill(sidecar, ["HTTP 429"], "twin")
    letters = await sidecar.dead()

    found = await groups(other)

    assert [(it["subscription"], it["error"], it["count"], it["varies"]) for it in found["groups"]] == [
        ("work", "No page 1", 5, True),
        ("work", "HTTP 429", 2, False),
        ("work", None, 1, False),
        ("twin", "HTTP 429", 1, False),
    ]
    assert [found[it] for it in ("total", "letters", "grouped", "through")] == [4, 9, 9, letters[-1]["id"]]
    largest = found["groups"][0]
    assert [(it["event"], it["subject"]) for it in largest["examples"]] == [(f"n{n}-0", f"doc/n{n}-0") for n in "135"]
    assert {(it["run"], it["task"]) for it in largest["examples"]} == {(None, None)}
    assert (largest["through"], largest["last_died_at"]) == (letters[7]["id"], letters[7]["died_at"])
    first = (await sidecar.get("/v1/dead", group=largest["id"], limit=3)).ok()
    rest = (await sidecar.get("/v1/dead", group=largest["id"], cursor=first["cursor"], limit=2)).ok()
    assert (first["dead"] + rest["dead"], rest["cursor"]) == ([letters[n] for n in (1, 3, 5, 6, 7)], None)
    cursor = (await groups(other, limit=3))["cursor"]
    assert (await groups(other, limit=3, cursor=cursor))["groups"] == found["groups"][3:]

    (await sidecar.delete(f"/v1/dead/{letters[2]['id']}")).ok()
    await kill(sidecar, ["HTTP 429"], prefix="late")
    assert [it["count"] for it in (await groups(other, subscription="work"))["groups"]] == [5, 3]
    assert [(await groups(other, subscription="wrok"))[it] for it in ("groups", "through")] == [[], None]

    monkeypatch.setattr(dead_groups, "MOST_GROUPED", 5)
    found = await groups(other)
    assert ([it["count"] for it in found["groups"]], found["grouped"], found["letters"]) == ([3, 2], 5, 9)


async def test_a_group_is_retried_in_parts_and_only_as_far_as_it_was_seen(sidecar, other):
    await sidecar.subscribe(types=["work"])
    await kill(sidecar, ["Busy", "Broken"] * 4 + ["Busy"])
    busy = (await groups(sidecar))["groups"][0]
    await kill(sidecar, ["Busy"], prefix="late")
    which = {"group": busy["id"], "through": busy["through"], "limit": 3}

    first = await retry(other, **which)
    again = await sidecar.take()
    await sidecar.nack(again, outcome="dead", error="Busy")
    rest = await retry(other, **which, cursor=first["cursor"])

    assert (first["retried"], rest) == (3, {"retried": 2, "gone": 0, "refused": [], "cursor": None})
    assert sorted([again["event"]["id"], *await sidecar.work_off()]) == ["e0", "e2", "e4", "e6", "e8"]
    assert (await retry(other, **which))["retried"] == 0
    assert [it["event"]["id"] for it in await sidecar.dead() if it["error"] == "Busy"] == [
        "late0",
        again["event"]["id"],
    ]
    assert "'through'" in (await other.post("/v1/dead/retry", {"subscription": "work", "through": "x"})).problem(400)
    (await other.post("/v1/dead/retry", {"subscription": "wrok"})).problem(404)


async def test_two_retries_at_once_count_each_letter_once(sidecar, other):
    await sidecar.subscribe(types=["work"])
    await kill(sidecar, ["No."] * 250)

    outcomes = await asyncio.gather(retry(sidecar), retry(other))

    assert sum(it["retried"] for it in outcomes) == len(await sidecar.work_off()) == 250


async def test_letters_that_do_not_fit_one_page_are_all_listed_and_retried(sidecar, monkeypatch):
    await sidecar.subscribe(types=["work"])
    await kill(sidecar, ["No."] * 5)
    letters = await sidecar.dead()
    monkeypatch.setattr(dead_letters, "PAGE_BYTES", 1)

    async def first_page():
        page = (await sidecar.get("/v1/dead")).ok()
        return page if len(page["dead"]) == 1 else None  # once the letter has its own copy of the event

    page = await eventually(first_page)

    assert (page["cursor"], await sidecar.dead(cursor=page["cursor"])) == (letters[0]["id"], letters[1:2])
    assert (await retry(sidecar))["retried"] == 5
