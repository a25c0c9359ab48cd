"""Where a call goes, and what kind of call that makes it."""

import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus

from yarl import URL

from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.names import shown
from sidecar.providers.adapter import Inference, JobKind
from sidecar.providers.provider import Provider

_PRINTABLE = re.compile(r"[!-~]*")
# Some servers take a backslash for a slash, or end a segment at a semicolon.
_DOT_SEGMENT = re.compile(r"[/\\]\.\.?(?:[/\\;?#\x00]|$)")
_MOST_DECODINGS = 4


class Target(NamedTuple):
    url: URL
    post_path: str | None = None  # in its plainest spelling; None for any other method
    inference: Inference | None = None
    model: str | None = None
    job_kind: JobKind | None = None
    starts_unwatched_job: bool = False

    @property
    def unlisted_path(self) -> str | None:
        """That of a POST of which only the reply can tell whether it used tokens."""
        return None if self.inference or self.job_kind else self.post_path

    @property
    def operation(self) -> str:
        if self.inference:
            return self.inference.name
        return f"create_{self.job_kind.name}" if self.job_kind else "other"


def find_target(provider: Provider, method: str, path: str, query: str, is_token: Callable[[str], bool]) -> Target:
    """`path`, which begins with a slash, and `query` are as the caller encoded them."""
    if not provider.base_url:
        raise InvalidRequest(f"The provider {shown(provider.name)} has no 'base_url' to forward to.")
    if method == "TRACE" and provider.own_headers():
        raise InvalidRequest("TRACE is not forwarded, since its reply would show the provider's key.")
    _check(path, query)
    query = _without_keys(provider, query, is_token)
    url = provider.url(f"{path}?{query}" if query else path)
    if method != "POST":
        return Target(url)
    # Another spelling of a path must not get a call past its budget.
    plain = "/" + "/".join(filter(None, unquote(path).split("/")))
    kinds = (kind for kind in provider.adapter.kinds if kind.create_path)
    job_kind = next((kind for kind in kinds if re.fullmatch(f"{kind.create_path}".rstrip("/"), plain)), None)
    for inference in provider.adapter.inference:
        if match := re.fullmatch(inference.path, plain):
            return Target(url, plain, inference, match.groupdict().get("model"), job_kind)
    unwatched = provider.adapter.unwatched_jobs
    return Target(
        url, plain, job_kind=job_kind, starts_unwatched_job=bool(unwatched and re.fullmatch(unwatched, plain))
    )


def _check(path: str, query: str) -> None:
    if not _PRINTABLE.fullmatch(path + query):
        raise InvalidRequest("The path and the query must be percent-encoded.")
    # Each server on the way may decode once.
    for _ in range(_MOST_DECODINGS):
        path = unquote(path)
    if _DOT_SEGMENT.search(path) or unquote(path) != path:
        raise InvalidRequest("The path must not have '.' or '..' as a segment, however it is encoded.")


def _without_keys(provider: Provider, query: str, is_token: Callable[[str], bool]) -> str:
    replaced = provider.adapter.key_parameter if provider.settings.api_key else None

    def passes(parameter: str) -> bool:
        name, _, value = parameter.partition("=")
        return not (unquote_plus(name) == replaced or is_token(unquote(value)) or is_token(unquote_plus(value)))

    return query and "&".join(filter(passes, query.split("&")))
