"""The OpenAPI document as pages, one for each tag."""

import json
from collections import defaultdict
from collections.abc import Iterator

from reference.markdown import blocks, code, codes, table
from reference.objects import example, fields, kind, sections
from sidecar.api.openapi.shapes import Schema

_LONG_TABLE = 10
# Nearly every route has these, so the index names them once.
_USUAL_ERRORS = (
    "invalid_request",
    "unauthorized",
    "forbidden",
    "too_large",
    "internal",
    "backend_unavailable",
    "storage_full",
)


def route_pages(document: Schema) -> dict[str, str]:
    routes = defaultdict(dict)  # the proxy's methods have one handler, and so share a section
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            routes[path, operation.get("description", method)][method.upper()] = operation
    by_tag = defaultdict(list)
    shown: dict[str, dict[str, str]] = defaultdict(dict)
    for (path, _), alike in routes.items():
        method = "POST" if "POST" in alike else next(iter(alike))
        operation, route = alike.pop(method), code(f"{method} {path}")
        tag = operation["tags"][0]
        parts = (_once(part, route, shown[tag]) for part in _operation(operation))
        by_tag[tag].append(blocks(f"## {route}", f"Also {codes(alike)}." if alike else "", *parts))
    tags = {tag["name"]: tag["description"] for tag in document["tags"]}
    pages = {_page(tag): blocks(f"# {tag.capitalize()}", about, *by_tag[tag]) for tag, about in tags.items()}
    index = table(("Routes", "For"), ((f"[{tag.capitalize()}]({_page(tag)})", about) for tag, about in tags.items()))
    intro = (
        "[The conventions](conventions.md) hold for all of these, and every write takes an `Idempotency-Key`. "
        f"A route lists [its errors](errors.md) beside the usual ones: {codes(_USUAL_ERRORS)}. "
        "[The socket](../guides/socket.md), [MCP](../guides/mcp.md), [A2A](a2a.md) and "
        "[the system's events](events.md) have pages of their own."
    )
    return pages | {
        "routes.md": blocks("# Routes", intro, index),
        "routes/objects.md": blocks("# Objects", sections(document["components"]["schemas"])),
    }


def _page(tag: str) -> str:
    return f"routes/{tag.lower().replace(' ', '-')}.md"


def _once(part: str, route: str, shown: dict[str, str]) -> str:
    """A long table stands once on a page. `shown` has the route of each."""
    if part.startswith("|") and part.count("\n") > _LONG_TABLE and shown.setdefault(part, route) != route:
        return f"{part.split()[1]}s: as for {shown[part]}."
    return part


def _operation(operation: Schema) -> tuple[str, ...]:
    parameters = (
        (code(it["name"]), it["in"], kind(it["schema"]), it["description"] + _default(it["schema"]))
        for it in operation.get("parameters", ())
        if it["name"] != "Idempotency-Key"
    )
    replies = operation["responses"]
    errors = [it for reply in replies.values() if "$ref" in reply for it in reply["$ref"].split("/")[-1].split("-")]
    own_errors = [it for it in errors if it not in _USUAL_ERRORS]
    summary = operation["summary"]
    return (
        summary if summary.endswith("?") else f"{summary}.",
        operation.get("description", ""),
        table(("Parameter", "In", "Type", "Meaning"), parameters),
        *_body(operation.get("requestBody", {})),
        *(part for status, reply in replies.items() if "$ref" not in reply for part in _reply(status, reply)),
        f"Errors: {codes(own_errors)}." if own_errors else "",
    )


def _default(schema: Schema) -> str:
    return f" Default: `{json.dumps(schema['default'])}`." if "default" in schema else ""


def _body(body: Schema) -> Iterator[str]:
    for media in list(body.get("content", {}).values())[:1]:
        yield f"Body: {kind(media['schema'])}. {media['schema'].get('description', '')}".strip()
        yield from (example(it["value"]) for it in media["examples"].values() if it["value"] is not None)
        yield fields(media["schema"])


def _reply(status: str, reply: Schema) -> Iterator[str]:
    yield f"**{status}.** {reply['description']}"
    for media_type, media in reply["content"].items():
        if events := media.get("x-events"):
            yield fields({"properties": events}, heading="Streamed event")
        elif media_type == "application/json" and media["schema"]:
            is_inline = kind(media["schema"]) == "object" and fields(media["schema"])
            yield "" if is_inline else f"Reply: {kind(media['schema'])}."
            yield fields(media["schema"])
    yield table(
        ("Header", "Meaning"), ((code(name), it["description"]) for name, it in reply.get("headers", {}).items())
    )
