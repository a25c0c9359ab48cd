"""Contends with the other agents for leases, `once` keys and budgets."""

import asyncio
import random
import secrets
import time

from chaos.api import Api
from chaos.workload import BUDGET, LEASE_PERMITS, PROVIDER, PROXY_BUDGET


async def hold_leases(api: Api, chance: random.Random, name: str, headers: dict[str, str] | None = None) -> None:
    path = f"/v1/leases/{name}"
    while True:
        terms = {"ttl": 1, "wait": chance.choice((0, 1)), "permits": LEASE_PERMITS.get(name, 1)}
        reply = await api.call("acquire", path, terms, args={"name": name}, keyed=True, headers=headers)
        if reply.ok:
            token = {"token": reply.body["token"]}
            await asyncio.sleep(chance.uniform(0.05, 0.5))
            if chance.random() < 0.3:
                await api.call("renew", f"{path}/renew", token, args=token, headers=headers)
                await asyncio.sleep(chance.uniform(0.05, 0.8))
            if chance.random() < 0.9:  # the rest lapse
                await api.call("release", f"{path}/release", token, args=token, headers=headers)
        await asyncio.sleep(chance.uniform(0.05, 0.2))


async def act_once(api: Api, chance: random.Random) -> None:
    while True:
        key = str(int(time.time() * 2))  # so that all agents want the same one
        path, terms = f"/v1/once/{key}", {"ttl": 1, "wait": chance.choice((0, 1))}
        reply = await api.call("claim", path, terms, args={"key": key}, keyed=True)
        if reply.ok:
            token, luck = {"token": reply.body["token"]}, chance.random()
            await asyncio.sleep(chance.uniform(0, 0.1))
            if luck < 0.7:
                await api.call("done", f"{path}/done", token | {"result": token["token"]}, args=token | {"key": key})
            elif luck < 0.9:  # the rest fall silent
                await api.call("unclaim", f"{path}/release", token, args=token)
        await asyncio.sleep(chance.uniform(0.1, 0.5))


async def spend(api: Api, chance: random.Random) -> None:
    while True:
        cost = chance.randint(1, 5)
        terms = {"cost": {"tokens": cost}, "wait": chance.choice((0, 0, 1))}
        await api.call("take", f"/v1/budgets/{BUDGET}/take", terms, args={"cost": cost}, keyed=True)
        await asyncio.sleep(chance.uniform(0.1, 0.5))


async def call_provider(api: Api, chance: random.Random) -> None:
    while True:
        id = secrets.token_hex(8)
        headers = {"Sidecar-Budget": PROXY_BUDGET, "Sidecar-Wait": chance.choice(("0", "0", "1"))}
        await api.call("proxy", f"/v1/proxy/{PROVIDER}/calls/{id}", args={"id": id}, headers=headers)
        await asyncio.sleep(chance.uniform(0.1, 0.7))
