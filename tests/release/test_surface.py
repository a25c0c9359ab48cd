"""What a release describes is still there: operations, commands, settings, chart values and Python names."""

import json
import socket
import tomllib
from concurrent.futures import ThreadPoolExecutor

import yaml

from tests.release.differences import Schemas, assert_none, followed, lost, without_guess
from tests.release.operations import operations_of
from tests.release.releases import ROOT, python, run_script

CHART = "helm/agent-sidecar"


def from_both(release, script, given=None):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda tree: run_script(tree, script, given), (release.tree, ROOT)))


def content_changes(schemas, old, new, where, is_reply):
    for media_type, was in old.get("content", {}).items():
        if (now := new.get("content", {}).get(media_type)) is None:
            yield f"{where} / {media_type}: is gone"
            continue
        yield from schemas.changes(was.get("schema"), now.get("schema"), where, is_reply)
        events = [{"properties": it.get("x-events", {})} for it in (was, now)]
        yield from schemas.changes(*events, f"{where} / events", is_reply)


def operation_changes(schemas, old, new):
    def facts(it):
        security = it.spec.get("security", it.document.get("security", ()))
        return {
            "route": f"{it.method} {it.path}",
            "tags": it.spec["tags"],
            "security": {json.dumps(way): True for way in security},
            "servers": [server["url"] for server in it.spec.get("servers", ())],
            "needs a body": it.body.get("required", False),
        }

    yield from lost(facts(old), facts(new), old.id)
    for place in ("path", "query", "header"):
        both = [it.parameters(place) for it in (old, new)]
        as_objects = [
            {
                "properties": {name: {k: v for k, v in p.items() if k != "required"} for name, p in it.items()},
                "required": [name for name, p in it.items() if p.get("required")],
            }
            for it in both
        ]
        yield from schemas.changes(*as_objects, f"{old.id} / {place}")
    yield from content_changes(schemas, old.body, new.body, f"{old.id} / body", is_reply=False)
    for status, response in old.spec["responses"].items():
        where = f"{old.id} / {status}"
        if status not in new.spec["responses"]:
            yield f"{where}: is gone"
            continue
        was, now = followed(response, old.document), followed(new.spec["responses"][status], new.document)
        yield from content_changes(schemas, was, now, where, is_reply=True)
        yield from schemas.changes(*({"properties": it.get("headers", {})} for it in (was, now)), where, is_reply=True)


async def test_every_operation_and_component_is_still_described_as_it_was(fleet, release):
    sidecars = await fleet.spawn(tree=release.tree), await fleet.start()
    old, new = [(await sidecar.get("/openapi.json")).ok() for sidecar in sidecars]
    schemas, released, current = Schemas(old, new), operations_of(old), operations_of(new)

    differences = [f"{id}: is gone" for id in released if id not in current]
    for id in released.keys() & current.keys():
        differences += operation_changes(schemas, released[id], current[id])
    for kind, components in old["components"].items():
        for name, was in components.items():
            if (now := new["components"].get(kind, {}).get(name)) is None:
                differences.append(f"components / {kind} / {name}: is gone")
            elif kind != "responses":
                differences += schemas.changes(was, now, f"components / {kind} / {name}", is_reply=True)

    assert len(released) > 80
    assert_none(differences)


def test_every_command_still_has_its_flags_and_their_defaults(release):
    old, new = from_both(release, "commands.py")

    assert old["commands"]["dead"]["commands"]["retry"]["options"]
    assert_none(lost(old, new, "sidecar"))


def test_the_python_entry_points_are_where_they_were(release):
    old, new = (tomllib.loads((tree / "pyproject.toml").read_text())["project"] for tree in (release.tree, ROOT))
    version = python(ROOT, "-c", "import sidecar; print(sidecar.__version__)").strip()

    assert python(ROOT, "-m", "sidecar", "--version") == f"sidecar, version {version}\n"
    assert_none(lost({key: old[key] for key in ("name", "scripts")}, new, "pyproject.toml"))


