"""Finds a call's endpoint by the rules of aiohttp's router, which itself needs an HTTP request."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from yarl import URL

from sidecar.api.http.guards import check_encoding
from sidecar.api.pipeline import Endpoint
from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.limits import URL_BYTES
from sidecar.core.formats.names import shown

_CACHED = 256


class Found(NamedTuple):
    endpoint: Endpoint
    url: URL
    variables: dict[str, str]


class _Route(NamedTuple):
    pattern: re.Pattern[str]
    endpoint: Endpoint


class Routes:
    def __init__(self, endpoints: Iterable[Endpoint]) -> None:
        # By the whole segments before a path's first variable.
        self._by_start: dict[str, list[_Route]] = defaultdict(list)
        for endpoint in endpoints:
            path, variables = endpoint.operation.path, endpoint.operation.variables
            pattern = re.escape(path)
            for name, param in variables.items():
                pattern = pattern.replace(re.escape(f"{{{name}}}"), f"(?P<{name}>{param.pattern})")
            start = path.partition("{")[0].rpartition("/")[0] if variables else path
            self._by_start[start].append(_Route(re.compile(pattern), endpoint))
        self.find = lru_cache(_CACHED)(self._find)

    def _find(self, method: str, target: str) -> Found | tuple[str, list[str]]:
        """Without an endpoint: the path, and the methods that it has."""
        if not (method and target.startswith("/")):
            raise InvalidRequest("A call needs a 'method', and a 'path' that starts with a slash.")
        if len(target) > URL_BYTES:
            raise InvalidRequest(f"The path {shown(target)} is over the size limit of {URL_BYTES} bytes.")
        check_encoding(target)
        path, _, query = target.partition("?")
        url = URL.build(path=path, query_string=query, encoded=True)
        is_encoded = "%" in path
        start = path = url.path_safe if is_encoded else path
        allowed = set()
        while start:
            for pattern, endpoint in self._by_start.get(start, ()):
                if match := pattern.fullmatch(path):
                    if endpoint.operation.method in (method, "*"):
                        found = match.groupdict()
                        if is_encoded:  # `path_safe` has decoded all but these two
                            found = {name: it.replace("%2F", "/").replace("%25", "%") for name, it in found.items()}
                        return Found(endpoint, url, found)
                    allowed.add(endpoint.operation.method)
            start = start.rpartition("/")[0]
        return url.path, sorted(allowed)
