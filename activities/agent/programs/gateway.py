"""A program's only way to its model. It adds the real key, and reserves and bills each call as the loop does."""

import asyncio
import contextlib
import hmac
import json
import secrets
import socket
from collections.abc import AsyncIterator
from typing import Any

import h11
import httpx2

from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.programs import metering
from towpath.activities.agent.provider import errors
from towpath.activities.agent.provider.connections import connection_of, personal_key, url_of, workers_key
from towpath.activities.agent.provider.errors import ProviderError
from towpath.activities.agent.provider.request import FRAMING_TOKENS, bill_for, reserve
from towpath.activities.runtime.timeouts import Timeouts
from towpath.contracts import limits
from towpath.contracts.errors import Refused
from towpath.contracts.money import Tokens, out_of_time
from towpath.contracts.run.agent import Stop
from towpath.store.facts import Facts

_KEY_HEADERS = {"anthropic": "x-api-key", "openai": "authorization", "gemini": "x-goog-api-key"}
_PASSED_UP = (
    "accept",
    "content-type",
    "user-agent",
    "anthropic-",
    "openai-beta",
    "x-app",
    "originator",
    "session-id",
)
_PASSED_DOWN = ("content-type", "retry-after", "retry-after-ms", "request-id", "x-request-id")
_LARGEST = 64 * limits.MIB


