"""Every status that an installed SDK knows either ends its job, or is listed here as one that does not."""

import typing
from importlib import import_module

import pytest

from sidecar.providers.adapters import anthropic, gemini, openai

ADAPTERS = {"openai": openai.ADAPTER, "anthropic": anthropic.ADAPTER, "google": gemini.ADAPTER}
# The kind, where its SDK lists its statuses, and those that leave it open.
STATUSES = [
    ("batch", "openai.types:Batch.status", "validating in_progress finalizing cancelling"),
    ("response", "openai.types.responses:ResponseStatus", "queued in_progress"),
    ("fine_tuning", "openai.types.fine_tuning:FineTuningJob.status", "validating_files queued running"),
    ("video", "openai.types:Video.status", "queued in_progress"),
    ("session", "anthropic.types.beta:BetaManagedAgentsSession.status", "rescheduling running idle"),
    (
        "session",
        "anthropic.types.beta.sessions:BetaManagedAgentsSessionStatusIdleEvent.stop_reason.type",
        "requires_action",
    ),
    ("dream", "anthropic.types.beta:BetaDreamStatus", "pending running"),
    ("interaction", "google.genai._gaos.types.interactions:InteractionStatus", "queued in_progress idle"),
    (
        "batch",
        "google.genai.types:JobState",
        " ".join(
            f"JOB_STATE_{it}"
            for it in ("UNSPECIFIED", "QUEUED", "PENDING", "RUNNING", "CANCELLING", "PAUSED", "UPDATING")
        ),
    ),
]


def literals(annotation, fields=()):
    """The values of a type, or of a field of each model that it may be."""
    if typing.get_origin(annotation) is typing.Literal:
        return set(typing.get_args(annotation))
    if hasattr(annotation, "__members__"):
        return {member.value for member in annotation}
    if fields and hasattr(annotation, "model_fields"):
        return literals(annotation.model_fields[fields[0]].annotation, fields[1:])
    return {value for inner in typing.get_args(annotation) for value in literals(inner, fields)}


def listed_at(place):
    module, _, path = place.partition(":")
    name, *fields = path.split(".")
    return literals(getattr(import_module(module), name), fields)


@pytest.mark.parametrize(("name", "place", "still_open"), STATUSES, ids=[place for _, place, _ in STATUSES])
def test_an_adapter_knows_each_status_of_its_sdk(name, place, still_open):
    (kind,) = (kind for kind in ADAPTERS[place.partition(".")[0]].kinds if kind.name == name)

    assert {status for status in listed_at(place) if not kind.finding(status, {}).outcome} == set(still_open.split())


def test_each_of_openais_webhooks_about_a_job_ends_it():
    names = listed_at("openai.types.webhooks:UnwrapWebhookEvent.type")

    for kind in openai.ADAPTER.kinds:
        statuses = {name.removeprefix(kind.webhook_prefix) for name in names if name.startswith(kind.webhook_prefix)}
        assert statuses <= kind.outcomes.keys()
        assert statuses or kind.name == "video"  # whose events the SDK has no types for


def test_an_anthropic_batch_ends_by_the_sdks_status_and_counts():
    from anthropic.types.messages import MessageBatchRequestCounts

    read, names = anthropic.ADAPTER.kinds[0].read_poll, MessageBatchRequestCounts.model_fields.keys() - {"processing"}
    statuses = listed_at("anthropic.types.messages:MessageBatch.processing_status")

    assert {status for status in statuses if not read({"processing_status": status}).outcome} == {
        "in_progress",
        "canceling",
    }
    assert len({read({"processing_status": "ended", "request_counts": {it: 1}}).outcome for it in names}) == len(names)
