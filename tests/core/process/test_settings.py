import re
import subprocess
from pathlib import Path

import pytest

from sidecar.core.formats.hosts import Address
from sidecar.core.formats.models import Model
from sidecar.core.settings import Settings, SettingsError, load_settings
from sidecar.daemon import Daemon
from sidecar.features import TABLES
from tests.harness.fleet import SIDECAR, clean_environment

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "config" / "sidecar.example.toml"
REQUIRED = {"AGENT": "a", "NATS_URL": "nats://127.0.0.1:1", "REDIS_URL": "redis://127.0.0.1:1"}


def load(warnings=None, **variables):
    environ = {f"SIDECAR_{name}": str(value) for name, value in variables.items()}
    return load_settings(environ, TABLES, pytest.fail if warnings is None else warnings.append)


def test_the_example_is_valid_and_shows_every_setting(tmp_path):
    uncommented = tmp_path / "all.toml"
    uncommented.write_text(re.sub(r"(?m)^# (\w+ = )", r"\1", EXAMPLE.read_text()))

    assert Daemon(load(CONFIG=EXAMPLE)).settings.agent == "writer"
    assert load(CONFIG=uncommented).model_fields_set == {*Settings.model_fields, *TABLES}
    assert [name for name in TABLES if not load(CONFIG=uncommented).table(name)] == []


def test_the_environment_beats_the_file_field_by_field(tmp_path):
    file = tmp_path / "sidecar.toml"
    file.write_bytes(
        b'\xef\xbb\xbfagent = "file"\r\nnamespace = " team "\r\napi_token = "old"\r\n'
        b'[subscriptions.Writer]\r\ntypes = ["a"]\r\nmax_attempts = 2\r\n'
    )
    (tmp_path / "token").write_text("new\n")

    settings = load(
        CONFIG=file,
        AGENT=" env ",
        API_TOKEN_FILE=tmp_path / "token",
        SUBSCRIPTIONS__WRITER__TYPES="b, c.>",
        SUBSCRIPTIONS__WRITER__BACKOFF__MAX="1m",
        SUBSCRIPTIONS='{"a b": {"types": ["d"]}}',
    )

    assert (settings.agent, settings.namespace, settings.api_token.get_secret_value()) == ("env", "team", "new")
    assert settings.table("subscriptions") == {
        "Writer": {"types": ["b", "c.>"], "max_attempts": 2, "backoff": {"max": "1m"}},
        "a b": {"types": ["d"]},
    }


class Toy(Model):
    colours: list[str]
    key: str


def test_a_feature_brings_a_table_by_naming_its_model(tmp_path):
    (tmp_path / "toys.toml").write_text('[toys.Ball]\nkey = "hunter2"\n')
    environ = {
        "SIDECAR_CONFIG": str(tmp_path / "toys.toml"),
        "SIDECAR_TOYS__BALL__COLOURS": "red, blue",
        "SIDECAR_TOYS__KITE__KEY": "1e3",
        "SIDECAR_TOY": "{}",
    }
    warnings = []

    settings = load_settings(environ, {**TABLES, "toys": Toy}, warnings.append)

    assert settings.table("toys") == {"Ball": {"key": "hunter2", "colours": ["red", "blue"]}, "kite": {"key": "1e3"}}
    assert warnings == ["Ignoring the unknown variable SIDECAR_TOY; the nearest known one is SIDECAR_TOYS."]
    assert "hunter2" not in repr(settings)
    assert load_settings({}, {**TABLES, "toys": Toy}, pytest.fail).table("toys") == {}
    with pytest.raises(SettingsError, match="toys"):
        load(CONFIG=tmp_path / "toys.toml")


def test_ordinary_variations_are_understood():
    settings = load(
        LISTEN=" OFF ",
        OPS_LISTEN=":7401",
        LOG_LEVEL="DEBUG",
        NAMESPACE="  ",
        DRAIN_TIMEOUT="1m",
        LOG_MAX_BYTES="2 GiB",
        NATS_URL="nats://a:1 , tls://b",
        CALLBACK_HOSTS="a, b,",
    )

    assert (settings.listen, settings.ops_listen) == (None, Address("0.0.0.0", 7401))
    assert (settings.log_level, settings.namespace, settings.drain_timeout) == ("debug", "default", 60)
    assert (settings.log_max_bytes, settings.callback_hosts) == (2 * 1024**3, ["a", "b"])
    assert settings.nats_url.get_secret_value() == "nats://a:1,tls://b"


