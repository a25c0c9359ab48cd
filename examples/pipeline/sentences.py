"""An agent in Python's standard library. It splits the run's text into sentences."""

import http.client
import json
import os
import re
import sys
import time
import urllib.error
import urllib.request

NAME = "python"
URL = os.environ.get("SIDECAR_URL") or "http://127.0.0.1:7400"
TOKEN = os.environ.get("SIDECAR_API_TOKEN")
HEADERS = {"Authorization": f"Bearer {TOKEN}"} if TOKEN else {}
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # the sidecar is never behind http_proxy


def work(delivery):
    text = delivery["input"]["text"]
    if not isinstance(text, str) or not text.strip():
        raise ValueError("input.text must be some text")
    return re.split(r"(?<=[.!?]) ", " ".join(text.split()))


class Refused(Exception):
    pass


def call(method, path, body):
    """Repeats until the sidecar answers, which is safe for every call below."""
    request = urllib.request.Request(f"{URL}/v1{path}", json.dumps(body).encode(), HEADERS, method=method)
    while True:
        try:
            with opener.open(request, timeout=60) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            if error.code == 409:  # the delivery is no longer ours
                return print("dropping the work", file=sys.stderr)
            if error.code != 503:
                raise Refused(f"{error.code} {error.read().decode()}") from None
        except (OSError, http.client.HTTPException):
            pass
        print(f"waiting for the sidecar at {URL}", file=sys.stderr)
        time.sleep(1)


# A delivery that is lost on its way here comes again after ack_timeout, so keep that near the work's length.
call("PATCH", f"/subscriptions/{NAME}", {"ack_timeout": "30s", "max_attempts": 3})
while True:
    for delivery in call("POST", f"/subscriptions/{NAME}/next?wait=30", {})["deliveries"]:
        try:
            call("POST", f"/deliveries/{delivery['id']}/ack", {"result": work(delivery)})
        except Exception as error:  # the work failed, or its result was refused
            call("POST", f"/deliveries/{delivery['id']}/nack", {"error": repr(error)})
