import asyncio
import json

import pytest

PATH = "/v1/subscriptions/work"
LIMITS = {"limits": {"requests": {"rate": 5, "per": 1}}}


async def test_a_patch_creates_what_a_put_would(sidecar):
    body = {"types": ["job.>"], "backoff": {"initial": "10m"}, "breaker": {}, "order": " Subject", "budget": None}
    await sidecar.publish(id="earlier")

    patched = (await sidecar.patch(PATH, body)).ok(201)

    assert patched | {"name": "twin"} == (await sidecar.put("/v1/subscriptions/twin", body)).ok(201)
    assert (await sidecar.take())["event"]["id"] == "earlier"


async def test_a_restarting_agent_keeps_what_an_operator_set_even_beyond_its_policy(fleet, other):
    policy = {"subscriptions": ["work"], "read": ["job.>"]}
    agent = await fleet.start("writer", policies=json.dumps({"writer": policy}))
    own = {"types": ["job.>"], "ack_timeout": "30s"}
    (await agent.patch(PATH, own)).ok(201)
    (await other.put("/v1/budgets/llm", LIMITS)).ok()
    tuned = (await other.patch(PATH, {"max_in_flight": 2, "budget": "llm"})).ok(200)

    assert (await agent.patch(PATH, own)).ok(200) == tuned
    assert {"types": ["job.>"], "ack_timeout": 30, "max_in_flight": 2, "budget": "llm"}.items() <= tuned.items()


@pytest.mark.parametrize(
    ("changes", "differences"),
    [
        ({}, {}),
        ({"types": ["a"]}, {"types": ["a"]}),
        ({"types": None, "max_attempts": None}, {"types": [], "max_attempts": 10}),
        ({"breaker": {"cooldown": "1m"}}, {"breaker": {"failures": 2, "cooldown": 60}}),
        ({"breaker": {"failures": None}}, {"breaker": {"failures": 5, "cooldown": 4}}),
        ({"breaker": None}, {"breaker": None}),
        ({"backoff": {"max": 9}}, {"backoff": {"initial": 2, "max": 9}}),
        ({"backoff": {"initial": "10m"}}, {"backoff": {"initial": 600, "max": 600}}),
        ({"debounce": 0}, {"debounce": None}),
    ],
    ids=json.dumps,
)
async def test_only_what_is_given_changes(sidecar, changes, differences):
    settings = {"max_attempts": 3, "breaker": {"failures": 2, "cooldown": 4}, "backoff": {"initial": 2}}
    before = await sidecar.subscribe(start="2020-01-01T00:00:00Z", debounce=0.25, **settings)

    assert (await sidecar.patch(PATH, changes)).ok(200) == before | differences
    assert (before | differences).items() <= (await sidecar.status()).items()


async def test_a_bad_patch_names_its_fault_and_changes_nothing(sidecar):
    before = await sidecar.subscribe(types=[])

    for changes, complaint in [
        ({"ack_timout": None}, "'ack_timout'"),
        ({"backoff": {"inital": 1}}, "'backoff.inital'"),
        ({"max_attempts": 0}, "'max_attempts'"),
        ({"callback": {"concurrency": 2}}, "url"),
        ({"callback": {"url": "http://agent.invalid/"}}, "SIDECAR_CALLBACK_HOSTS"),
        ({"status_url": "http://agent.invalid/"}, "SIDECAR_CALLBACK_HOSTS"),
        ({"budget": "none"}, "no budget"),
        ([], "object"),
    ]:
        assert complaint in (await sidecar.patch(PATH, changes)).problem(400, "invalid_request")
        assert before.items() <= (await sidecar.status()).items()


async def test_the_systems_names_cannot_be_patched(sidecar):
    assert "system" in (await sidecar.patch("/v1/subscriptions/sidecar.ingress")).problem(400)


async def test_patches_at_the_same_moment_all_take_effect(sidecar, other):
    changes = {"types": ["a"], "ack_timeout": 7, "max_attempts": 2, "max_in_flight": 3, "max_backlog": 4, "debounce": 5}

    replies = await asyncio.gather(
        *((sidecar, other)[number % 2].patch(PATH, dict([it])) for number, it in enumerate(changes.items()))
    )

    assert sorted(it.status for it in replies) == [200] * 5 + [201]
    assert changes.items() <= (await sidecar.status()).items()


async def test_a_repeated_patch_does_not_undo_a_later_one(sidecar):
    key = {"Idempotency-Key": "k"}
    first = (await sidecar.patch(PATH, {"max_attempts": 2}, headers=key)).ok(201)
    (await sidecar.patch(PATH, {"max_attempts": 3})).ok(200)

    assert (await sidecar.patch(PATH, {"max_attempts": 2}, headers=key)).ok(201) == first
    assert (await sidecar.status())["max_attempts"] == 3


async def test_what_describes_an_agent_is_shown_only_where_set_and_its_schema_is_replaced_whole(sidecar, other):
    path, profile = "/v1/subscriptions/work", {"description", "input_schema", "a2a"}
    assert profile.isdisjoint(await sidecar.subscribe())
    first = {"type": "object", "properties": {"a": {"default": None}, "n": {"maximum": 2**70}}}
    (await sidecar.patch(path, {"description": " Writes.\n", "input_schema": first, "a2a": True})).ok()
    (await other.patch(path, {"max_attempts": 2})).ok()
    assert (await other.status()).items() >= {"description": "Writes.", "input_schema": first, "a2a": True}.items()

    second = {"type": "object", "properties": {"b": {}}}
    assert (await sidecar.patch(path, {"input_schema": second})).ok()["input_schema"] == second
    for changes, cause in [
        ({"description": None}, "'a2a' needs a 'description'"),
        ({"description": " "}, "1 to 2000 characters"),
        ({"description": "x" * 2001}, "1 to 2000 characters"),
        ({"input_schema": {"type": "string"}}, '"type": "object"'),
        ({"input_schema": {"type": "object", "title": "x" * 16384}}, "size limit"),
        ({"input_schema": {"type": "object", "required": "b"}}, "'input_schema' is not valid"),
        ({"input_schema": {"type": "object", "$ref": "other.json"}}, "'input_schema' is not valid"),
    ]:
        assert cause in (await sidecar.patch(path, changes)).problem(400)
    assert (await other.status())["input_schema"] == second
    assert profile.isdisjoint(await sidecar.subscribe())
