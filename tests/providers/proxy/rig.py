"""A sidecar whose providers are all one stand-in, and the vendors' SDKs pointed at it.

An SDK is imported when it is used, because every worker imports this file, and the three take seconds.
"""

import json

from sidecar.providers.proxy.service import ProxyService
from tests.harness.waiting import eventually
from tests.messaging.budgets.calls import define

KEY = "sk-configured-0123456789"
KINDS = ("openai", "anthropic", "gemini", "mistral", "replicate", "generic")
FULL = {"requests": 100, "tokens": 100_000, "input_tokens": 100_000, "output_tokens": 100_000}
CHAT = "/v1/proxy/openai/v1/chat/completions"
HELLO = [{"role": "user", "content": "hi"}]


def providers(upstream, **settings):
    usual = {"base_url": upstream.url, "api_key": KEY, "budget": "llm"}
    return json.dumps({kind: {"kind": kind, **usual, **settings} for kind in KINDS})


class Rig:
    def __init__(self, fleet, upstream, cleanup):
        self.fleet = fleet
        self.upstream = upstream
        self.records = []
        self._cleanup = cleanup

    async def start(self, limits=FULL, sidecar=None, **settings):
        self.sidecar = await self.fleet.start(providers=providers(self.upstream, **settings), **sidecar or {})
        self.sidecar.daemon.services[ProxyService].on_call.append(self.records.append)
        self.limits = limits
        if limits:
            await define(self.sidecar, **limits)
        return self.sidecar

    def base_url(self, provider):
        return f"{self.sidecar.url}/v1/proxy/{provider}"

    def openai(self, api_key="from-the-sdk", **options):
        import openai

        return self._closed_later(openai.AsyncOpenAI(base_url=self.base_url("openai/v1"), api_key=api_key, **options))

    def anthropic(self, api_key="from-the-sdk", **options):
        import anthropic

        base_url = self.base_url("anthropic")
        return self._closed_later(anthropic.AsyncAnthropic(base_url=base_url, api_key=api_key, **options))

    def hosted(self, client_class, provider, **options):
        """A vendor's client for another host."""
        where = "azure_endpoint" if "AzureOpenAI" in client_class.__name__ else "base_url"
        return self._closed_later(client_class(**{where: self.base_url(provider)}, **options))

    def gemini(self, api_key="from-the-sdk", vertexai=False, **options):
        from google import genai

        options = {"base_url": self.base_url("gemini"), **options}
        client = genai.Client(vertexai=vertexai, api_key=api_key, http_options=options)
        self._cleanup.push_async_callback(client.aio.aclose)
        self._cleanup.callback(client.close)
        return client.aio

    def _closed_later(self, client):
        self._cleanup.push_async_callback(client.close)
        return client

    async def budget(self):
        return (await self.sidecar.get("/v1/budgets/llm")).ok()

    async def spent(self, calls=1):
        """What the budget has lost, once this many calls have ended. Their settlements are then ahead of this read."""
        await eventually(lambda: len(self.records) >= calls)
        remaining = (await self.budget())["remaining"]
        return {dimension: self.limits[dimension] - level for dimension, level in remaining.items()}

    async def jobs(self):
        return (await self.sidecar.get("/v1/jobs")).ok()["jobs"]


def cost(used_in, used_out, requests=1):
    return {"requests": requests, "tokens": used_in + used_out, "input_tokens": used_in, "output_tokens": used_out}
