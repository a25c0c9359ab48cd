"""A STAND-IN, not a model: one fixed rule behind OpenAI's chat and Responses paths, streamed or not.

It calls the request's first tool with each number from 1 to 9, one a turn, and then answers with the nine outputs.
That makes ten model calls. As with a real model, no two replies have the same ids. It prints a line for each call.
"""

import argparse
import itertools
import json
import re
import secrets
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CALLS = 10


def new_id(prefix):
    return f"{prefix}_{secrets.token_hex(12)}"


def decide(tool, outputs):
    """A tool call and None, or None and the answer."""
    if len(outputs) < CALLS - 1:
        (parameter,) = tool["parameters"]["properties"]
        return {"name": tool["name"], "arguments": json.dumps({parameter: len(outputs) + 1})}, None
    return None, " ".join(outputs)


def pieces(answer):
    return re.findall(r"\S+\s*", answer)


def chat(request):
    """The call's number, its reply, and the same reply as the events of a stream."""
    outputs = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    call, answer = decide(request["tools"][0]["function"], outputs)
    message = {"role": "assistant", "content": answer}
    if call:
        message["tool_calls"] = [{"id": new_id("call"), "type": "function", "function": call}]
        deltas = [{"tool_calls": [{"index": 0, **message["tool_calls"][0]}]}]
    else:
        deltas = [{"content": piece} for piece in pieces(answer)]
    head = {"id": new_id("chatcmpl"), "created": int(time.time()), "model": "stand-in"}
    end = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    reply = {**head, "object": "chat.completion", "choices": [{**end, "message": message}], "usage": usage}

    choices = [{"index": 0, "delta": delta} for delta in [{"role": "assistant"}, *deltas]] + [{**end, "delta": {}}]
    chunks = [json.dumps({**head, "object": "chat.completion.chunk", "choices": [choice]}) for choice in choices]
    return len(outputs) + 1, reply, [f"data: {data}\n\n" for data in [*chunks, "[DONE]"]]


def responses(request):
    """As `chat` does."""
    outputs = [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]
    call, answer = decide(request["tools"][0], outputs)
    if call:
        item = {"type": "function_call", "id": new_id("fc"), "call_id": new_id("call"), **call}
        empty, deltas = {"arguments": ""}, [("function_call_arguments.delta", {"delta": call["arguments"]})]
    else:
        content = [{"type": "output_text", "text": answer, "annotations": []}]
        item = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": content}
        empty = {"content": []}
        deltas = [("output_text.delta", {"content_index": 0, "delta": piece}) for piece in pieces(answer)]
    item["status"] = "completed"
    head = {"id": new_id("resp"), "object": "response", "created_at": int(time.time()), "model": "stand-in"}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    reply = {**head, "status": "completed", "output": [item], "usage": usage}

    events = [
        ("created", {"response": {**head, "status": "in_progress", "output": []}}),
        ("output_item.added", {"output_index": 0, "item": {**item, **empty, "status": "in_progress"}}),
        *[(name, {"output_index": 0, "item_id": item["id"], **fields}) for name, fields in deltas],
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": reply}),
    ]
    events = [{"type": f"response.{name}", "sequence_number": n, **fields} for n, (name, fields) in enumerate(events)]
    return len(outputs) + 1, reply, [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            number, reply, events = {"/v1/chat/completions": chat, "/v1/responses": responses}[self.path](request)
        except (ValueError, LookupError, TypeError, AttributeError):
            self.send_error(400, "The stand-in needs a chat or Responses call with a tool of one parameter")
            return
        is_stream = request.get("stream")
        body = ("".join(events) if is_stream else json.dumps(reply)).encode()
        line = f"call {number} of {CALLS}: {self.path}{', streamed' if is_stream else ''}"

        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if number == options.hang and next(hangs):
            self.wfile.write(body[: len(body) // 2])
            print(f"{line}, hanging halfway. Kill the agent now.", flush=True)
            with suppress(ConnectionError):
                self.rfile.read(1)  # until the caller hangs up
        else:
            print(line, flush=True)
            self.wfile.write(body)

    def log_request(self, *_):
        pass


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--port", type=int, default=7499)
parser.add_argument("--hang", type=int, metavar="N", help="leave call N unfinished, every other time that it comes")
options = parser.parse_args()
hangs = itertools.cycle([True, False])
server = ThreadingHTTPServer(("127.0.0.1", options.port), Handler)
print(f"The stand-in (a fixed rule, not a model) is at http://127.0.0.1:{server.server_port}", flush=True)
with suppress(KeyboardInterrupt):
    server.serve_forever()
