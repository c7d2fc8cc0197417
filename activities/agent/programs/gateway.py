"""A program's only way to its model. It adds the real key, and reserves and bills each call as the loop does."""

import asyncio
import contextlib
import contextvars
import hmac
import json
import secrets
import socket
from collections.abc import AsyncIterator
from typing import Any

import httpx2
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send
from temporalio.exceptions import ApplicationError

from towpath import http_server
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.programs import mcp_endpoint, metering, program_requests
from towpath.activities.agent.programs.turns import ProgramTurns
from towpath.activities.agent.provider import errors, output_limit
from towpath.activities.agent.provider.billing import (
    FRAMING_TOKENS,
    NotYet,
    bill_for,
    paying_key,
    reserve,
    share_slowdown,
)
from towpath.activities.agent.provider.errors import ProviderError
from towpath.activities.connections.keys import connection_of, personal_key, url_of, workers_key
from towpath.activities.runtime.timeouts import Timeouts
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput, Refused, TowpathError
from towpath.contracts.money import Tokens, out_of_time
from towpath.contracts.run.agent import Stop
from towpath.store.facts import Facts
from towpath.store.spending import Start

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
_SHORT_WAIT = 10
"""Up to so many seconds, waiting costs less than starting the program again."""
_LARGEST_REQUEST = 64 * limits.MIB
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
        context = contextvars.copy_context()

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            # A call needs the activity's context, which the server does not pass on.
            call = asyncio.create_task(self._serve(Request(scope, receive), send), context=context.copy())
            self._calls.add(call)
            call.add_done_callback(self._calls.discard)
            await asyncio.wait([call])

        async with http_server.serving(app, listener):
            try:
                yield
                # A program may exit on the last byte of a reply, whose bill is still being written.
                if self._calls:
                    await asyncio.wait(self._calls, timeout=5)
            finally:
                for call in self._calls:
                    call.cancel()
                await asyncio.gather(*self._calls, return_exceptions=True)

    def _stop(self, stop: Stop | None) -> Response:
        if not self.halt.done():
            self.halt.set_result(stop)
        return _refusal(503, "Towpath is stopping the program")

    async def _serve(self, request: Request, send: Send) -> None:
        with contextlib.suppress(ClientDisconnect):
            response = await self._answer(request, send)
            if response:
                await response(request.scope, request.receive, send)

    async def _answer(self, request: Request, send: Send) -> Response | None:
        """Give the response, or None if the provider's own has been passed on through `send`."""
        given = (
            request.headers.get(name, "").removeprefix("Bearer ").encode() for name in _KEY_HEADERS.values()
        )
        if not (self._agent.connection and any(hmac.compare_digest(one, self.key.encode()) for one in given)):
            return _refusal(401, "that is not this gateway's key")
        try:
            sent = await http_server.body_of(request, _LARGEST_REQUEST)
        except InvalidInput as excess:
            return _refusal(413, excess.message)
        try:
            return await self._route(request, send, json.loads(self._turns.masked(sent) or b"{}"))
        except Refused as refusal:
            kind: Any = "failed" if refusal.code == "unpriced_model" else "provider"
            return self._stop(Stop(kind=kind, code=refusal.code, text=refusal.message))
        except (ValueError, TypeError, AttributeError, KeyError):
            return _refusal(400, "the gateway cannot read that request")
        except (TowpathError, ApplicationError) as error:
            if not self.halt.done():
                self.halt.set_exception(error)
            return self._stop(None)

    async def _route(self, request: Request, send: Send, body: Any) -> Response | None:
        path = _path_of(request)
        if path == "/mcp":
            if request.method != "POST":
                return _refusal(405, "there is no stream of events here")
            answer = await mcp_endpoint.answer(self._turns, body)
            if isinstance(answer, Stop):
                return self._stop(answer)
            return _json(200, answer) if answer else Response(status_code=202)
        if metering.is_free(path):
            await self._forward(request, send, json.dumps(body).encode(), await real_key(self._turns.effect))
            return None
        model = metering.model_of(connection_of(self._worker.settings, self._agent.connection), path, body)
        if model is None or self.halt.done():
            return _refusal(404, "the gateway passes only model calls")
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
            return await self._call_model(request, send, body, model, key)
        await self._turns.begin_turn()
        self.answered += 1
        self._turns.has_reply = True
        return Response(
            recorded, media_type="text/event-stream" if body.get("stream") else "application/json"
        )

    async def _call_model(
        self, request: Request, send: Send, body: Any, model: str, record: str
    ) -> Response | None:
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
            reserved = await self._out_of_time() or await self._reserve(model, most, paid_with)
        if not isinstance(reserved, tuple):
            return self._stop(reserved)
        start, max_tokens = reserved
        await self._turns.begin_turn()
        content = json.dumps(metering.bounded(connection, _path_of(request), body, max_tokens)).encode()
        answer = await self._forward(request, send, content, key)
        facts = Facts(effect.facts.family)
        if isinstance(answer, bytes):
            self.fault, self._failures = None, 0
            self.answered += 1
            self._turns.has_reply = True
            facts.bill = bill_for(
                worker.settings, agent.connection, start, metering.tokens_in(connection, answer)
            )
            await self._turns.record(record, answer, facts)
            return None
        self.fault = answer
        self._failures += 1
        facts.bill = bill_for(worker.settings, agent.connection, start, answer)
        await worker.store.facts.save(facts)
        await share_slowdown(worker, paid_with, answer)
        if answer.remedy == "wait" or self._failures > worker.settings.provider_retries:
            self._stop(Stop(kind="provider", code=answer.code, text=answer.text))
        return None

    async def _reserve(self, model: str, most: Tokens, paid_with: str) -> tuple[Start, int] | Stop | None:
        """Reserve the call. None means that the program is to end, and start again once its key has rested.

        That frees its slot. A program can go on only from a stored turn, so at any other moment it waits where it is.
        """
        effect = self._turns.effect
        while True:
            try:
                key = f"{effect.key}/call"
                return await reserve(
                    self._worker, effect.input, key, self._agent.connection, model, most, paid_with
                )
            except NotYet as wait:
                if wait.seconds > _SHORT_WAIT and self._turns.folder and not self._turns.has_reply:
                    return None
                await asyncio.sleep(wait.seconds)

    async def _out_of_time(self) -> Stop | None:
        effect = self._turns.effect
        request, store = effect.input, self._worker.store
        budget = await store.journals.budget(request.ticket.run, request.budget, request.budget_at)
        if not budget.max_time:
            return None
        before = (await store.spending.usage(request.ticket.run)).active_seconds
        reason = out_of_time(budget, before + self._worker.clock.now() - effect.began)
        return Stop(kind="budget", text=reason) if reason else None

    async def _forward(self, request: Request, send: Send, content: bytes, key: str) -> bytes | ProviderError:
        connection = connection_of(self._worker.settings, self._agent.connection)
        passed = {
            name: value
            for name, value in request.headers.items()
            if name.startswith(_PASSED_UP) and name != "accept-encoding"
        }
        if connection.protocol == "openai":
            passed[_KEY_HEADERS[connection.protocol]] = f"Bearer {key}"
        else:
            passed[_KEY_HEADERS[connection.protocol]] = key
        answer = bytearray()
        query = request.scope["query_string"].decode()
        url = f"{url_of(connection)}{_path_of(request)}?{query}".removesuffix("?")
        try:
            async with self._worker.clients.http.stream(
                "POST", url, content=content, headers=passed
            ) as reply:
                headers = [one for one in reply.headers.raw if one[0].decode().lower() in _PASSED_DOWN]
                await send({"type": "http.response.start", "status": reply.status_code, "headers": headers})
                if not reply.is_success:
                    # A provider may quote the key that it refuses.
                    said = (await reply.aread()).replace(key.encode(), b"[key]")
                    await send({"type": "http.response.body", "body": said})
                    return errors.refusal(reply.status_code, _parsed(said), reply.headers, [key])
                async for data in reply.aiter_bytes():
                    self._timeouts.touch()
                    answer += data
                    await send({"type": "http.response.body", "body": data, "more_body": True})
        except httpx2.HTTPError as error:
            # The response is left unfinished, so that the program sees a failure too.
            return errors.classify(error, None)
        await send({"type": "http.response.body"})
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


def _path_of(request: Request) -> str:
    """Give the path as it was sent. One that is decoded could be judged as one thing, and sent on as another."""
    return str(request.scope["raw_path"].decode())


def _json(status: int, body: object) -> Response:
    return Response(json.dumps(body), status, media_type="application/json")


def _refusal(status: int, message: str) -> Response:
    return _json(status, {"type": "error", "error": {"type": "api_error", "message": message}})
