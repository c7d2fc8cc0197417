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
from temporalio.exceptions import ApplicationError

from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.programs import mcp_endpoint, metering, program_requests
from towpath.activities.agent.programs.exchange import Exchange
from towpath.activities.agent.programs.turns import ProgramTurns
from towpath.activities.agent.provider import errors, output_limit
from towpath.activities.agent.provider.billing import (
    FRAMING_TOKENS,
    bill_for,
    paying_key,
    reserve,
    share_slowdown,
)
from towpath.activities.agent.provider.connections import connection_of, personal_key, url_of, workers_key
from towpath.activities.agent.provider.errors import ProviderError
from towpath.activities.runtime.timeouts import Timeouts
from towpath.contracts.errors import Refused, TowpathError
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


class Gateway:
    def __init__(self, turns: ProgramTurns, timeouts: Timeouts) -> None:
        self.key = f"towpath-{secrets.token_hex(16)}"
        """The key that the program is given. Only this gateway accepts it, and only while the program runs."""
        self.halt: asyncio.Future[Stop | None] = asyncio.get_running_loop().create_future()
        """Done once the program must end. With no `Stop`, it is to be started again, and told something."""
        self.answered = 0
        self.fault: ProviderError | None = None
        """Why the latest model call failed, if it did."""
        self._failures = 0
        self._turns = turns
        self._worker = turns.effect.worker
        self._agent = turns.effect.config.agent
        self._most_calls = self._agent.max_turns - (turns.cursor.turn - turns.cursor.floor)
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
            await asyncio.gather(*self._calls, return_exceptions=True)

    def _stop(self, stop: Stop | None) -> None:
        if not self.halt.done():
            self.halt.set_result(stop)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        exchange = Exchange(reader, writer)
        with contextlib.closing(writer), contextlib.suppress(h11.ProtocolError, OSError):
            head, sent = await exchange.read()
            headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
            given = (headers.get(name, "").removeprefix("Bearer ").encode() for name in _KEY_HEADERS.values())
            if not self._agent.connection or not any(
                hmac.compare_digest(one, self.key.encode()) for one in given
            ):
                return exchange.refuse(401, "that is not this gateway's key")
            try:
                await self._route(exchange, head, headers, json.loads(self._turns.masked(sent) or b"{}"))
            except Refused as refusal:
                kind: Any = "failed" if refusal.code == "unpriced_model" else "provider"
                self._stop(Stop(kind=kind, code=refusal.code, text=refusal.message))
            except (ValueError, TypeError, AttributeError, KeyError):
                exchange.refuse(400, "the gateway cannot read that request")
            except (TowpathError, ApplicationError) as error:
                if not self.halt.done():
                    self.halt.set_exception(error)

    async def _route(self, exchange: Exchange, head: h11.Request, headers: dict[str, str], body: Any) -> None:
        target = head.target.decode()
        path = target.partition("?")[0]
        if path == "/mcp":
            if head.method != b"POST":
                return exchange.refuse(405, "there is no stream of events here")
            answer = await mcp_endpoint.answer(self._turns, body)
            if isinstance(answer, Stop):
                return self._stop(answer)
            return exchange.answer(200, json.dumps(answer).encode()) if answer else exchange.answer(202, b"")
        if metering.is_free(path):
            await self._forward(
                exchange, target, headers, json.dumps(body).encode(), await real_key(self._turns.effect)
            )
            return None
        model = metering.model_of(connection_of(self._worker.settings, self._agent.connection), path, body)
        if model is None or self.halt.done():
            return exchange.refuse(404, "the gateway passes only model calls")
        body = program_requests.without_resume_marks(body)
        with self._timeouts.paused():
            if not await self._turns.before_call(body):
                return self._stop(None)
        if self.answered >= self._most_calls:
            text = f"the program used all of its {self._agent.max_turns} model calls; resume gives it as many again"
            return self._stop(Stop(kind="failed", code="max_turns", text=text))
        key = self._turns.key_of(program_requests.fingerprint(body))
        recorded = await self._turns.recorded(key)
        if recorded is None:
            return await self._call_model(exchange, target, headers, body, model, key)
        await self._turns.begin_turn()
        self.answered += 1
        self._turns.has_reply = True
        return exchange.answer(
            200, recorded, "text/event-stream" if body.get("stream") else "application/json"
        )

    async def _call_model(
        self, exchange: Exchange, target: str, headers: dict[str, str], body: Any, model: str, record: str
    ) -> None:
        effect = self._turns.effect
        worker, agent = self._worker, self._agent
        connection = connection_of(worker.settings, agent.connection)
        key = await real_key(effect)
        limit = agent.max_output_tokens or output_limit.for_a_program(
            worker.settings, agent.connection, model
        )
        most = Tokens(cache_write=len(json.dumps(body)) + FRAMING_TOKENS, output=limit)
        paid_with = paying_key(url_of(connection), key)
        with self._timeouts.paused():
            reserved = await self._out_of_time() or await reserve(
                worker, effect.input, f"{effect.key}/call", agent.connection, model, most, paid_with
            )
        if isinstance(reserved, Stop):
            return self._stop(reserved)
        start, max_tokens = reserved
        await self._turns.begin_turn()
        content = json.dumps(
            metering.bounded(connection, target.partition("?")[0], body, max_tokens)
        ).encode()
        answer = await self._forward(exchange, target, headers, content, key)
        facts = Facts(effect.facts.family)
        if isinstance(answer, bytes):
            self.fault, self._failures = None, 0
            self.answered += 1
            self._turns.has_reply = True
            facts.bill = bill_for(
                worker.settings, agent.connection, start, metering.tokens_in(connection, answer)
            )
            return await self._turns.record(record, answer, facts)
        self.fault = answer
        self._failures += 1
        facts.bill = bill_for(worker.settings, agent.connection, start, answer)
        await worker.store.facts.save(facts)
        await share_slowdown(worker, paid_with, answer)
        if answer.remedy == "wait" or self._failures > worker.settings.provider_retries:
            self._stop(Stop(kind="provider", code=answer.code, text=answer.text))
        return None

    async def _out_of_time(self) -> Stop | None:
        effect = self._turns.effect
        request, store = effect.input, self._worker.store
        budget = await store.journals.budget(request.ticket.run, request.budget, request.budget_at)
        if not budget.max_time:
            return None
        before = (await store.spending.usage(request.ticket.run)).active_seconds
        reason = out_of_time(budget, before + self._worker.clock.now() - effect.began)
        return Stop(kind="budget", text=reason) if reason else None

    async def _forward(
        self, exchange: Exchange, target: str, headers: dict[str, str], content: bytes, key: str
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


async def real_key(effect: EffectBuilder) -> str:
    settings = effect.worker.settings
    name = effect.config.agent.connection
    credential = effect.input.ticket.credential
    if credential:
        return await personal_key(settings, credential, name)
    return workers_key(name, connection_of(settings, name))


def _parsed(said: bytes) -> object:
    try:
        return json.loads(said)
    except ValueError:
        return said.decode(errors="replace")