def test_every_chart_value_is_still_there_with_its_default_and_its_rules(release):
    old, new = (yaml.safe_load((tree / CHART / "values.yaml").read_text()) for tree in (release.tree, ROOT))
    rules = [json.loads((tree / CHART / "values.schema.json").read_text()) for tree in (release.tree, ROOT)]

    assert_none([*lost(old, new, "values.yaml"), *Schemas(*rules).changes(*rules, "values.schema.json")])


def environments(release, folder, taken):
    """Starts that all end at once: for want of an agent's name, or at the latest since the port `taken` is."""
    known = run_script(release.tree, "settings.py", {"": {}})
    names = list(known["starts"][""]["values"])
    tables = [name for name in names if known["starts"][""]["values"][name] == {}]
    secret = folder / "secret"
    secret.write_text("\ufeffredis://127.0.0.1:1\r\n")

    def in_file(text, **variables):
        path = folder / f"{len(list(folder.iterdir()))}.toml"
        path.write_text(text)
        return {"config": path, **variables}

    yield "nothing", {}
    for name in names:
        for value in ("", " 7 ", "OFF", "2h", "a, b"):
            yield f"{name}={value}", {name: value}
        for value in ('" 64MiB "', "false"):
            yield f"{name} = {value}", in_file(f"{name} = {value}")
        if name.endswith(("url", "password", "token")):
            yield f"{name} from a file", {f"{name}_file": secret}
            yield f"{name} from a file named in the file", in_file(f'{name}_file = "{secret}"')
            yield f"{name} from no file", {f"{name}_file": folder / "missing"}
            yield f"{name} twice", {name: "a", f"{name}_file": secret}
            yield f"{name} from a file over the file", in_file(f'{name} = "a"', **{f"{name}_file": secret})
    yield "the environment wins", in_file("\ufefftick = 5\r\ndrain_timeout = 6\r\n", tick=7)
    yield "an unknown variable", {"tickk": 1, "url": "unix:none"}
    yield "an unknown key", in_file("tickk = 1")
    yield "no TOML", in_file("tick =")
    yield "no file", {"config": folder / "missing"}
    yield "an unknown field", {"subscriptions__a__typess": "a"}
    yield "fields", {"subscriptions__a__types": "a.b, c", "subscriptions__a__backoff__max": "1m"}
    yield "fields over the file", in_file('[subscriptions.Big]\ntypes = ["a"]', subscriptions__big__order="strict")
    yield "JSON and fields", {"spaces": '{"a b": {}}', "spaces__c": '{"history": 5}', "spaces__c__mode": "push"}
    yield "limits", {"budgets__a__limits__requests__rate": 5, "budgets__a__limits__requests__per": "1m"}
    yield "an empty secret", {"providers__a__kind": "openai", "providers__a__webhook_secret": ""}

    start = {"agent": "writer", "listen": taken, "nats_url": f"nats://{taken}", "redis_url": f"redis://{taken}"}
    for name in start.keys() - {"listen"}:
        yield f"no {name}", start | {name: ""}
    yield "the example", start | {"config": release.tree / "config" / "sidecar.example.toml"}
    for table in tables:
        yield f"{table} with an unknown field", start | {table: '{"writer": {"zzzz": 1}}'}
    for table, fields in known["tables"].items():
        usual = {"kind": "openai", "base_url": f"http://{taken}"} if table == "providers" else {}
        for name in fields:
            yield f"{table}.{name}", start | {table: json.dumps({"writer": usual | {name: [[]]}})}


def test_every_setting_is_still_read_with_its_default_and_refused_in_the_same_words(release, tmp_path):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        taken.listen()
        given = {
            label: {f"SIDECAR_{name.upper()}": str(value) for name, value in settings.items()}
            for label, settings in environments(release, tmp_path, f"127.0.0.1:{taken.getsockname()[1]}")
        }
        old, new = from_both(release, "settings.py", given)

    for start in (*old["starts"].values(), *new["starts"].values()):
        start["said"] = [without_guess(line) for line in start["said"]]
    assert old["starts"]["tick=2h"]["values"]["tick"] == 7200
    assert_none(lost(old, new, "settings"))