class _Exchange:
    """One request and its answer."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._http = h11.Connection(h11.SERVER)

    async def read(self) -> tuple[h11.Request, bytes]:
        head = None
        body = bytearray()
        while not isinstance(event := self._http.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA and len(body) <= _LARGEST:
                self._http.receive_data(await self._reader.read(1 << 16))
            elif isinstance(event, h11.Request):
                head = event
            elif isinstance(event, h11.Data):
                body += event.data
            else:
                raise ConnectionError
        assert head
        return head, bytes(body)

    def begin(self, status: int, headers: list[tuple[str, str]]) -> None:
        self._send(h11.Response(status_code=status, headers=[*headers, ("connection", "close")]))

    def more(self, data: bytes) -> None:
        self._send(h11.Data(data=data))

    def end(self) -> None:
        self._send(h11.EndOfMessage())

    def refuse(self, status: int, message: str) -> None:
        self.begin(status, [("content-type", "application/json")])
        self.more(json.dumps({"type": "error", "error": {"type": "api_error", "message": message}}).encode())
        self.end()

    def _send(self, event: h11.Event) -> None:
        data = self._http.send(event)
        if data and not self._writer.is_closing():
            self._writer.write(data)


class Gateway:
    def __init__(self, effect: EffectBuilder, timeouts: Timeouts) -> None:
        self.key = f"towpath-{secrets.token_hex(16)}"
        """The key that the program is given. Only this gateway accepts it, and only while the program runs."""
        self.halt: asyncio.Future[Stop] = asyncio.get_running_loop().create_future()
        self.answered = 0
        self.fault: ProviderError | None = None
        """Why the latest model call failed, if it did."""
        self._failures = 0
        self._effect = effect
        self._worker = effect.worker
        self._agent = effect.config.agent
        self._timeouts = timeouts
        self._calls: set[asyncio.Task[None]] = set()

    @contextlib.asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            call = asyncio.create_task(self._serve(reader, writer))
            self._calls.add(call)
            call.add_done_callback(self._calls.discard)

        server = await asyncio.start_server(accept, sock=listener)
        try:
            yield
            server.close()
            # A program may exit on the last byte of a reply, whose bill is still being written.
            await asyncio.wait([*self._calls, asyncio.create_task(asyncio.sleep(0))], timeout=5)
        finally:
            server.close()
            for call in self._calls:
                call.cancel()

    async def real_key(self) -> str:
        settings = self._worker.settings
        name = self._agent.connection
        credential = self._effect.input.ticket.credential
        if credential:
            return await personal_key(settings, credential, name)
        return workers_key(name, connection_of(settings, name))

    def _stop(self, stop: Stop) -> None:
        if not self.halt.done():
            self.halt.set_result(stop)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        exchange = _Exchange(reader, writer)
        with contextlib.closing(writer), contextlib.suppress(h11.ProtocolError, OSError):
            head, sent = await exchange.read()
            headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
            given = (headers.get(name, "").removeprefix("Bearer ").encode() for name in _KEY_HEADERS.values())
            if not self._agent.connection or not any(
                hmac.compare_digest(one, self.key.encode()) for one in given
            ):
                return exchange.refuse(401, "that is not this gateway's key")
            try:
                await self._admit(exchange, head.target.decode(), headers, json.loads(sent or b"{}"))
            except Refused as refusal:
                kind: Any = "failed" if refusal.code == "unpriced_model" else "provider"
                self._stop(Stop(kind=kind, code=refusal.code, text=refusal.message))
            except (ValueError, TypeError, AttributeError, KeyError):
                exchange.refuse(400, "the gateway cannot read that request")

    async def _admit(
        self, exchange: _Exchange, target: str, headers: dict[str, str], body: dict[str, Any]
    ) -> None:
        worker = self._worker
        agent = self._agent
        path = target.partition("?")[0]
        connection = connection_of(worker.settings, agent.connection)
        if metering.is_free(path):
            await self._forward(exchange, target, headers, json.dumps(body).encode(), await self.real_key())
            return None
        model = metering.model_of(connection, path, body)
        if model is None or self.halt.done():
            return exchange.refuse(404, "the gateway passes only model calls")
        if self.answered >= agent.max_turns:
            text = f"the program used all of its {agent.max_turns} model calls; resume gives it as many again"
            return self._stop(Stop(kind="failed", code="max_turns", text=text))
        request = self._effect.input
        budget = await worker.store.journals.budget(request.ticket.run, request.budget, request.budget_at)
        if budget.max_time:
            before = (await worker.store.spending.usage(request.ticket.run)).active_seconds
            reason = out_of_time(budget, before + self._timeouts.seconds)
            if reason:
                return self._stop(Stop(kind="budget", text=reason))
        key = await self.real_key()
        content = json.dumps(metering.bounded(connection, path, body, agent.max_output_tokens)).encode()
        most = Tokens(cache_write=len(content) + FRAMING_TOKENS, output=agent.max_output_tokens)
        start = await reserve(
            worker, self._effect.input, f"{self._effect.key}/call", agent.connection, model, most
        )
        if isinstance(start, Stop):
            return self._stop(start)
        answer = await self._forward(exchange, target, headers, content, key)
        self.fault = answer if isinstance(answer, ProviderError) else None
        self.answered += self.fault is None
        self._failures = self._failures + 1 if self.fault else 0
        ending = answer if isinstance(answer, ProviderError) else metering.tokens_in(connection, answer)
        bill = bill_for(worker.settings, agent.connection, start, ending)
        await worker.store.facts.save(Facts(self._effect.facts.family, bill=bill))
        if self.fault and (self.fault.remedy == "wait" or self._failures > worker.settings.provider_retries):
            self._stop(Stop(kind="provider", code=self.fault.code, text=self.fault.text))
        return None

    async def _forward(
        self, exchange: _Exchange, target: str, headers: dict[str, str], content: bytes, key: str
    ) -> bytes | ProviderError:
        connection = connection_of(self._worker.settings, self._agent.connection)
        passed = {
            name: value
            for name, value in headers.items()
            if name.startswith(_PASSED_UP) and name != "accept-encoding"
        }
        if connection.protocol == "openai":
            passed[_KEY_HEADERS[connection.protocol]] = f"Bearer {key}"
        else:
            passed[_KEY_HEADERS[connection.protocol]] = key
        answer = bytearray()
        url = url_of(connection) + target
        try:
            async with self._worker.clients.http.stream(
                "POST", url, content=content, headers=passed
            ) as reply:
                exchange.begin(
                    reply.status_code, [one for one in reply.headers.items() if one[0] in _PASSED_DOWN]
                )
                if not reply.is_success:
                    # A provider may quote the key that it refuses.
                    said = (await reply.aread()).replace(key.encode(), b"[key]")
                    exchange.more(said)
                    exchange.end()
                    return errors.refusal(reply.status_code, _parsed(said), reply.headers, [key])
                async for data in reply.aiter_bytes():
                    self._timeouts.touch()
                    answer += data
                    exchange.more(data)
        except httpx2.HTTPError as error:
            return errors.classify(error, None)
        exchange.end()
        return metering.fault_in(bytes(answer), key) or bytes(answer)


def _parsed(said: bytes) -> object:
    try:
        return json.loads(said)
    except ValueError:
        return said.decode(errors="replace")
