"""Form-encoded webhooks, as JSON."""

import re
from urllib.parse import parse_qs

import orjson

FORM = "application/x-www-form-urlencoded"

# Strict about names, because curl and others also label JSON as a form.
_FIELD = rb"[\w.%+*~\[\]-]++=[^&]*+"
_FIELDS = re.compile(rb"%b(?:&%b)*+&?" % (_FIELD, _FIELD))


def unwrapped(body: bytes, is_labelled_a_form: bool = False) -> bytes:
    """The text of a lone field `payload`, as GitHub sends it; or an object of another form's fields; or `body`."""
    if not _FIELDS.fullmatch(body):
        return body
    try:
        fields = parse_qs(body.decode().strip(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        return body
    values = {name: listed[0] if len(listed) == 1 else listed for name, listed in fields.items()}
    if len(values) == 1 and isinstance(payload := values.get("payload"), str):
        return payload.encode()
    return orjson.dumps(values) if is_labelled_a_form else body
