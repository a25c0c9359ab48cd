"""Requests with one fault each, derived from an operation's description. Some turn out to be accepted."""

from tests.release.differences import followed
from tests.release.operations import Request

# The operation's id goes into the braces, so that what one operation makes is still missing for another.
_NAMES = ("missing-{}", "x" * 257, "a%00b", "%FF", "é %2F{}", "%2E%2E", "sidecar.{}")
_TEXTS = ("", "bogus!", "-1", "0", "9" * 20, "a\nb", "TRUE")
_VALUES = (None, True, -1, 0, 10**20, "", "bogus!", [], [7], {"zzzz": []})
_BODIES = {
    "empty": b"",
    "cut short": b'{"a":',
    "not UTF-8": b'{"a":"\xff"}',
    "NaN": b'{"a":NaN}',
    "half a surrogate": b'{"a":"\\ud800"}',
    "nested too deep": b"[" * 200 + b"]" * 200,
    **{text: text.encode() for text in ("null", "7", "[]", "[7]", "{}", "{} {}")},
}
_PAGES = {
    "a foreign Host": {"Host": "rebound.invalid"},
    "a foreign Origin": {"Origin": "http://page.invalid"},
    "the Origin null": {"Origin": "null"},
    "cross-site": {"Sec-Fetch-Site": "cross-site"},
    "same-site": {"Sec-Fetch-Site": "same-site"},
}
UNKNOWN_PATHS = ("/v1", "/v1/", "/v1/zzzz", "/v1/event", "/v1/events/", "/v1/leases/a/zzzz", "/v1/runs/a/zzzz")
UNKNOWN_PATHS += ("/v1/subscriptions/a/zzzz", "/v1/proxy", "/v1/proxy/openai", "/v1/artifacts/a/b", "/v1//events")


def from_pages(request):
    return {name: request.with_headers(headers) for name, headers in _PAGES.items()}


def beside_the_operations(*paths):
    return {f"{method} {path}": Request(method, path) for path in paths for method in ("GET", "POST")}


def faulty(operation):
    """Pairs of a label and a request."""
    usual = operation.usual
    yield from from_pages(usual).items()
    for name in usual.variables:
        for value in _NAMES:
            yield f"path {name}={value:.12}", usual.but(variables=usual.variables | {name: value.format(operation.id)})
    yield "query zzzz", usual.with_query("zzzz", "1")
    for name in operation.parameters("query"):
        example = dict(usual.query).get(name, "0")
        yield f"query {name} left out", usual.with_query(name)
        yield f"query {name} twice", usual.with_query(name, example, example)
        yield f"query {name} misspelt", usual.with_query(name).with_query(name + name[-1], example)
        for value in _TEXTS:
            yield f"query {name}={value!r:.12}", usual.with_query(name, value)
    for name in dict.fromkeys(["Idempotency-Key", *operation.parameters("header")]):
        for value in ("", "..", "x" * 300):
            yield f"header {name}={value:.12}", usual.with_headers({name: value})
    yield "as a stream", usual.with_headers({"Accept": "text/event-stream"})
    described = operation.document["paths"][operation.path]
    if operation.method.lower() == next(iter(described)):
        for method in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"):
            if method.lower() not in described:
                yield f"method {method}", usual.but(method=method, body=None)
    yield from _faulty_bodies(operation)


def _faulty_bodies(operation):
    usual = operation.usual
    if not operation.body:
        for body in (b"{}", b'{"zzzz":1}', b"{"):
            yield f"body {body.decode()}", usual.but(body=body)
        return
    for name, body in _BODIES.items():
        yield f"body {name}", usual.but(body=body)
    for encoding in ("gzip", "zzzz"):
        yield f"body not in {encoding}", usual.with_headers({"Content-Encoding": encoding})
    if media := operation.body["content"].get("application/json"):
        seen = set()
        for request in operation.requests().values():
            for label, body in _spoiled(request.body, media["schema"], operation.document, "body"):
                if label not in seen:
                    seen.add(label)
                    yield label, request.but(body=body)


def _alternatives(schema, document):
    schema = followed(schema, document)
    if not isinstance(schema, dict):
        return []
    parts = [part for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, ())]
    return [schema, *(it for part in parts for it in _alternatives(part, document))]


def _spoiled(value, schema, document, where):
    """Copies of `value` with one field wrong, at each depth that its schema describes."""
    for it in _alternatives(schema, document):
        if isinstance(value, list) and value and "items" in it:
            yield f"{where} too long", value[:1] * 501
            for label, item in _spoiled(value[0], it["items"], document, f"{where}.0"):
                yield label, [item, *value[1:]]
        if not isinstance(value, dict):
            continue
        fields = it.get("properties") or dict.fromkeys(list(value)[:1], it.get("additionalProperties"))
        yield f"{where}.zzzz", value | {"zzzz": 1}
        for name, inner in fields.items():
            others = {key: item for key, item in value.items() if key != name}
            yield f"{where}.{name} left out", others
            yield f"{where}.{name} misspelt", others | {name + name[-1]: value.get(name, 1)}
            for wrong in _VALUES:
                yield f"{where}.{name}={wrong!r:.12}", value | {name: wrong}
            if name in value:
                for label, item in _spoiled(value[name], inner, document, f"{where}.{name}"):
                    yield label, value | {name: item}
