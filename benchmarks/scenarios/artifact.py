"""How much memory a sidecar needs to take in a large artifact and hand it out again.

One fresh sidecar takes 1 GiB by `POST /v1/artifacts` and returns it from the reply's `url`, once. The figure is its
peak RSS afterwards, less its RSS just before. Outside Linux, the peak is the larger of its sizes after each transfer.
The benchmark fails unless the URI and the download both match the SHA-256 of what was sent. It needs 1 GiB of free
space in the temporary folder.
"""

import hashlib
import json
import random
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any

from benchmarks.daemons import Daemon
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.processes import peak_rss_mib, rss_mib
from benchmarks.results import Figure, Result, Target
from benchmarks.workload import now

MOST_ADDED_MIB = 32
SIZE_MIB = 1024
MIB = 2**20
SILENCE_SECONDS = 60


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    daemon = Daemon(lab, "keeper", lab.nats.url, lab.redis.url)
    daemon.wait_until_ready()
    pid = daemon.child.pid
    before = rss_mib(pid)
    try:
        with closing(HTTPConnection(daemon.url.removeprefix("http://"), timeout=SILENCE_SECONDS)) as connection:
            start = now()
            stored = _upload(connection)
            middle, after_upload = now(), peak_rss_mib(pid)
            _download(connection, stored)
            end, after_download = now(), peak_rss_mib(pid)
    except (OSError, HTTPException) as error:
        raise BenchmarkError(f"A transfer failed: {error!r}") from None
    return Result(
        f"An artifact of {SIZE_MIB:,} MiB",
        [
            Figure("RSS, MiB", "before", [before]),
            Figure("peak RSS, MiB", "after the upload", [after_upload]),
            Figure("peak RSS, MiB", "after the download", [after_download]),
            Figure("MiB a second", "upload", [SIZE_MIB / (middle - start) * 1e9]),
            Figure("MiB a second", "download", [SIZE_MIB / (end - middle) * 1e9]),
        ],
        [
            Target(
                "RSS added by an artifact, MiB", max(after_upload, after_download) - before, "at most", MOST_ADDED_MIB
            )
        ],
    )


def _upload(connection: HTTPConnection) -> Any:
    digest, noise = hashlib.sha256(), random.Random(0).randbytes(MIB - 8)

    def blocks() -> Iterator[bytes]:
        for number in range(SIZE_MIB):
            block = number.to_bytes(8) + noise  # numbered, so that blocks out of order change the hash
            digest.update(block)
            yield block

    connection.request("POST", "/v1/artifacts", blocks(), {"Content-Length": str(SIZE_MIB * MIB)})
    reply = connection.getresponse()
    content = reply.read()
    if reply.status != 201:
        raise BenchmarkError(f"POST /v1/artifacts answered {reply.status}: {content.decode()}")
    stored = json.loads(content)
    if stored["uri"] != f"artifact://{digest.hexdigest()}":
        raise BenchmarkError("The artifact's URI is not the hash of what was sent.")
    return stored


def _download(connection: HTTPConnection, stored: Any) -> None:
    connection.request("GET", stored["url"])
    reply, digest = connection.getresponse(), hashlib.sha256()
    if reply.status != 200:
        raise BenchmarkError(f"The artifact's URL answered {reply.status}: {reply.read().decode()}")
    while block := reply.read(MIB):
        digest.update(block)
    if stored["uri"] != f"artifact://{digest.hexdigest()}":
        raise BenchmarkError("What came back is not what was sent.")
