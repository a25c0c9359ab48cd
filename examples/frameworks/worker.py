"""A long-lived worker around the pydantic-ai agent. It takes one delivery after another, without `sidecar work`."""

import os

import httpx
from pydantic_ai_agent import agent

TOKEN = os.environ.get("SIDECAR_API_TOKEN")
sidecar = httpx.Client(
    base_url=os.environ.get("SIDECAR_URL") or "http://127.0.0.1:7400",
    headers={"Authorization": f"Bearer {TOKEN}"} if TOKEN else {},
    timeout=60,
    trust_env=False,  # the sidecar is never behind http_proxy
)


def work(delivery):
    headers = {"Sidecar-Delivery": delivery["id"]}  # has its model calls recorded, and replayed
    return agent.run_sync(delivery["input"]["question"], model_settings={"extra_headers": headers}).output


while True:
    for delivery in sidecar.post("/v1/subscriptions/reader/next?wait=30").raise_for_status().json()["deliveries"]:
        try:
            verb, body = "ack", {"result": work(delivery)}
        except Exception as error:
            verb, body = "nack", {"error": repr(error)}
        reply = sidecar.post(f"/v1/deliveries/{delivery['id']}/{verb}", json=body)
        if reply.status_code != 409:  # with that, the delivery is no longer ours
            reply.raise_for_status()
