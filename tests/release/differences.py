"""What the current code has lost or changed of a release. Additions are no difference."""

import re
from fnmatch import fnmatchcase

# Deliberate corrections: the start of a difference as a failing test prints it (`*` stands for any text), and why.
CORRECTIONS: dict[str, str] = {
    "* / additionalProperties: was {'type': *'boolean', 'null'*}, is True": "An event's extensions go by a pattern.",
    "GET /v1/artifacts/a/b, *is*[Aa]uthoriz": "A path that has no operation needs the token, wherever it is.",
    "GET /v1/artifacts/a/b, *status: was *404*, is *401": "Likewise.",
    "putSubscription, method PATCH": "It was a 405, and is an operation now.",
    "putSubscription, method * / body / detail: *HEAD, PATCH, PUT, not": "The 405 names that operation's method too.",
    "putSpace, method DELETE": "It was a 405, and is an operation now.",
    "putSpace, method * / body / detail: *takes DELETE, GET": "The 405 names that operation's method too.",
    "getRun, method PATCH": "It was a 405, and is an operation now.",
    "getRun, method * / body / detail: *HEAD, PATCH, not": "The 405 names that operation's method too.",
    "submitRun, * / detail: was *; the nearest is 'approve'.*, is *not a task of this run.": "It was not near.",
    "* / pattern: was *A-Za-z0-9_-*, is *A-Za-z0-9_:/@#+=~$-": "Types and patterns take what CloudEvents' types have.",
    "* / subject /* maxLength: was 256, is 2048": "An event's subject may be an object store's key.",
    "* / source /* maxLength: was 256, is 2048": "An event's source may be a URL.",
    "* / detail: was *, is *tokens of letters, digits and _-:/": "The refusal names what a type may now have.",
    "* / detail: was *1 to 256 bytes*, is *1 to 2048 bytes": "Likewise for a source or a subject.",
    "* / detail: was *, is *or a time such as * or 1896082200": "Likewise for a time.",
    "components / responses / delivery_lost-job_timed_out-*: is gone": "It is named by its codes, and has gained one.",
    "values.yaml / agents: was *, is *'settings': {'durability': 'journal', 'subs": "The quick start has the journal.",
    "components / responses / lease_lost-patch_mismatch: is gone": "Likewise.",
    "values.yaml / * / nats / image: was 'nats:2.11-alpine'": "The trial has a version that the faults have run on.",
}

_PROSE = {"description", "summary", "title", "example", "examples", "$comment", "deprecated", "externalDocs"}
_MAY_GROW = {"enum", "x-extensible-enum"}
_BY_NAME = {"properties", "patternProperties"}


def _uncorrected(differences):
    return [it for it in differences if not any(fnmatchcase(it, f"{known}*") for known in CORRECTIONS)]


def assert_none(differences):
    if left := _uncorrected(differences):
        raise AssertionError(f"{len(left)} differences from the release:\n" + "\n".join(left[:60]))


def without_guess(text):
    """The name that is suggested for `zzzz` is near to nothing, and changes whenever a name is added."""
    return re.sub(
        r"(?<=zzzz')(; the nearest known one is '[^']*'|; this call takes none|; the known ones are ('[^']*'(, )?)+)",
        "",
        text,
    )


def lost(old, new, where):
    """Between plain values, in which a table may gain keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from lost(value, new[key], f"{where} / {key}") if key in new else [f"{where} / {key}: is gone"]
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield f"{where}: was {old!r}, is {new!r}"


def followed(node, document):
    """`node` with what its $ref points to in place of that."""
    while isinstance(node, dict) and "$ref" in node:
        target = document
        for step in node["$ref"].split("/")[1:]:
            target = target[step]
        node = target | {key: value for key, value in node.items() if key != "$ref"}
    return node


def _normalised(schema):
    return {"additionalProperties": True} | {key.replace("x-default", "default"): it for key, it in schema.items()}


class Schemas:
    """Compares JSON Schemas of two documents. They may gain fields, values and alternatives, but no rule."""

    def __init__(self, old_document, new_document):
        self._documents = old_document, new_document

    def changes(self, old, new, where, is_reply=False, within=()):
        if not (isinstance(old, dict) and isinstance(new, dict)):
            yield from lost(old, new, where)
            return
        if (id(old), id(new)) in within:  # a schema that contains itself
            return
        within = (*within, (id(old), id(new)))
        old, new = (_normalised(it) for it in map(followed, (old, new), self._documents))

        def inner(was, now, step):
            return list(self.changes(was, now, f"{where} / {step}", is_reply, within))

        for key in sorted((old.keys() | new.keys()) - _PROSE - {"definitions", "$defs"}):
            was, now = old.get(key), new.get(key)
            if key in _BY_NAME:
                for name, schema in (was or {}).items():
                    yield from inner(schema, now[name], name) if name in (now or {}) else [f"{where} / {name}: is gone"]
            elif key == "required":
                was, now = set(was or ()), set(now or ())
                if changed := was - now if is_reply else was ^ now:
                    yield f"{where}: whether {sorted(changed)} are required has changed"
            elif key not in old or key not in new:
                yield f"{where} / {key}: was {old.get(key, 'absent')!r}, is {new.get(key, 'absent')!r}"
            elif key in _MAY_GROW:
                yield from (f"{where} / {key}: {value!r} is gone" for value in was if value not in now)
            elif key == "type":
                yield from lost(*(sorted(it) if isinstance(it, list) else [it] for it in (was, now)), f"{where} / type")
            elif key in ("anyOf", "oneOf", "allOf"):
                if key == "allOf" and len(now) > len(was) and not is_reply:
                    yield f"{where} / allOf: has a new rule"
                for part in was:
                    yield from min((_uncorrected(inner(part, candidate, key)) for candidate in now), key=len)
            elif key in ("default", "const"):
                yield from lost(was, now, f"{where} / {key}")
            else:
                yield from inner(was, now, key)
