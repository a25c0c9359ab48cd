"""Requests in the shape of the document, filled with values at and past the limits."""

import json
import random
from functools import cache
from urllib.parse import quote

import pytest

from tests.api.openapi.barrage import CASES, SEED, TAGS, barrage
from tests.api.openapi.contract import followed, misfits

NUMBERS = [
    0,
    1,
    2,
    9,
    -1,
    -0.0,
    0.5,
    1e-6,
    1e-320,
    0.001,
    500,
    10**12,
    10**15 - 1,
    2**53,
    2**63,
    10**30,
    1e308,
    10**400,
]
NAMES = ["a", "b", "requests", "tokens", "draft", "sections", "a.b", "a b", "a/b", "{a}", "%s%", '"\\', "é😀", "\u2028"]
TEXTS = [
    *(
        "",
        " ",
        ".",
        "..",
        "*",
        ">",
        "a.>",
        "sidecar.a",
        "sidecar.ingress",
        "\x00",
        "a\nb",
        "\ud800",
        "x" * 256,
        "é" * 129,
    ),
    *(
        "x" * 5000,
        "0",
        "00",
        "ff",
        "1-1",
        "1.61",
        "9" * 15,
        "9" * 16,
        "9" * 5000,
        "٣",
        "²",
        "nan",
        "inf",
        "1e999",
        "null",
    ),
    *("now", "true", "1ms", "36500d", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "9999-12-31T23:59:59-23:59"),
    *(
        "1969-12-31T23:59:59Z",
        "1.0",
        "1.0.0-0",
        "9" * 30 + ".0.0",
        "aGk=",
        "s3://a",
        "artifact://" + "0" * 64,
        "0" * 32,
    ),
    *("0" * 64, "http://localhost/", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01", "a:1,b:x"),
    "whsec_" + "/" * 32,
]
SHAPES = [None, True, False, [], {}, [[]], [None], {"": None}, {"a": {"b": [1]}}, {"type": 1}, {"$ref": "#"}, [0] * 501]
VALUES = [*NUMBERS, *NAMES, *TEXTS, *SHAPES]


@cache
def fitting(schema):
    schema = json.loads(schema)
    limits = [schema[limit] for limit in ("minimum", "maximum") if limit in schema]
    return [*limits, *schema.get("enum", ()), *(it for it in VALUES if it != "\ud800" and not misfits(it, schema))]


def fill(schema, chance):
    schema = {} if schema is True else followed(schema)
    if chance.random() < 0.05:
        return chance.choice(VALUES)
    if "anyOf" in schema:
        return fill(chance.choice(schema["anyOf"]), chance)
    if "items" in schema:
        return [fill(schema["items"], chance) for _ in range(chance.choice([0, 1, 1, 2, 3]))]
    if "properties" in schema:
        names = [it for it in schema["properties"] if it in schema.get("required", ()) or chance.random() < 0.35]
        return {name: fill(schema["properties"][name], chance) for name in names}
    if "additionalProperties" in schema:
        names = chance.sample([*NAMES, "", "\x00"], chance.choice([0, 1, 1, 2]))
        return {name: fill(schema["additionalProperties"], chance) for name in names}
    return chance.choice(fitting(json.dumps(schema)))


def make_up(call, operation, count):
    chance = random.Random(f"{SEED} {call}")

    def texts(place, share):
        values = {
            name: fill(it["schema"], chance) for name, it in call.parameters(place).items() if chance.random() < share
        }
        return {
            name: str(it[0] if it and isinstance(it, list) else it).encode(errors="replace")
            for name, it in values.items()
        }

    def case(has_query):
        parts = {
            "path_parameters": {name: quote(text, safe="") for name, text in texts("path", 1).items()},
            "query": {name: text.decode() for name, text in texts("query", 0.4 * has_query).items()},
            "headers": {
                name: text.decode("latin-1").strip() for name, text in texts("header", 0.2).items() if b"\n" not in text
            },
        }
        for media_type, media in call.spec.get("requestBody", {}).get("content", {}).items():
            body = fill(media["schema"], chance)
            if media_type != "application/json":
                media_type, body = "application/octet-stream", json.dumps(body).encode()
            parts |= {"media_type": media_type, "body": body}
        return operation.Case(**parts)

    # One without a query, since all others of a route with many parameters may be refused.
    return [case(has_query=number > 0) for number in range(count)]


@pytest.mark.timeout(180 + 10 * CASES)
@pytest.mark.parametrize("tag", TAGS)
async def test_no_awkward_value_is_answered_with_a_500(sidecar, provider, tag):
    assert min(await barrage(sidecar, provider.url, tag, make_up)) < 300
