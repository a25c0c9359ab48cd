"""The OpenAPI document as pages, one for each tag."""

import json
from collections import defaultdict
from collections.abc import Iterator

from reference.markdown import blocks, code, codes, table
from reference.objects import example, fields, kind, sections
from sidecar.api.openapi.shapes import Schema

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
    routes = defaultdict(list)  # those that differ in nothing else, such as the proxy's methods, share a section
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            routes[operation["tags"][0], _operation(operation)].append(f"{method.upper()} {path}")
    by_tag = defaultdict(list)
    for (tag, text), alike in routes.items():
        by_tag[tag].append(blocks(f"## {code(alike[0])}", f"Also {codes(alike[1:])}." if alike[1:] else "", text))
    tags = {tag["name"]: tag["description"] for tag in document["tags"]}
    pages = {_page(tag): blocks(f"# {tag}", about, *by_tag[tag]) for tag, about in tags.items()}
    index = table(("Routes", "For"), ((f"[{tag}]({_page(tag)})", about) for tag, about in tags.items()))
    intro = (
        "[The conventions](conventions.md) hold for all of these, and every write takes an `Idempotency-Key`. "
        f"A route lists [its errors](errors.md) beside the usual ones: {codes(_USUAL_ERRORS)}."
    )
    return pages | {
        "routes.md": blocks("# Routes", intro, index),
        "routes/objects.md": blocks("# Objects", sections(document["components"]["schemas"])),
    }


def _page(tag: str) -> str:
    return f"routes/{tag.lower().replace(' ', '-')}.md"


def _operation(operation: Schema) -> str:
    parameters = (
        (code(it["name"]), it["in"], kind(it["schema"]), it["description"] + _default(it["schema"]))
        for it in operation.get("parameters", ())
        if it["name"] != "Idempotency-Key"
    )
    replies = operation["responses"]
    errors = [it for reply in replies.values() if "$ref" in reply for it in reply["$ref"].split("/")[-1].split("-")]
    own_errors = [it for it in errors if it not in _USUAL_ERRORS]
    return blocks(
        f"{operation['summary']}.",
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
            rows = ((code(name), kind(data), data.get("description", "")) for name, data in events.items())
            yield table(("Streamed event", "Data", "Meaning"), rows)
        elif media_type == "application/json" and media["schema"]:
            yield fields(media["schema"]) or f"Reply: {kind(media['schema'])}."
    yield table(
        ("Header", "Meaning"), ((code(name), it["description"]) for name, it in reply.get("headers", {}).items())
    )
