"""SIDECAR_TRACE_CALLS."""

from tests.ops.traces.receiver import CALLER


async def test_each_call_has_a_span_with_what_it_causes_beneath_and_no_name_in_it(fleet, receiver):
    sidecar = await fleet.start(otel=receiver.variables(), trace_calls="true")

    (await sidecar.post("/v1/events", {"type": "a"}, headers={"traceparent": CALLER})).ok()
    (await sidecar.get("/v1/once/private")).problem(404)

    assert await receiver.final_outline(sidecar) == [
        "GET /v1/once/{key}",
        "caller > POST /v1/events",
        "caller > POST /v1/events > publish a",
    ]
    (refused,) = receiver.named("GET /v1/once/{key}")
    assert (refused.kind, refused.attributes["error.type"]) == ("server", "not_found")
    assert refused.attributes["sidecar.operation"] == "getOnce"
    assert b"private" not in receiver.bytes
