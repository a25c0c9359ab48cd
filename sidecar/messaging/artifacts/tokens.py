"""Capability tokens. Each is a number and a signature over that number and one artifact's hash.

d<fence>.<signature>    signed with the id of the delivery that has this fence, which it does not give away
t<expiry>.<signature>   signed with the bucket's secret
"""

import hmac
import re
from typing import NamedTuple

FOR_DELIVERY, FOR_A_TIME = "d", "t"

_TOKEN = re.compile(r"([dt])([0-9]{1,16})\.([0-9a-f]{32})")


class Token(NamedTuple):
    kind: str
    number: int
    signature: str

    def is_signed(self, key: str, sha: str) -> bool:
        return hmac.compare_digest(self.signature, _sign(self.kind, self.number, key, sha))


def parse_token(text: str) -> Token | None:
    match = _TOKEN.fullmatch(text)
    return Token(match[1], int(match[2]), match[3]) if match else None


def url_for(sha: str, kind: str, number: int, key: str) -> str:
    return f"/v1/artifacts/{sha}?token={kind}{number}.{_sign(kind, number, key, sha)}"


def _sign(kind: str, number: int, key: str, sha: str) -> str:
    return hmac.digest(key.encode(), f"{kind}{number} {sha}".encode(), "sha256")[:16].hex()
