"""An order saga in Python's standard library. It works each task of run.json, and each undo."""

import contextlib
import http.client
import json
import os
import sys
import time
import urllib.error
import urllib.request

URL = os.environ.get("SIDECAR_URL") or "http://127.0.0.1:7400"
TOKEN = os.environ.get("SIDECAR_API_TOKEN")
HEADERS = {"Authorization": f"Bearer {TOKEN}"} if TOKEN else {}
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # the sidecar is never behind http_proxy


def shop(action, what):
    """Stands in for a shop's API. Give a real one an idempotency key: a crash before the step or ack repeats a call."""
    print(f"shop: {action} {what}", file=sys.stderr)
    return f"{action}-{what}"


def work(delivery):
    """Runs from the top after each wait and each crash."""
    given, results = delivery["input"], delivery["results"]
    order = given["order"]
    match delivery["event"]["data"]:
        case "reserve":
            return shop("reserve", order)
        case "pay":
            if "invoice" not in delivery.get("steps", {}):
                step(delivery, "invoice", result=shop("invoice", order))
            paid = step(delivery, "paid", event={"type": "order.paid", "subject": order}, timeout=given["pay_within"])
            return paid["data"]["payment"]
        case "ship":
            step(delivery, "cool-off", sleep=given["cool_off"])
            step(delivery, "review", approval={"order": order, "payment": results["pay"]})
            return shop("ship", order)
        # An undo gets the result of the task that it takes back.
        case "refund":
            return shop("refund", results["pay"])
        case "release":
            return shop("release", results["reserve"])
        case other:
            raise ValueError(f"no such action: {other!r}")


class Over(Exception):
    """The delivery is no longer ours: it is suspended, cancelled or with another worker."""


class StepFailed(Exception):
    pass


def step(delivery, name, **body):
    answer = call("POST", f"/deliveries/{delivery['id']}/steps/{name}", body)
    if answer["state"] == "waiting":
        raise Over
    if answer["state"] != "done":
        raise StepFailed(f"{name}: {answer['error']}")
    return answer["result"]


def call(method, path, body):
    """Repeats until the sidecar answers, which is safe for every call here."""
    request = urllib.request.Request(f"{URL}/v1{path}", json.dumps(body).encode(), HEADERS, method=method)
    while True:
        try:
            with opener.open(request, timeout=60) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            if error.code != 503:
                problem = json.load(error)
                raise Over if problem["code"] == "delivery_lost" else RuntimeError(problem["detail"]) from None
        except (OSError, http.client.HTTPException):
            pass
        print(f"waiting for the sidecar at {URL}", file=sys.stderr)
        time.sleep(1)


def settle(delivery):
    path = f"/deliveries/{delivery['id']}"
    try:
        call("POST", f"{path}/ack", {"result": work(delivery)})
    except Over:
        raise
    except StepFailed as error:  # another attempt would get the same answer from the record
        call("POST", f"{path}/nack", {"error": str(error), "outcome": "dead"})
    except Exception as error:
        call("POST", f"{path}/nack", {"error": repr(error)})


call("PATCH", "/subscriptions/orders", {"ack_timeout": "30s"})
while True:
    for delivery in call("POST", "/subscriptions/orders/next?wait=30", {})["deliveries"]:
        with contextlib.suppress(Over):
            settle(delivery)
