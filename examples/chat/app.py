"""The web application behind the chat page. It starts a run for each turn and hands out a link, and relays nothing."""

import json
import os
import sys
import urllib.request
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError

SIDECAR = os.environ.get("SIDECAR_URL", "http://127.0.0.1:7400")
PAGE = Path(__file__).with_name("index.html")
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def post(path: str, body: object) -> bytes:
    with direct.open(SIDECAR + path, json.dumps(body).encode(), timeout=10) as reply:
        return bytes(reply.read())


def link_to_answer(turn_id: str, messages: object) -> bytes:
    # A real application checks here who is asking, and makes the run's id from the user's too.
    run = f"chat-{uuid.UUID(turn_id)}"
    post("/v1/runs", {"id": run, "input": {"messages": messages}, "tasks": {"answer": {"to": "chat"}}})
    return post(f"/v1/runs/{run}/links", {"ttl": "10m"})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer(200, PAGE.read_bytes(), "text/html")

    def do_POST(self) -> None:
        try:
            # Another site's page cannot send this type without the browser asking first.
            if self.headers.get_content_type() != "application/json":
                raise ValueError
            turn = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.answer(201, link_to_answer(str(turn["id"]), turn["messages"]))
        except HTTPError as refusal:
            self.answer(refusal.code, refusal.read())
        except OSError:
            self.answer(503, b'{"detail": "The sidecar cannot be reached."}')
        except (ValueError, KeyError, TypeError):
            self.answer(400, b'{"detail": "Send JSON with an id, which is a UUID, and messages."}')

    def answer(self, status: int, body: bytes, content_type: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler) as server:
        print(f"Open http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
