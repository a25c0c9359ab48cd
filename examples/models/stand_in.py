"""A STAND-IN, not a model: two fixed rules behind OpenAI's chat completions path, so the examples need no key.

It answers with the first sentence of the last message, cut to N words if the first message says "at most N words".
It reports words as tokens. Usage: stand_in.py [PORT]
"""

import json
import re
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def complete(messages):
    texts = [message["content"] for message in messages]
    words = re.split(r"(?<=[.!?])\s", texts[-1])[0].split()
    if limit := re.search(r"at most (\d+) words", texts[0]):
        words = words[: int(limit[1])]
    read = sum(len(text.split()) for text in texts)
    return {
        "id": "stand-in",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": "stand-in",
        "choices": [
            {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": " ".join(words)}}
        ],
        "usage": {"prompt_tokens": read, "completion_tokens": len(words), "total_tokens": read + len(words)},
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path != "/v1/chat/completions" or request.get("stream"):
                raise ValueError("another kind of call")
            status, reply = 200, complete(request["messages"])
        except (ValueError, LookupError, TypeError, AttributeError):
            status, reply = 400, {"error": {"message": "The stand-in only does unstreamed chat completions of text."}}
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 7499), Handler)
print(f"The stand-in (fixed rules, not a model) is at http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
