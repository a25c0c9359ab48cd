"""What a contender's producer must be able to do."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterator


class Sender(ABC):
    @abstractmethod
    async def send(self, numbers: range) -> None:
        """Publish these events, and return once the store has accepted them."""

    @abstractmethod
    async def unsettled(self) -> int:
        """How many events the store holds as waiting or as not yet acked."""

    async def send_all(self, batches: Iterator[range], callers: int) -> None:
        async def call() -> None:
            for numbers in batches:
                await self.send(numbers)

        await asyncio.gather(*(call() for _ in range(callers)))
