"""What the variables mean, and what traces cost when they are off or their collector is."""

import re
import socket
import sys

import pytest

from sidecar.core.tracing.models import SAMPLED
from sidecar.core.tracing.tracer import Tracer
from sidecar.ops.traces.config import Batching, Sampling, Unsupported, read_config
from tests.harness.waiting import eventually

# Only read, never connected to.
BASE = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1/base/"}


def warnings(caplog):
    return [record for record in caplog.records if record.levelname == "WARNING"]


async def hand_off(sidecar):
    await sidecar.subscribe()
    await sidecar.publish()
    delivery = await sidecar.take()
    await sidecar.ack(delivery, emit=[{"type": "next"}])
    return delivery


@pytest.mark.parametrize(
    ("variables", "endpoint"),
    [
        ({}, None),
        ({"OTEL_SERVICE_NAME": "x", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, None),
        (BASE | {"OTEL_SDK_DISABLED": "TRUE"}, None),
        (BASE | {"OTEL_TRACES_EXPORTER": "none"}, None),
        (BASE | {"OTEL_SDK_DISABLED": "false"}, "http://127.0.0.1:1/base/v1/traces"),
        (BASE | {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:1/own"}, "http://127.0.0.1:1/own"),
        ({"OTEL_TRACES_EXPORTER": "console, otlp"}, "http://localhost:4318/v1/traces"),
    ],
)
def test_the_standard_variables_say_whether_and_where(variables, endpoint):
    config = read_config(variables)
    assert (config and config.endpoint) == endpoint


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4318"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://collector:port"),
    ],
)
def test_what_cannot_be_served_is_named(name, value):
    with pytest.raises(Unsupported, match=name):
        read_config(BASE | {name: value})


def test_unusable_samplers_and_numbers_give_way_to_the_defaults(caplog):
    config = read_config(BASE | {"OTEL_TRACES_SAMPLER": "xray", "OTEL_BSP_MAX_QUEUE_SIZE": "nan"})
    assert (config.sampling, config.batching) == (Sampling(1, True), Batching(5, 512, 8192))
    assert len(warnings(caplog)) == 2


@pytest.mark.parametrize(
    ("sampler", "expected"),
    [
        ("always_on", [True, True]),
        ("always_off", [False, False]),
        ("traceidratio", [True, False]),
        ("parentbased_always_off", [False, True]),
        ("parentbased_traceidratio", [False, True]),
    ],
)
def test_a_sampler_decides_by_the_traces_id_or_the_parents_flag(sampler, expected):
    config = read_config(BASE | {"OTEL_TRACES_SAMPLER": sampler, "OTEL_TRACES_SAMPLER_ARG": "0.5"})
    parents = (f"00-{'1' * 32}-{'1' * 16}-00", f"00-{'f' * 32}-{'1' * 16}-01")
    assert [bool(Tracer(config.sampling, None).beneath(it).own.flags & SAMPLED) for it in parents] == expected


async def test_with_an_unsupported_protocol_the_sidecar_says_so_once_and_runs(fleet, receiver, caplog):
    sidecar = await fleet.start(otel=receiver.variables(exporter_otlp_protocol="grpc"))
    assert "traceparent" not in await hand_off(sidecar)
    (warning,) = warnings(caplog)
    assert "OTEL_EXPORTER_OTLP_PROTOCOL must be 'http/protobuf'" in warning.message


