"""A store and its forecast, as the API, the doctor, `sidecar status` and the metrics have it."""

from msgspec import Struct


class Store(Struct):
    name: str
    bytes: int
    limit_bytes: int | None
    when_full: str
    bytes_per_day: int | None
    full_in: int | None  # seconds
    full_at: str | None
    advice: str | None

    @property
    def outlook(self) -> str:
        if self.full_at:
            return f"full on {self.full_at[:10]} at {self.full_at[11:16]} UTC" if self.full_in else "full"
        if self.limit_bytes is None:
            return "no limit"
        return "too early to say" if self.bytes_per_day is None else "does not fill"
