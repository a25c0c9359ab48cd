"""Seeded random walks, checked step by step against a plain model."""

import random
from dataclasses import dataclass, field

import pytest

from tests.work.once.calls import done, path, release, state, until_state

REFUSALS = {"absent": "not_found", "in_progress": "in_progress", "unknown": "outcome_unknown", "done": "already_done"}


@dataclass
class Model:
    key: str
    state: str = "absent"
    result: int | None = None
    tokens: list = field(default_factory=lambda: ["never granted"])

    def is_current(self, token):
        return self.state != "absent" and token == self.tokens[-1]

    def check_refusal(self, reply):
        assert (reply.json.get("code"), reply.json.get("result")) == (REFUSALS[self.state], self.result)

    async def claim(self, sidecar, chance):
        retry, is_silent = chance.random() < 0.4, chance.random() < 0.5
        reply = await sidecar.post(path(self.key), {"retry": retry, "ttl": "1ms" if is_silent else "1h"})
        if self.state == "absent" or (self.state == "unknown" and retry):
            self.tokens.append(reply.ok()["token"])
            self.state = "unknown" if is_silent else "in_progress"
            await until_state(sidecar, self.state, self.key)
        else:
            self.check_refusal(reply)

    async def finish(self, sidecar, chance):
        token, result = chance.choice(self.tokens[-3:]), chance.randrange(10**6)
        reply = await done(sidecar, token, result, self.key)
        if not self.is_current(token):
            self.check_refusal(reply)
        elif self.state == "done":
            assert reply.ok()["duplicate"]
        else:
            assert not reply.ok()["duplicate"]
            self.state, self.result = "done", result

    async def release(self, sidecar, chance):
        token = chance.choice(self.tokens[-2:])
        frees = self.is_current(token) and self.state != "done"
        assert await release(sidecar, token, self.key) == frees
        self.state = "absent" if frees else self.state


@pytest.mark.parametrize("seed", range(3))
async def test_once_behaves_like_its_model(sidecar, other, seed):
    chance, models = random.Random(seed), []
    for number in range(200):
        if number % 12 == 0:
            models.append(Model(f"key {number}"))
        model, caller = chance.choice(models[-3:]), chance.choice([sidecar, other])

        await chance.choices([model.claim, model.finish, model.release], [4, 2, 2])[0](caller, chance)

        assert await state(other, model.key) == model.state
        listed = {it["key"]: it["state"] for it in (await sidecar.get("/v1/once")).ok()["once"]}
        assert listed == {it.key: it.state for it in models if it.state in ("in_progress", "unknown")}
