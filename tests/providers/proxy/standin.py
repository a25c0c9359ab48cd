"""A provider on loopback that speaks all five vendors' inference and job calls. Each uses 11 tokens in and 7 out."""

import asyncio
import base64
import json
import re
import struct
import zlib
from dataclasses import dataclass

from aiohttp import web

CHAT_USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
AWS_EVENTS = {"Content-Type": "application/vnd.amazon.eventstream"}


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    body: bytes


def sse(*events, name_field=None):
    def one(event):
        name = f"event: {event[name_field]}\n" if name_field else ""
        return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()

    return [one(event) for event in events]


def aws_frame(payload):
    fields = {b":event-type": b"chunk", b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(struct.pack(f">B{len(k)}sBH", len(k), k, 7, len(v)) + v for k, v in fields.items())
    body = json.dumps(payload).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    for part in (b"", headers + body):
        frame += part
        frame += struct.pack(">I", zlib.crc32(frame))
    return frame


def bedrock_stream():
    events = (piece.partition(b"data: ")[2].strip() for piece in messages({"stream": True}))
    return b"".join(aws_frame({"bytes": base64.b64encode(event).decode()}) for event in events)


async def begin_stream(request, *pieces):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for piece in pieces:
        await response.write(piece)
    return response


def chat(ask, always_usage=False):
    head = {"id": "c1", "created": 1, "model": ask.get("model")}
    if not ask.get("stream"):
        choice = {"index": 0, "message": {"role": "assistant", "content": "hello"}, "finish_reason": "stop"}
        return {**head, "object": "chat.completion", "choices": [choice], "usage": CHAT_USAGE}
    chunks = [{**head, "choices": [{"index": 0, "delta": {"content": it}}], "usage": None} for it in ("hel", "lo")]
    if always_usage or ask.get("stream_options", {}).get("include_usage"):
        chunks.append({**head, "choices": [], "usage": CHAT_USAGE})
    return sse(*chunks, "[DONE]")


def responses(ask):
    queued = {"id": "resp_1", "object": "response", "status": "queued", "output": [], "usage": None}
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "hello"}]}
    usage = {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18}
    done = queued | {"status": "completed", "output": [message], "usage": usage}
    if not ask.get("stream"):
        return queued if ask.get("background") else done
    return sse(
        {"type": "response.created", "response": queued},
        {"type": "response.output_text.delta", "delta": "hello"},
        {"type": "response.completed", "response": done},
        name_field="type",
    )


def messages(ask):
    usage = {"input_tokens": 5, "cache_creation_input_tokens": 2, "cache_read_input_tokens": 4, "output_tokens": 7}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": ask.get("model")}
    if not ask.get("stream"):
        return message | {"content": [{"type": "text", "text": "hello"}], "usage": usage}
    opening = usage | {"input_tokens": 3, "output_tokens": 1}
    closing = usage | {"cache_read_input_tokens": None}
    return sse(
        {"type": "message_start", "message": message | {"content": [], "usage": opening}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "hello"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": closing},
        {"type": "message_stop"},
        name_field="type",
    )


def content(text, written):
    counts = {"promptTokenCount": 9, "toolUsePromptTokenCount": 2, "thoughtsTokenCount": 3}
    return {
        "candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}],
        "usageMetadata": counts | {"candidatesTokenCount": written, "totalTokenCount": 14 + written},
    }


def interactions(ask):
    begun = {"id": "int_1", "status": "in_progress"}
    usage = {"total_input_tokens": 11, "total_output_tokens": 4, "total_thought_tokens": 3, "total_tokens": 18}
    done = begun | {"status": "completed", "usage": usage}
    if not ask.get("stream"):
        return begun if ask.get("background") else done
    return sse(
        {"event_type": "interaction.created", "interaction": begun},
        {"event_type": "interaction.completed", "interaction": done},
        name_field="event_type",
    )


_METRICS = {"input_token_count": 11, "output_token_count": 7}
_ROUTES = {
    ".*/chat/completions": lambda ask: chat(ask, always_usage=ask.get("model") == "mistral"),
    ".*/responses(/compact)?": responses,
    ".*/v1/messages|/model/.*/invoke|.*:(raw|streamRaw)Predict": messages,
    "/v1/images/generations": lambda _: {"data": [], "usage": responses({})["usage"]},
    "/v1/conversations(/.*)?": lambda _: {"conversation_id": "conv_1", "outputs": [], "usage": CHAT_USAGE},
    ".*/models/.*:generateContent": lambda _: content("hello", 4),
    "/v1(beta)?/models/.*:streamGenerateContent": lambda _: sse(content("hel", 1), content("lo", 4)),
    "/v1(beta)?/interactions": interactions,
    "/v1/(models/.*/)?predictions": lambda _: {"id": "p1", "status": "succeeded", "metrics": _METRICS},
    "/v1/batches(/.*)?": lambda _: {"id": "batch_1", "status": "validating", "usage": CHAT_USAGE},
    "/v1/messages/batches": lambda _: {"id": "msgbatch_1", "processing_status": "in_progress"},
    "/v1(beta)?/models/.*:batchGenerateContent": lambda _: {"name": "batches/b1", "metadata": {}},
    "/v1/batch/jobs": lambda _: {"id": "mistral-1", "status": "QUEUED"},
    "/v1/responses/.*": lambda _: responses({}),
}


class StandIn:
    def __init__(self):
        self.seen = []
        self.handler = None  # in place of the usual answers
        self.reads_body = True
        self.cancelled = asyncio.Event()

    def answers(self, status=200, body=None, headers=None):
        async def handler(request):
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            return web.Response(
                status=status, body=data, headers={"Content-Type": "application/json", **(headers or {})}
            )

        self.handler = handler

    def stalls(self, *pieces):
        """After these pieces of a stream, or before any headers if there are none."""

        async def handler(request):
            if pieces:
                await begin_stream(request, *pieces)
            await asyncio.Event().wait()

        self.handler = handler

    def hangs_up(self, after=b""):
        async def handler(request):
            request.transport.write(after)
            request.transport.close()
            return web.Response()

        self.handler = handler

    async def __aenter__(self):
        server = web.Server(self._serve, auto_decompress=False, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _serve(self, request):
        try:
            body = await request.content.read() if self.reads_body else b""
            self.seen.append(Seen(request.method, request.raw_path, request.headers, body))
            return await (self.handler(request) if self.handler else self._answer(request, body))
        except asyncio.CancelledError:
            self.cancelled.set()
            raise

    async def _answer(self, request, body):
        route = next((route for path, route in _ROUTES.items() if re.fullmatch(path, request.path)), None)
        answer = route(json.loads(body or "{}")) if route else {}
        return await begin_stream(request, *answer) if isinstance(answer, list) else web.json_response(answer)
