"""One call's dealings with money: what it may cost, what is reserved for that, and what it is charged."""

import re
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, NamedTuple

from sidecar.core.formats.names import shown
from sidecar.providers.prices import Price
from sidecar.providers.provider import Provider
from sidecar.providers.proxy import metering
from sidecar.providers.proxy.metering import Fields
from sidecar.providers.proxy.models import Estimate, Usage
from sidecar.providers.proxy.target import Target
from sidecar.providers.proxy.upload import Upload
from sidecar.work.spending.models import Charge, Payer, Reservation, UnpricedModel
from sidecar.work.spending.service import SpendingService

LONGEST_MODEL = 128
# What chooses among a model's prices, and where a request or a reply may say it.
_VARIANTS = {
    "service_tier": ("service_tier", "response.service_tier"),
    "speed": ("speed", "usage.speed", "message.usage.speed"),
}
_MODELS = ("model", "response.model", "message.model", "modelVersion")
REQUEST_PATHS = (*_VARIANTS, *metering.ANSWER_COUNTS)
REPLY_PATHS = (*_MODELS, *(path for paths in _VARIANTS.values() for path in paths))
_FREE = re.compile(
    r".*[/:](count[_-]?[tT]okens(:rawPredict)?|input_tokens|cancel|files|uploads(/[^/]+/(parts|complete))?)"
)


class Reported(NamedTuple):
    """By a call that the provider may have served."""

    usage: Usage | None
    fields: Fields


class Bill:
    def __init__(
        self,
        spending: SpendingService,
        now: Callable[[], float],
        provider: Provider,
        target: Target,
        upload: Upload,
        payer: Payer,
    ) -> None:
        self.reservation: Reservation | None = None
        self._spending = spending
        self._now = now
        self._provider = provider
        self._target = target
        self._upload = upload
        self._payer = payer
        self._flat = provider.prices.for_path(target.post_path) if target.post_path else None
        is_free = self._flat is None and _FREE.fullmatch(target.unlisted_path or "")
        self.is_due = target.post_path is not None and not is_free
        self._worst = Estimate(0, 0)

    @property
    def is_capped(self) -> bool:
        return self.reservation is not None and self.reservation.is_held

    @property
    def tenant(self) -> str | None:
        return self.reservation.owner.tenant if self.reservation and self.reservation.owner else None

    @property
    def _model(self) -> str | None:
        return _model_in({"model": self._target.model} if self._target.model else self._upload.fields)

    @property
    def _is_by_tokens(self) -> bool:
        return self.is_due and self._flat is None and bool(self._target.inference or self._model)

    async def load_prices(self) -> None:
        """Before anything is estimated or charged."""
        if self._is_by_tokens:
            await self._provider.prices.load()

    def _price(self, reply: Fields) -> Price | None:
        """A reply may say which model is behind a deployment's name, and which tier has served it."""
        if not self._is_by_tokens:
            return None
        variant, now = _variant_in(self._upload.fields) | _variant_in(reply), self._now()
        for model in filter(None, (self._model, _model_in(reply))):
            if price := self._provider.prices.for_model(model, now, variant):
                return price
        return None

    def usual_cost(self, tokens: Estimate | None) -> int | None:
        price = self._price({}) if self._target.inference else None
        return price.of(tokens._asdict()) if price and tokens else self._flat

    async def reserve(self, tokens: Estimate | None, wait: float, unless_replayed: tuple[str, str] | None) -> None:
        most, inference = self._flat, self._target.inference
        if inference and tokens and (price := self._price({})):
            self._worst = tokens._replace(
                output=metering.most_output(inference, self._upload.fields, price.most_output)
            )
            most = price.at_most(*self._worst)
        try:
            self.reservation = await self._spending.reserve(
                self._payer, self._provider.name, self._model, most, wait, unless_replayed
            )
        except UnpricedModel:
            raise self.unpriced("is under a cap") from None

    def unpriced(self, why: str) -> UnpricedModel:
        where = f"of the provider {shown(self._provider.name)}"
        if self._target.inference and self._model:
            advice = f"the model {shown(self._model)} has no price. Give it one in the setting 'prices' {where}"
        else:
            path = shown(self._provider.redact(self._target.post_path or ""))
            advice = f"its request does not tell its cost. Give {path} a price in the setting 'path_prices' {where}"
        return UnpricedModel(f"This call {why}, and {advice}. It was not sent.")

    def charge(self, reported: Reported) -> Charge:
        counts = dict(reported.usage.billed) if reported.usage else {}
        tokens, cost = (counts.get("input", 0), counts.get("output", 0)), self._flat
        if price := self._price(reported.fields):
            if self.is_capped and not self.is_exact(reported):
                # Or else a caller could pass its cap by hanging up just before each usage.
                counts = {"input": self._worst.input} | counts | {"output": max(tokens[1], self._worst.output)}
            cost = price.of({"input": 0} | counts) if counts else None
        return Charge(cost, *tokens)

    def is_exact(self, reported: Reported) -> bool:
        usage, inference = reported.usage, self._target.inference
        needed = {"input", "output"} if inference and inference.output_caps else {"input"}
        return self._flat is not None or (usage is not None and usage.is_final and needed <= usage.billed.keys())

    def ending(self, reported: Reported | None) -> Coroutine[Any, Any, None] | None:
        """What is left to do, if anything. `reported` is None for a call that the provider has not served."""
        if reported and self.is_due:
            return self._settle(reported)
        return self._spending.release(self.reservation) if self.reservation else None

    async def _settle(self, reported: Reported) -> None:
        await self.load_prices()
        model = self._model or _model_in(reported.fields)
        await self._spending.settle(self.reservation or self._payer, self._provider.name, model, self.charge(reported))

    async def replayed(self, saved: int | None) -> None:
        if self.reservation:
            await self._spending.replayed(self.reservation, self._provider.name, self._model, saved)


def _model_in(fields: Fields) -> str | None:
    model = _text_in(fields, _MODELS)
    return model and model[:LONGEST_MODEL].encode(errors="replace").decode()


def _variant_in(fields: Fields) -> dict[str, str]:
    return {name: value for name, paths in _VARIANTS.items() if (value := _text_in(fields, paths))}


def _text_in(fields: Mapping[str, object], paths: tuple[str, ...]) -> str | None:
    return next((value for path in paths if isinstance(value := fields.get(path), str) and value), None)
