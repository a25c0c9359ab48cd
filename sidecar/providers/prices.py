"""What a provider's models cost: its own `prices`, or else the list prices of `genai-prices`."""

import asyncio
import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from sidecar.providers.settings import Kind, ModelSettings, ProviderSettings
from sidecar.work.usage.models import NANO

if TYPE_CHECKING:
    from genai_prices import types

T = TypeVar("T")

# Redis's JSON library writes 14 digits.
_DEAREST_CALL = 10**13
_REMEMBERED_MODELS = 512
_LISTS = {Kind.OPENAI: "openai", Kind.ANTHROPIC: "anthropic", Kind.GEMINI: "google", Kind.MISTRAL: "mistral"}
# Each unit is a part of another, whose rate it has unless it has its own. A unit follows the one that it is part of.
_PART_OF = {
    "input": None,
    "output": None,
    "cache_read": "input",
    "cache_write": "input",
    "cache_write_1h": "cache_write",
    "input_audio": "input",
    "input_image": "input",
    "input_video": "input",
    "output_audio": "output",
    "output_image": "output",
    "output_video": "output",
    "output_reasoning": "output",
}
_BY_THE_THOUSAND = ("web_searches", "requests")


def nanos(dollars: float) -> int:
    return min(math.ceil(Decimal(str(float(dollars))) * NANO), _DEAREST_CALL)


class Price(NamedTuple):
    """Dollars by unit, for a million tokens or a thousand of anything else. A rate may have tiers."""

    rates: Mapping[str, Any]
    most_output: int

    def of(self, counts: Mapping[str, int]) -> int:
        """In nano-dollars. `calc_price` gives the same, but checks its table anew each time, and a call needs two."""
        rates: dict[str | None, Decimal] = {None: Decimal(0)}
        total = Decimal(0)
        for unit, whole in _PART_OF.items():
            rate = self.rates.get(f"{unit}_mtok")
            rates[unit] = rates[whole] if rate is None else _in_tier(rate, counts["input"])
            if count := counts.get(unit):
                total += count * (rates[unit] - rates[whole])
        for unit in _BY_THE_THOUSAND:
            if rate := self.rates.get(f"{unit}_kcount"):
                total += counts.get(unit, unit == "requests") * _in_tier(rate, counts["input"]) * 1000
        return max(0, min(math.ceil(total * 1000), _DEAREST_CALL))

    def at_most(self, used_in: int, used_out: int) -> int:
        """Any input may be written to a cache, which costs more than to read it once."""
        is_dearer = _in_tier(self.rates.get("cache_write_mtok") or Decimal(0), used_in) > _in_tier(
            self.rates.get("input_mtok") or Decimal(0), used_in
        )
        return self.of({"input": used_in, "output": used_out, "cache_write": used_in if is_dearer else 0})


def _in_tier(rate: "Decimal | types.TieredPrices", used_in: int) -> Decimal:
    if isinstance(rate, Decimal):
        return rate
    return next((tier.price for tier in reversed(rate.tiers) if used_in > tier.start), rate.base)


class _Patterns(Generic[T]):
    """Values by name, in any letter case. `*` stands for any text, and the name that spells out most wins."""

    def __init__(self, values: Mapping[str, T]) -> None:
        by_length = sorted(values, key=lambda name: ("*" in name, -len(name)))
        self._values = [(name.strip().lower().split("*"), values[name]) for name in by_length]

    def get(self, name: str) -> T | None:
        return next((value for parts, value in self._values if _fits(parts, name.lower())), None)


def _fits(parts: list[str], name: str) -> bool:
    if len(parts) == 1:
        return name == parts[0]
    at = len(parts[0]) if name.startswith(parts[0]) else -1
    for part in parts[1:-1]:
        if at < 0 or (at := name.find(part, at)) < 0:
            return False
        at += len(part)
    return at >= 0 and name[at:].endswith(parts[-1])


class _Listed(NamedTuple):
    model: "types.ModelInfo"
    has_variants: bool  # a host that resells a model does not share its maker's service tiers


class Prices:
    def __init__(self, settings: ProviderSettings, base_url: str | None) -> None:
        self._settings = settings
        self._base_url = base_url or ""
        self._own = _Patterns(settings.prices)
        self._by_path = _Patterns({path: nanos(dollars) for path, dollars in settings.path_prices.items()})
        self._lists: list[types.Provider] = []
        self._find = lru_cache(_REMEMBERED_MODELS)(self._search)

    async def load(self) -> None:
        """Before `for_model`. The table takes megabytes and a good part of a second, so it waits for its first use."""
        if not self._lists:
            self._lists = (await asyncio.to_thread(import_module, "genai_prices.data")).providers

    def for_path(self, path: str) -> int | None:
        return self._by_path.get(path)

    def for_model(self, name: str, now: float, variant: Mapping[str, str]) -> Price | None:
        """`variant` has what chooses among a model's list prices, such as its `service_tier`."""
        own, listed = self._find(name)
        most_output = min(self._settings.max_output_tokens, (listed and listed.model.context_window) or 10**9)
        most_output = (own and own.max_output_tokens) or most_output
        if own and own.input is not None:
            return Price(own.rates(), most_output)
        if not listed:
            return None
        rates = vars(
            listed.model.get_prices(datetime.fromtimestamp(now, UTC), variant if listed.has_variants else None)
        )
        # A model with no rate at all is free. One that is sold by the page or the minute cannot be priced by tokens.
        return Price(rates, most_output) if not rates or rates.get("input_mtok") is not None else None

    def _search(self, name: str) -> tuple[ModelSettings | None, _Listed | None]:
        """Not through the library's own look-up, which remembers every name that a caller makes up."""
        assert self._lists
        name = name.removeprefix("models/").lower()
        lists = [it for it in self._lists if re.match(it.api_pattern, self._base_url)][:1] or [
            *(it for it in self._lists if it.id == _LISTS.get(self._settings.kind)),
            *(it for it in self._lists if it.model_match and it.model_match.is_match(name)),
        ]
        for host in lists:
            if model := host.find_model(name, all_providers=self._lists):
                listed = _Listed(model, any(model is it for it in host.models))
                return self._own.get(name) or self._own.get(model.id), listed
        return self._own.get(name), None
