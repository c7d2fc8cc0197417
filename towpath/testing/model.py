"""A scripted model: a loopback server that speaks the providers' APIs, and refuses what the real ones would."""

import base64
import contextlib
import json
import re
import struct
import threading
import time
import zlib
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from towpath.contracts.base import digest
from towpath.testing import acceptance
from towpath.testing.other_protocols import PROTOCOLS
from towpath.testing.protocol import Conversation, Malformed, events_of
from towpath.testing.script import Failure, Line, Reply, Request, call

_ROUTES = (
    r"/v1/messages|/model/(.+)/invoke(?:-with-response-stream)?|/v1/projects/.*/models/(.+):streamRawPredict"
)

_SLOW_PING = {"type": "ping"}
_BETWEEN_PINGS = 0.25
_HALF_SENT = call("write_file", path="half-sent", content="never whole")


class ScriptedModel:
    """A model that plays scripts. The conversation's length picks the line, so retries and forks work."""

    key = "scripted-model-key"

    def __init__(self, context_window: int = 1_000_000, keep_requests: bool = True) -> None:
        self.requests: list[Request] = []
        self.cache_reads: list[Request] = []
        """The requests that only kept the cache alive."""
        self.refused: list[str] = []
        """Why each malformed or unscripted request was refused."""
        self.context_window = context_window
        self.keys = {self.key}
        """The API keys that the model accepts."""
        self._keep_requests = keep_requests
        self._scripts: list[tuple[Callable[[Request], bool], tuple[Line, ...]]] = []
        self._cached: set[str] = set()
        self._server = _Server(self)

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}"

    def on(self, when: str | Callable[[Request], bool], *lines: Line) -> None:
        """Script the conversations whose system prompt or first message holds `when`: a line for each turn.

        The last line repeats. Of the scripts that match, the one added last is used.
        """
        self._scripts.append(
            ((lambda it: when in it.prompt or when in it.system) if isinstance(when, str) else when, lines)
        )

    def reset(self) -> None:
        self.requests = []
        self.cache_reads = []
        self.refused = []
        self._scripts = []
        self._cached = set()

    def _answer(self, request: Request) -> tuple[Failure | None, list[dict[str, Any]]]:
        try:
            conversation = Conversation(request.body, request.beta)
            if conversation.tokens > self.context_window:
                return Failure(
                    400, "invalid_request_error", f"prompt is too long: {conversation.tokens} tokens"
                ), []
            line = self._line(request)
        except (Malformed, LookupError, TypeError, AttributeError) as mistake:
            return self._refuse(mistake), []
        reply = line if isinstance(line, Reply) else _HALF_SENT
        if request.body.get("thinking", {}).get("display") != "summarized":
            reply = reply.but(thinking="")
        usage = self._count(conversation, reply, store=isinstance(line, Reply)) | dict(reply.usage)
        if usage["output_tokens"] > request.body["max_tokens"]:
            reply, usage["output_tokens"] = reply.but(stop_reason="max_tokens"), request.body["max_tokens"]
        events = list(events_of(reply, request.body["model"], conversation.signature, usage))
        events[1:1] = [_SLOW_PING] * int(reply.pings / _BETWEEN_PINGS)
        return (line, events[:-4]) if isinstance(line, Failure) else (None, events)

    def _read_cache(self, request: Request) -> Failure | dict[str, Any]:
        """Answer a request for no tokens, which no script need expect."""
        try:
            conversation = Conversation({"stream": False} | request.body, request.beta)
        except (Malformed, LookupError, TypeError, AttributeError) as mistake:
            return self._refuse(mistake)
        self.cache_reads.append(request)
        usage = self._count(conversation, Reply(), store=True) | {"output_tokens": 0}
        return {
            "type": "message",
            "role": "assistant",
            "content": [],
            "stop_reason": "max_tokens",
            "usage": usage,
        }

    def _answer_as(
        self, pattern: str, body: dict[str, Any], key: str
    ) -> tuple[Failure | None, list[dict[str, Any]]]:
        translated, events = PROTOCOLS[pattern]
        try:
            request = Request(translated(body), key=key, sent=body)
            text = json.dumps(request.body)
            read = (len(text) - sum(len(image) * 4 // 3 for image in request.images)) // 4
            if read > self.context_window:
                return Failure(400, "invalid_request_error", "context_length_exceeded"), []
            line = self._line(request)
        except (Malformed, LookupError, TypeError, ValueError) as mistake:
            return self._refuse(mistake), []
        reply = line if isinstance(line, Reply) else _HALF_SENT
        stream = list(
            events(reply, body["model"], digest(text)[:20], read, len(json.dumps(reply.blocks)) // 4 + 1)
        )
        request.answered = isinstance(line, Reply)
        return (line, stream[:-3]) if isinstance(line, Failure) else (None, stream)

    def _refuse(self, mistake: Exception) -> Failure:
        self.refused.append(f"{type(mistake).__name__}: {mistake}")
        return Failure(400, "invalid_request_error", self.refused[-1])

    def _line(self, request: Request) -> Reply | Failure:
        if self._keep_requests:
            self.requests.append(request)
        lines = next((lines for matches, lines in reversed(self._scripts) if matches(request)), None)
        if acceptance.is_unscripted(request, lines or ()):
            return acceptance.verdict(request, lines or ())
        if not lines:
            raise LookupError(f"no script matches the prompt {request.prompt[:200]!r}")
        line = lines[min(request.turn, len(lines)) - 1]
        while callable(line):
            line = line(request)
        return line

    def _count(self, conversation: Conversation, reply: Reply, store: bool) -> dict[str, Any]:
        sizes = dict(conversation.prefixes)
        read = max((sizes[prefix] for prefix in sizes.keys() & self._cached), default=0)
        written = max(max((sizes[prefix] for prefix in conversation.marked), default=0) - read, 0)
        self._cached.update(conversation.marked if store else ())
        return {
            "input_tokens": conversation.tokens - read - written,
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": read,
            "output_tokens": len(json.dumps(reply.blocks)) // 4 + 1,
        }


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are kept in `ScriptedModel.requests` instead."""

    def do_GET(self) -> None:
        if self._admit():
            self._send(200, "application/json", b'{"data": [], "has_more": false}')

    def do_POST(self) -> None:
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = self.path.partition("?")[0]
        route = re.fullmatch(_ROUTES, path)
        if not self._admit():
            return None
        try:
            body = json.loads(sent.decode())
        except ValueError:
            return self._fail(Failure(400, "invalid_request_error", "The request body is not valid JSON"))
        if route is None:
            return self._answer_otherwise(path, body)
        request = Request({"model": route[1] or route[2]} | body, key=self._key, sent=body)
        request.beta = "anthropic-beta" in self.headers
        if route[1] and not re.match(r"(global|us|eu|jp|au|apac)\.anthropic\.|arn", route[1]):
            return self._fail(
                self.server.model._refuse(Malformed("The provided model identifier is invalid."))
            )
        if body.get("max_tokens") == 0:
            read = self.server.model._read_cache(request)
            return (
                self._fail(read)
                if isinstance(read, Failure)
                else self._send(200, "application/json", json.dumps(read).encode())
            )
        failure, events = self.server.model._answer(request)
        if failure and failure.status != 200:
            return self._fail(failure)
        if failure and failure.type:
            events.append(_error(failure))
        if route[1]:
            self._send(200, *_amazon_stream(events))
        else:
            self._stream(events)
        request.answered = failure is None
        return None

    def _answer_otherwise(self, path: str, body: dict[str, Any]) -> None:
        found = next(filter(None, (re.fullmatch(pattern, path) for pattern in PROTOCOLS)), None)
        if not found:
            return self._fail(Failure(404, "not_found_error", "Not found"))
        named = {"model": found[1]} if found.groups() else {}
        failure, events = self.server.model._answer_as(found.re.pattern, named | body, self._key)
        if failure and failure.status != 200:
            return self._fail(failure)
        lines = [
            json.dumps(event) for event in (*events, *([_error(failure)] if failure and failure.type else []))
        ]
        if path.endswith("completions") and not failure:
            lines.append("[DONE]")
        return self._send(200, "text/event-stream", "".join(f"data: {line}\n\n" for line in lines).encode())

    @property
    def _key(self) -> str:
        given = (self.headers.get(name) for name in ("x-api-key", "x-goog-api-key", "authorization"))
        return next(filter(None, given), "").removeprefix("Bearer ")

    def _admit(self) -> bool:
        known = self._key in self.server.model.keys
        if not known:
            self._fail(Failure(401, "authentication_error", "invalid x-api-key"))
        return known

    def _fail(self, failure: Failure) -> None:
        self._send(
            failure.status, "application/json", json.dumps(_error(failure)).encode(), failure.headers.items()
        )

    def _stream(self, events: list[dict[str, Any]]) -> None:
        parts = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]
        self._begin(200, "text/event-stream", sum(map(len, parts)))
        slow = sum(event is _SLOW_PING for event in events)
        for part in parts[:slow]:
            self.wfile.write(part)
            time.sleep(_BETWEEN_PINGS)
        self.wfile.write(b"".join(parts[slow:]))

    def _send(self, status: int, kind: str, body: bytes, headers: Iterable[tuple[str, str]] = ()) -> None:
        self._begin(status, kind, len(body), headers)
        self.wfile.write(body)

    def _begin(self, status: int, kind: str, length: int, headers: Iterable[tuple[str, str]] = ()) -> None:
        self.send_response(status)
        for name, value in (("content-type", kind), ("content-length", str(length)), *headers):
            self.send_header(name, value)
        self.end_headers()


def _error(failure: Failure) -> dict[str, Any]:
    details = {"details": failure.details} if failure.details else {}
    return {"type": "error", "error": {"type": failure.type, "message": failure.message, **details}}


def _amazon_stream(events: list[dict[str, Any]]) -> tuple[str, bytes]:
    """Bedrock's framing: lengths, a checksum, typed headers, the payload, a checksum."""
    names = {b":event-type": b"chunk", b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value for name, value in names.items()
    )
    stream = b""
    for event in (event for event in events if event["type"] != "ping"):
        payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
        prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
        stream += frame + struct.pack(">I", zlib.crc32(frame))
    return "application/vnd.amazon.eventstream", stream