@pytest.mark.parametrize(
    ("name", "suggestion"),
    [
        ("NAMESPCE", "SIDECAR_NAMESPACE"),
        ("REDIS_PORT", "those that there are"),
        ("AGENT__X", "SIDECAR_AGENT"),
        ("SUBSCRIPTIONS__W__TYPS", "SIDECAR_SUBSCRIPTIONS__W__TYPES"),
        ("SUBSCRIPTIONS__W__TYPES__X", "SIDECAR_SUBSCRIPTIONS__W__TYPES"),
    ],
)
def test_an_unknown_variable_is_a_warning_that_names_the_nearest(name, suggestion):
    warnings = []

    assert load(warnings, **{name: "tcp://host:1"}) == load()

    (warning,) = warnings
    assert f"SIDECAR_{name};" in warning
    assert warning.endswith(f"{suggestion}.")


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("DEDUP_WINDOW", "14m", "at least 15m"),
        ("DRAIN_TIMEOUT", "soon", "not a duration"),
        ("LISTEN", "localhost", "not an address"),
        ("AGENT", "a\nb", "control"),
        ("LOG_FORMAT", "xml", "json"),
        ("LOG_MAX_BYTES", "lots", "parse"),
        ("NATS_URL", "http://user:hunter2@host", "nats://"),
        ("REDIS_URL", "redis://user:hunter2@host:port", "redis://"),
        ("REDIS_URL", "redis://user:hunter2@host/zero", "database"),
        ("REDIS_URL", "redis+sentinel://user:hunter2@a:1,b:2", "master"),
        ("API_TOKEN_FILE", "/no/such/file", "cannot read"),
        ("CONFIG", "/no/such/file", "cannot read"),
        ("SUBSCRIPTIONS", "[]", "table"),
        ("SUBSCRIPTIONS__W", "a.b", "JSON"),
        ("SUBSCRIPTIONS__W__A2A", "true", "needs a 'description'"),
        ("SUBSCRIPTIONS__W__CALLBACK", '{"url": "http://127.0.0.1:1/", "token": "hunter2"}', "protocol 'a2a'"),
        ("SUBSCRIPTIONS__W__MAX_ATTEMPTS", "0", "max_attempts"),
        ("SUBSCRIPTIONS__W__CALLBACK__URL", "http://agent.invalid/", "SIDECAR_CALLBACK_HOSTS"),
    ],
)
def test_a_bad_value_is_one_line_that_names_the_setting(name, value, cause):
    with pytest.raises(SettingsError) as refusal:
        Daemon(load(**REQUIRED | {name: value}))

    message = str(refusal.value)
    assert message.startswith(f"SIDECAR_{name.split('__')[0]}")
    assert cause in message
    assert "\n" not in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"agnet = 'a'", "'agent'"),
        (b"agent = ", "not valid TOML"),
        ("a = 1".encode("utf-16"), "UTF-8"),
        (b"tick = []", "'tick' in"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, content, cause):
    (tmp_path / "bad.toml").write_bytes(content)

    with pytest.raises(SettingsError, match=cause):
        load(CONFIG=tmp_path / "bad.toml")


def test_an_empty_token_file_does_not_mean_no_token(tmp_path):
    (tmp_path / "token").write_text("\n")

    with pytest.raises(SettingsError, match="SIDECAR_API_TOKEN"):
        load(API_TOKEN_FILE=tmp_path / "token")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"AGENT": "a"}, "SIDECAR_NATS_URL and SIDECAR_REDIS_URL"),
        (REQUIRED | {"LISTEN": "0.0.0.0:0"}, "SIDECAR_API_TOKEN"),
    ],
)
def test_serve_stops_with_one_line(variables, cause):
    environment = clean_environment(**{f"SIDECAR_{name}": value for name, value in variables.items()})

    result = subprocess.run([*SIDECAR, "serve"], env=environment, capture_output=True, text=True, timeout=30)

    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert cause in line


async def test_declared_subscriptions_exist_once_the_sidecar_is_ready(fleet):
    sidecar = await fleet.start(subscriptions__work__types="job.>", subscriptions__work__max_attempts="3")

    status = await sidecar.status()

    assert (status["types"], status["max_attempts"]) == (["job.>"], 3)


def test_a_variable_gives_a_schedules_event_as_json():
    settings = load(**REQUIRED, SCHEDULES__TICK__EVERY="1h", SCHEDULES__TICK__EVENT='{"type": "clock.tick"}')
    assert settings.table("schedules") == {"tick": {"every": "1h", "event": {"type": "clock.tick"}}}
