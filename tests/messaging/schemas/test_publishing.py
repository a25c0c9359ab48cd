import json

from tests.messaging.schemas.calls import ORDER, record, refused, register, send, service, stamps


async def test_the_default_is_the_newest_of_the_lowest_major(sidecar):
    (await send(sidecar, "anything", schemaversion="mine")).ok(202)
    for version in ("1.10.0", "1.9.0"):
        await register(sidecar, ORDER, version)
    await register(sidecar, record(["n"], n="string"), "2.0.0")

    (await send(sidecar, {"n": 1})).ok(202)
    (await send(sidecar, {"n": 1}, schemaversion="1.9.0")).ok(202)
    (await send(sidecar, {"n": "1"}, schemaversion="2.0.0")).ok(202)
    (await send(sidecar, {"n": "1"}, type="job.other")).ok(202)
    problem = await refused(sidecar, {"n": "1"})

    assert (problem["path"], problem["schemaversion"]) == ("/n", "1.10.0")
    for unknown in ("3.0.0", "1", "latest"):
        assert unknown in (await send(sidecar, {"n": 1}, schemaversion=unknown)).problem(422, "unknown_schema_version")
    assert await stamps(sidecar) == ["mine", "1.10.0", "1.9.0", "2.0.0", None]


async def test_a_batch_is_checked_whole_before_any_write(sidecar):
    await register(sidecar)
    batch = [{"type": "job.ready", "data": {"n": n}} for n in (1, 2, "3")]

    reply = await sidecar.post("/v1/events", batch)

    assert reply.problem(422, "schema_violation").startswith("events[2]: ")
    assert (reply.json["index"], await sidecar.events()) == (2, [])
    (await sidecar.post("/v1/events", batch[:2])).ok(202)
    assert await stamps(sidecar) == ["1.0.0"] * 2


async def test_binary_mode_is_checked(sidecar):
    await register(sidecar)
    headers = {"ce-type": "job.ready", "Content-Type": "application/json"}

    (await sidecar.post("/v1/events", {"n": 1}, headers=headers)).ok(202)
    (await sidecar.post("/v1/events", {"n": "1"}, headers=headers)).problem(422, "schema_violation")
    unknown = headers | {"ce-schemaversion": "2.0.0"}
    (await sidecar.post("/v1/events", {"n": 1}, headers=unknown)).problem(422, "unknown_schema_version")
    opaque = headers | {"Content-Type": "image/png"}
    assert "binary" in (await sidecar.post("/v1/events", b"\x89", headers=opaque)).problem(422, "schema_violation")
    assert await stamps(sidecar) == ["1.0.0"]


async def test_an_emit_that_misfits_leaves_the_delivery_claimed(sidecar):
    await register(sidecar, type="draft.done")
    await sidecar.subscribe()
    await sidecar.publish()
    delivery = await sidecar.take()
    good, bad = ({"type": "draft.done", "data": {"n": n}} for n in (1, None))

    reply = await sidecar.settle("ack", delivery, {"emit": [good, bad]})

    assert reply.problem(422, "schema_violation").startswith("emit[1]: ")
    assert await sidecar.next() == []
    assert (await sidecar.ack(delivery, emit=[good]))["duplicate"] is False
    assert await stamps(sidecar) == [None, "1.0.0"]


async def test_absent_data_is_null_and_base64_fits_no_schema(sidecar):
    await register(sidecar)
    await register(sidecar, {"type": ["object", "null"]}, type="job.bare")

    assert "Absent" in (await sidecar.post("/v1/events", {"type": "job.ready"})).problem(422, "schema_violation")
    (await sidecar.post("/v1/events", {"type": "job.bare", "data_base64": "e30="})).problem(422, "schema_violation")
    await sidecar.publish("job.bare")
    (event,) = await sidecar.events()
    assert (event["schemaversion"], "data" in event) == ("1.0.0", False)


async def test_numbers_are_compared_exactly_and_keep_their_digits(sidecar):
    await register(sidecar, {"type": "integer", "maximum": 2**70})
    await register(sidecar, b'{"multipleOf":0.01,"minimum":0.1}', type="price")

    for data in (b"%d" % 2**70, b"1.0", b"-1e400", b"-" + b"9" * 5000):
        (await send(sidecar, data)).ok(202)
        assert b'"data":' + data in (await sidecar.get("/v1/events")).body
    for data in (b"%d" % (2**70 + 1), b"1.00000000000000000001", b"1e400", b"1e99999999999999999999"):
        await refused(sidecar, data)
    (await send(sidecar, b"19.99", type="price")).ok(202)
    await refused(sidecar, b"0.09999999999999999999999", type="price")


async def test_the_stamp_does_not_count_against_the_size_limit(sidecar):
    await register(sidecar, {"type": "string"})
    await sidecar.subscribe()
    data = "x" * (512 * 1024 - len(json.dumps({"type": "job.ready", "data": ""})))

    (await send(sidecar, data)).ok(202)

    event = (await sidecar.take())["event"]
    assert (event["data"], event["schemaversion"]) == (data, "1.0.0")


async def test_an_error_has_no_values_and_cuts_names_short(sidecar):
    await register(sidecar, {"additionalProperties": {"type": "object", "additionalProperties": False}})

    assert "hunter2" not in str(await refused(sidecar, {"password": "hunter2"}))
    assert len(str(await refused(sidecar, {"k" * 50_000: {"j" * 50_000: 1}}))) < 1000
    assert (await refused(sidecar, {"a/b~": 1}))["path"] == "/a~1b~0"


async def test_a_document_misfits_unless_the_newest_of_some_major_takes_it(sidecar):
    misfit = service(sidecar).misfit
    assert await misfit("webhook.acme", b"not JSON") is None
    await register(sidecar, type="webhook.acme")

    assert await misfit("webhook.acme", b'{"n": 1}') is None
    assert "'/n'" in await misfit("webhook.acme", b'{"n": "1"}')
    for broken in (b"", b"{", b"\xff", b"[" * 5000):
        assert await misfit("webhook.acme", broken)

    await register(sidecar, record(n="string"), "2.0.0", "webhook.acme")
    assert await misfit("webhook.acme", b'{"n": 1}') is None
    assert await misfit("webhook.acme", b'{"n": "1"}') is None
    assert "webhook.acme/1.0.0" in await misfit("webhook.acme", b'{"n": []}')
