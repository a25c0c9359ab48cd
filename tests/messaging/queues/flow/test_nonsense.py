from tests.messaging.queues.flow.steps import put_budget

COUNTS = [0, -1, 1.5, 10**30, "many", True, []]
DURATIONS = [-1, "NaN", "inf", 1e300, "soon", True, {}]
SETTINGS = {
    "max_in_flight": COUNTS,
    "max_backlog": COUNTS,
    "budget": ["", 5, "a\nb", "missing", "tokens-only", "too-small"],
    "breaker": [5, "on", []],
    "order": ["fifo", 1, True],
    "debounce": DURATIONS,
}
BREAKER = {"failures": COUNTS, "cooldown": [0, *DURATIONS], "cooldwon": [1]}
ATTRIBUTES = {"priority": [-1, 10, 1.5, "high", True, 1e300, []], "notbefore": [*DURATIONS, "2030-02-30T00:00:00Z"]}


def cases(values_by_field):
    return [(field, {field: value}) for field, values in values_by_field.items() for value in values]


async def test_a_bad_setting_is_a_400_that_names_it_and_changes_nothing(sidecar):
    (await sidecar.put("/v1/budgets/tokens-only", {"limits": {"tokens": {"rate": 1, "per": 1}}})).ok()
    await put_budget(sidecar, burst=0.5, name="too-small")
    before = await sidecar.subscribe()

    for field, body in cases(SETTINGS) + [(field, {"breaker": body}) for field, body in cases(BREAKER)]:
        for name in ("work", "new"):
            assert field in (await sidecar.put(f"/v1/subscriptions/{name}", body)).problem(400, "invalid_request")
    (status,) = (await sidecar.get("/v1/subscriptions")).ok()["subscriptions"]
    assert before.items() <= status.items()


async def test_a_bad_attribute_is_a_400_that_names_it_also_in_an_emit(sidecar):
    await sidecar.subscribe()
    await sidecar.publish()
    delivery = await sidecar.take()

    for field, attributes in cases(ATTRIBUTES):
        event = {"type": "job.ready", **attributes}
        assert field in (await sidecar.post("/v1/events", event)).problem(400, "invalid_request")
        assert field in (await sidecar.settle("ack", delivery, {"emit": [event]})).problem(400, "invalid_request")


async def test_null_and_an_empty_breaker_mean_the_defaults(sidecar):
    settings = await sidecar.subscribe(**dict.fromkeys(SETTINGS) | {"breaker": {}})
    assert [settings[name] for name in SETTINGS] == [1000, None, None, {"failures": 5, "cooldown": 30}, "none", None]
