"""A stand-in for a model: fixed rules behind OpenAI's chat completions, for the demo, the tutorial and users' tests."""

import re
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from sidecar.cli.output import Failure
from sidecar.cli.payloads import as_json

# Dollars for a million tokens, whatever model is asked for. A token is a word.
PRICES = {"input": 2, "output": 8}

_KEPT_CALLS = 1000
_SUBJECT_WORDS = 12
_WORD_SECONDS = 0.02  # in a stream, so that a reader sees it grow
_WORD = re.compile(r"\s*\S+(?:\s+\Z)?")


class Rule(Struct, forbid_unknown_fields=True):
    """The answer to a request whose last message contains `when`: the text `say`, or a call of the tool `call`."""

    when: str = ""
    say: str | None = None
    call: str | None = None
    arguments: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if (self.say is None) == (self.call is None):
            raise ValueError("A rule needs either `say` or `call`")


class Served(Struct):
    prompt: str  # the last message
    reply: str
    input_tokens: int
    output_tokens: int


class _Part(Struct):
    text: str = ""


class _Message(Struct):
    content: str | list[_Part] | None = None

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content) if isinstance(self.content, list) else self.content or ""


class _StreamOptions(Struct):
    include_usage: bool = False


class _Request(Struct):
    model: str
    messages: Annotated[list[_Message], Meta(min_length=1)]
    max_tokens: Annotated[int, Meta(ge=1)] | None = None
    max_completion_tokens: Annotated[int, Meta(ge=1)] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None


class StandIn(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, rules: Sequence[Rule]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.calls: deque[Served] = deque(maxlen=_KEPT_CALLS)
        self.rules = rules

    @property
    def provider(self) -> dict[str, Any]:
        """Its entry in a sidecar's table of providers."""
        return {"kind": "openai", "base_url": self.url, "api_key": "stand-in", "prices": {"*": PRICES}}

    def in_place_of_openai(self, providers: Mapping[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        """The table with the stand-in as `openai`, which keeps its other settings, such as a budget."""
        kept = {name: it for name, it in providers.get("openai", {}).items() if name != "api_key_file"}
        return {**providers, "openai": kept | self.provider}


def read_rules(path: Path) -> list[Rule]:
    try:
        return msgspec.json.decode(as_json(path.read_bytes()), type=list[Rule])
    except OSError as error:
        raise Failure(f"--replies: cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise Failure(f"--replies: {path} is not a JSON list of rules: {error}") from None


def answer_to(prompt: str, rules: Sequence[Rule]) -> Rule:
    """The first rule that matches, or else three lines about the start of the prompt."""
    subject = " ".join(prompt.strip().partition("\n")[0].split()[:_SUBJECT_WORDS]).rstrip(".")
    usual = Rule(say="".join(f"Point {number} about {subject}.\n" for number in (1, 2, 3)))
    return next((rule for rule in rules if rule.when in prompt), usual)


@contextmanager
def serving_stand_in(rules: Sequence[Rule] = ()) -> Iterator[StandIn]:
    """On a free port of loopback, in threads of this process."""
    with StandIn(rules) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: StandIn
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # a caller may be killed in mid-reply
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        if self.path == "/calls":
            self._send(200, {"calls": list(self.server.calls)})
        else:
            self._refuse_path()

    def do_POST(self) -> None:
        if not (length := self.headers.get("Content-Length", "")).isdecimal():
            return self._refuse(411, "The stand-in needs a Content-Length.")
        body = self.rfile.read(int(length))
        if self.path.partition("?")[0] != "/v1/chat/completions":
            return self._refuse_path()
        try:
            request = msgspec.json.decode(body, type=_Request)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return self._refuse(400, f"The stand-in cannot read the request: {error}.")
        return self._complete(request)

    def _complete(self, request: _Request) -> None:
        prompt = request.messages[-1].text
        rule = answer_to(prompt, self.server.rules)
        message: dict[str, Any] = {"role": "assistant", "content": None}
        if rule.say is None:
            arguments = msgspec.json.encode(rule.arguments).decode()
            function = {"name": rule.call, "arguments": arguments}
            message["tool_calls"] = [{"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function}]
            reply, reason = f"{rule.call}({arguments})", "tool_calls"
            deltas: list[dict[str, Any]] = [{"tool_calls": [{"index": 0, **message["tool_calls"][0]}]}]
        else:
            words = _WORD.findall(rule.say)
            kept = words[: request.max_completion_tokens or request.max_tokens]
            message["content"] = reply = "".join(kept)
            reason, deltas = "stop" if kept == words else "length", [{"content": word} for word in kept]
        read, written = sum(len(it.text.split()) for it in request.messages), len(reply.split())
        # Counted before it is answered: a provider also charges for a reply that its caller never gets.
        self.server.calls.append(Served(prompt, reply, read, written))

        head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": request.model}
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        end = {"index": 0, "finish_reason": reason}
        if not request.stream:
            choices = [{**end, "message": message}]
            return self._send(200, {**head, "object": "chat.completion", "choices": choices, "usage": usage})
        choices = [{"index": 0, "delta": it, "finish_reason": None} for it in [{"role": "assistant"}, *deltas]]
        chunks: list[dict[str, Any]] = [{"choices": [choice]} for choice in [*choices, {**end, "delta": {}}]]
        if request.stream_options and request.stream_options.include_usage:
            chunks.append({"choices": [], "usage": usage})
        return self._stream([{**head, "object": "chat.completion.chunk", **chunk} for chunk in chunks])

    def _stream(self, chunks: list[dict[str, Any]]) -> None:
        events = [b"data: %b\n\n" % data for data in [*map(msgspec.json.encode, chunks), b"[DONE]"]]
        self._begin(200, "text/event-stream", sum(map(len, events)))
        for event in events:
            time.sleep(_WORD_SECONDS)
            self.wfile.write(event)

    def _refuse_path(self) -> None:
        self._refuse(404, "The stand-in answers only POST /v1/chat/completions and GET /calls.")

    def _refuse(self, status: int, message: str) -> None:
        self._send(status, {"error": {"type": "invalid_request_error", "message": message}})

    def _send(self, status: int, document: object) -> None:
        body = msgspec.json.encode(document)
        self._begin(status, "application/json", len(body))
        self.wfile.write(body)

    def _begin(self, status: int, content_type: str, length: int) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(length))
        self.send_header("Connection", "close")
        self.end_headers()
