"""Keeping the provider's prompt cache alive while its agent makes no model call.

Reading the cache costs a twentieth of the input's price, and writing it again a quarter more than that price.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from temporalio.exceptions import ApplicationError

from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.provider import anthropic, messages
from towpath.activities.agent.provider.billing import FRAMING_TOKENS, NotYet, bill_for, key_of, reserve
from towpath.activities.agent.provider.reply import ModelReply, await_reply
from towpath.activities.agent.provider.request import call_for
from towpath.activities.connections.keys import connection_of
from towpath.activities.runtime.timeouts import Timeouts
from towpath.contracts.errors import Refused
from towpath.contracts.money import Tokens
from towpath.contracts.run.agent import Stop
from towpath.store.facts import Facts

_PATIENCE = 60
MOST_READS = 24
"""By then the reads have cost as much as a write."""


class CacheKeeper:
    def __init__(self, effect: EffectBuilder) -> None:
        self.cached_at = effect.input.cursor.cached_at
        self._effect = effect
        self._done = asyncio.Event()

    @property
    def has_a_cache(self) -> bool:
        settings = self._effect.worker.settings
        if not (
            settings.cache_refresh_seconds
            and self.cached_at
            and messages.last_reply(self._effect.conversation)
        ):
            return False
        # OpenAI's cache lasts half an hour.
        return connection_of(settings, self._effect.config.agent.connection).protocol != "openai"

    @property
    def key(self) -> str:
        return f"{self._effect.key}/cache"

    @contextlib.asynccontextmanager
    async def keeping(self) -> AsyncIterator[None]:
        keeper = asyncio.create_task(self._keep())
        try:
            yield
            # A read that is under way is left to end, so that its cost is known.
            self._done.set()
            await keeper
        finally:
            keeper.cancel()

    async def _keep(self) -> None:
        period = self._effect.worker.settings.cache_refresh_seconds
        for _ in range(MOST_READS if self.has_a_cache else 0):
            with contextlib.suppress(TimeoutError):
                due = max(self.cached_at + period - time.time(), period / 50)
                await asyncio.wait_for(self._done.wait(), due)
            began = int(time.time())
            if self._done.is_set() or not await self.read():
                return
            self.cached_at = began

    async def read(self) -> bool:
        """Send the last request again, for no output. A failure only ends the reads."""
        effect = self._effect
        worker, request, connection = effect.worker, effect.input, effect.config.agent.connection
        call = call_for(effect, effect.conversation[: messages.last_reply(effect.conversation)], 0)
        most = Tokens(cache_write=request.cursor.context + FRAMING_TOKENS)
        try:
            client = await worker.clients.paid_by(connection, request.ticket.credential)
            reserved = await reserve(
                worker,
                request,
                self.key,
                connection,
                call.model,
                most,
                key_of(client),
            )
        except (Refused, NotYet, ApplicationError):
            return False
        if isinstance(reserved, Stop):
            return False
        coming = ModelReply()
        timeouts = Timeouts(worker.clock, _PATIENCE, 0)
        reply = await await_reply(anthropic.read_cache(client, call, coming), coming, client, timeouts)
        ending = reply.tokens if isinstance(reply, ModelReply) else reply
        bill = bill_for(worker.settings, connection, reserved[0], ending)
        await worker.store.facts.save(Facts(effect.facts.family, bill=bill))
        return isinstance(ending, Tokens) and ending.cache_read + ending.cache_write > 0
