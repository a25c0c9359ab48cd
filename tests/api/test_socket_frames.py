"""The socket's frame parser and its router, against plain references."""

import json
from urllib.parse import quote

from aiohttp.test_utils import make_mocked_request
from hypothesis import given, settings
from hypothesis import strategies as st
from yarl import URL

from fuzz.targets import frames
from sidecar.api.call import Answer
from sidecar.api.http.app import build_app
from sidecar.api.operation import Listener
from sidecar.api.socket.frames import Message, frame_of, read_frame, reply_to
from sidecar.api.socket.routes import Found, Routes
from tests.api.openapi.contract import ASSEMBLY

SPACE = st.text(" \t\r\n", max_size=2)
TEXT = st.text('a"\\[]{},:é😀\n', max_size=6)
VALUES = st.recursive(
    st.none() | st.integers() | TEXT, lambda it: st.lists(it) | st.dictionaries(TEXT, it), max_leaves=4
)
BODIES = st.builds(json.dumps, VALUES, ensure_ascii=st.booleans(), indent=st.none() | st.just(1)) | st.just("1.10")
BAD_BODIES = ["NaN", '["\\ud83d"]', '{"a": "\x01"}']
CALLS = st.lists(st.tuples(st.integers() | TEXT, BODIES | st.sampled_from(BAD_BODIES)), min_size=1, max_size=4)


def frame_with(calls, space):
    items = [f'{space}{{"body":{space}{body}{space},"id":{json.dumps(id)},"path":"/"}}{space}' for id, body in calls]
    return space + frame_of([it.encode() for it in items]).decode() + space


@given(CALLS, SPACE)
def test_each_call_keeps_its_id_and_its_bodys_bytes_whatever_stands_beside_it(calls, space):
    read = read_frame(frame_with(calls, space))

    found = [(it.id, bytes(it.body).decode() if isinstance(it, Message) else None) for it in read]
    assert found == [(id, None if body in BAD_BODIES else body) for id, body in calls]
    for it in read:
        if isinstance(it, Message):
            reply = json.loads(reply_to(it.id, Answer(bytes(it.body))))
            assert reply == {"id": it.id, "status": 200, "body": json.loads(bytes(it.body))}


@settings(max_examples=200)
@given(CALLS, st.integers(0, 999), st.integers(0, 3), TEXT)
def test_a_damaged_frame_is_read_as_the_standard_library_reads_it_or_refused(calls, place, cut, added):
    frame = frame_with(calls, "")
    place %= len(frame) + 1

    frames((frame[:place] + added + frame[place + cut :]).encode())


async def test_every_route_is_found_as_aiohttp_finds_it():
    endpoints = ASSEMBLY.served_on(Listener.API)
    router, routes = build_app(endpoints, None).router, Routes(endpoints)
    request = make_mocked_request("GET", "/")
    for endpoint in endpoints:
        operation = endpoint.operation
        for name in ("a", "a/b", "", quote("é/%2F {x}\n", safe="")):
            path = operation.path.format(**dict.fromkeys(operation.variables, name))
            for method in {"GET", operation.method.replace("*", "PUT")}:
                expected = await router.resolve(request.clone(method=method, rel_url=URL(path, encoded=True)))

                found = routes.find(method, path)

                if isinstance(found, Found):
                    assert (found.endpoint.operation.path, found.variables) == (
                        expected.route.resource.canonical,
                        expected,
                    )
                else:
                    assert expected.route.resource.canonical == "/{path}", (method, path)
