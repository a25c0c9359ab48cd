"""An Anthropic session is idle for many reasons, and only its events say which."""

from yarl import URL

from tests.work.jobs.calls import all_read, announced, hook, job, register, until_job


def idle(reason):
    return {"type": "session.status_idle", "stop_reason": {"type": reason}}


def stands(provider, id, status, *events):
    provider.answer(f"/v1/sessions/{id}", {"id": id, "status": status})
    provider.answer(f"/v1/sessions/{id}/events", {"data": events})


async def tell(sidecar, status):
    await hook(sidecar, {"data": {"type": f"session.{status}", "session_id": "s"}}, "anthropic")
    await all_read(sidecar)


# Its status and latest event; and the job's status and outcome.
CASES = [
    ("idle", [], "idle", None),
    ("idle", [{"type": "user.message"}], "idle", None),
    ("idle", [idle("requires_action")], "requires_action", None),
    ("running", [idle("end_turn")], "running", None),
    ("idle", [idle("end_turn")], "end_turn", "succeeded"),
    ("idle", [idle("budget_reached")], "budget_reached", "failed"),
    ("idle", [idle("refusal")], "refusal", "failed"),
    ("idle", [idle("retries_exhausted")], "retries_exhausted", "failed"),
    ("terminated", [idle("end_turn")], "end_turn", "succeeded"),
    ("terminated", [idle("requires_action")], "terminated", "failed"),
    ("terminated", [{"type": "session.status_running"}], "terminated", "failed"),
]


async def test_a_session_ends_by_why_it_stopped(sidecar, provider):
    for number, (status, events, *expected) in enumerate(CASES):
        stands(provider, f"s{number}", status, *events)
        await register(sidecar, f"s{number}", "anthropic", kind="session", sla=0)
        shown = await until_job(sidecar, lambda it: it["status"], f"s{number}", "anthropic")

        assert [shown["status"], shown["outcome"]] == expected
        assert shown["payload"] == ({"id": f"s{number}", "status": status} if shown["outcome"] else None)
    asked = URL(next(it.path for it in provider.seen if "/events" in it.path)).query
    assert (asked["order"], asked.getall("types[]")[0]) == ("desc", "session.status_idle")


async def test_an_idle_webhook_brings_the_poll_forward_and_the_session_may_go_on(sidecar, provider):
    await register(sidecar, "s", "anthropic", kind="session", sla="1h")
    stands(provider, "s", "idle", idle("requires_action"))
    await tell(sidecar, "status_idled")
    await until_job(sidecar, lambda it: it["status"] == "requires_action", "s", "anthropic")

    stands(provider, "s", "idle", idle("end_turn"))
    await tell(sidecar, "status_idled")

    assert (await job(sidecar, "s", "anthropic", wait=10))["outcome"] == "succeeded"
    assert len(await announced(sidecar, 2, "sidecar.webhook.anthropic")) == 2


async def test_a_session_that_is_terminated_just_after_its_turn_has_succeeded(sidecar, provider):
    await register(sidecar, "s", "anthropic", kind="session", sla="1h")
    stands(provider, "s", "terminated", idle("end_turn"))
    provider.answering.clear()

    await tell(sidecar, "status_idled")
    await tell(sidecar, "status_terminated")
    provider.answering.set()

    assert (await job(sidecar, "s", "anthropic", wait=10))["outcome"] == "succeeded"