async def test_without_the_extra_the_sidecar_says_so_once_and_runs(fleet, receiver, caplog, monkeypatch):
    monkeypatch.delitem(sys.modules, "sidecar.ops.traces.otlp", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.resources", None)
    sidecar = await fleet.start(otel=receiver.variables())
    assert "traceparent" not in await hand_off(sidecar)
    (warning,) = warnings(caplog)
    assert "agent-sidecar[traces]" in warning.message


async def test_switched_off_no_code_of_theirs_is_in_redis_or_runs_for_a_handoff(fleet):
    sidecar = await fleet.start()
    files = set()
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    try:
        delivery = await hand_off(sidecar)
        (await sidecar.post("/v1/runs", {"tasks": {"only": {"to": "work"}}})).ok()
        await sidecar.ack(await sidecar.take())
    finally:
        sys.setprofile(None)

    assert any(file.endswith("sidecar/messaging/queues/emit.py") for file in files)
    assert [file for file in files if re.search(r"sidecar/(ops/traces|core/tracing)/|/spans\.py$", file)] == []
    assert "traceparent" not in delivery | delivery["event"]
    assert b"_traced" not in sidecar.daemon.kernel.scripts.program.usual.source


async def test_switched_off_opentelemetry_is_never_imported(fleet, receiver):
    sidecar = await fleet.spawn(otel=receiver.variables(sdk_disabled="true") | {"PYTHONPROFILEIMPORTTIME": "1"})
    await hand_off(sidecar)
    imports = sidecar.log_file.read_text()
    assert "sidecar.ops.traces.switch" in imports
    # Imports that are refused are listed too. No part of the library loads without this one.
    assert "opentelemetry.context" not in imports


async def test_sigterm_flushes_spans_with_the_given_headers_and_resource(fleet, receiver):
    otel = receiver.variables(
        bsp_schedule_delay=3_600_000,
        exporter_otlp_headers="x-key=a%20b,confidential",
        service_name="shop",
        resource_attributes="team=blue",
    )
    sidecar = await fleet.spawn(otel=otel, fresh=True)
    await sidecar.publish()
    assert receiver.spans == []
    sidecar.terminate()

    assert await sidecar.exit_code() == 0
    (span,) = receiver.spans
    assert (span.service, span.resource["team"], receiver.headers[0]["x-key"]) == ("shop", "blue", "a b")
    assert [line["level"] for line in sidecar.logs()].count("warning") == 1
    assert "confidential" not in sidecar.log_file.read_text()


async def test_a_collector_that_never_answers_holds_up_neither_work_nor_the_exit(fleet, receiver):
    receiver.answering.clear()
    sidecar = await fleet.spawn(otel=receiver.variables(exporter_otlp_timeout=3600, bsp_max_queue_size=10), fresh=True)
    await sidecar.subscribe()
    await sidecar.publish()
    await eventually(lambda: receiver.headers)
    await sidecar.publish_many(200)
    assert len(await sidecar.work_off()) == 201
    sidecar.terminate()

    assert await sidecar.exit_code() == 0
    assert [line["message"] for line in sidecar.logs() if line["level"] != "info"] == ["dropping spans"]


async def test_only_so_many_spans_wait_for_a_slow_collector(fleet, receiver):
    receiver.answering.clear()
    sidecar = await fleet.start(otel=receiver.variables(bsp_max_queue_size=10))
    await sidecar.publish()
    await eventually(lambda: receiver.headers)
    await sidecar.publish_many(100)
    receiver.answering.set()

    assert len(await receiver.final_outline(sidecar)) == 1 + 10


async def test_a_collector_that_refuses_costs_one_line_and_gets_spans_again_later(fleet, receiver, caplog):
    sidecar = await fleet.start(otel=receiver.variables())
    receiver.status = 401
    for count in range(1, 4):
        await sidecar.publish()
        await eventually(lambda count=count: len(receiver.headers) == count)
    receiver.status = 200
    await sidecar.publish("later")

    await receiver.one("publish later")
    assert [warning.reason for warning in warnings(caplog)] == ["the collector answered 401"]


async def test_a_collector_that_is_down_costs_one_line(fleet, receiver, caplog):
    with socket.socket() as closed:  # bound, so that the port is nobody else's, and not listening
        closed.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{closed.getsockname()[1]}"
        sidecar = await fleet.start(otel=receiver.variables(exporter_otlp_endpoint=down))
        await hand_off(sidecar)
        await sidecar.stop()

    assert [warning.message for warning in warnings(caplog)] == ["dropping spans"]
