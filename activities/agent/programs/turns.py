"""The turns of a running program.

A program is at rest when it asks the model about its tools' results. Its files and its session are stored then, as one
effect. Each reply is recorded too. So after a crash it resumes from the last such moment, sends the same request,
and gets the reply that was already paid for.
"""

import asyncio
import json

from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.programs import program_requests
from towpath.activities.agent.programs.session_folder import SessionFolder
from towpath.activities.agent.provider import messages
from towpath.activities.run.interruption import is_contained
from towpath.activities.runtime.ownership import await_ownership, await_ownership_if_late
from towpath.activities.workspace.checkout import Checkout
from towpath.activities.workspace.grants import secrets_of
from towpath.activities.workspace.kept import Kept
from towpath.activities.workspace.sandbox.output import redact
from towpath.contracts.base import Model, digest
from towpath.contracts.run.agent import AgentResult, Cursor
from towpath.store.facts import Effect, Facts
from towpath.store.spending import Start


class Recorded(Model):
    blob: str


class ProgramTurns:
    def __init__(self, effect: EffectBuilder, cursor: Cursor, checkout: Checkout) -> None:
        self.effect = effect
        """The effect that the turn under way will be."""
        self.cursor = cursor
        self.folder: SessionFolder | None = None
        self.latest: AgentResult | None = None
        self.has_reply = False
        """Whether the model has replied in this turn, so that tools may have run."""
        self._checkout = checkout
        self._told = len(effect.conversation)
        self._begun = ""
        self._used: set[str] = set()
        self._one_at_a_time = asyncio.Lock()

    async def before_call(self, body: program_requests.Json) -> bool:
        """Store a turn, if this request ends one. False means that the program must be told something first."""
        result = program_requests.latest_result(body)
        if not (self.folder and result and await self.folder.has_result(result)):
            return True
        async with self._one_at_a_time:
            return await self._store_turn() if self.has_reply else True

    async def keep(self, in_mid_turn: bool) -> Kept:
        """Take the files and the session into the effect, as one more turn."""
        config, checkout = self.effect.config, self._checkout
        kept = await checkout.keep(
            config.agent.permissions, self.effect.facts, protect=config.environment.protect
        )
        self.cursor = await self.effect.with_unadded(self.cursor, checkout)
        self.cursor = self.cursor.with_dropped(kept.dropped, kept.written).but(
            turn=self.cursor.turn + 1,
            workspace=checkout.workspace,
            place=self.effect.worker.place_of(checkout),
            session=await self.folder.save(self.effect.facts, self._told, in_mid_turn)
            if self.folder
            else None,
        )
        return kept

    async def _store_turn(self) -> bool:
        effect = self.effect
        store = effect.worker.store
        assert self._checkout.occupant
        async with self._checkout.occupant.session.standing_still():
            kept = await self.keep(in_mid_turn=True)
        must_hear = (kept.dropped or kept.left_out) and effect.config.agent.permissions.access == "write"
        if must_hear:
            effect.say(messages.user("\n".join(kept.notes)))
        self.latest = await effect.commit(self.cursor)
        stored = self.latest.cursor
        # Another worker may have stored this turn first, and then it is that one's session which goes on.
        is_overtaken = (stored.session, stored.workspace) != (self.cursor.session, self.cursor.workspace)
        self.effect, self.cursor, self.has_reply = effect.following(stored), stored, False
        if must_hear or is_overtaken:
            return False
        if effect.input.ticket.parent:
            return True
        journal = await store.journals.load(await store.journals.last_head(effect.input.ticket.run))
        return not journal.position.steers_after(stored)

    async def begin_turn(self) -> None:
        """Record that tools may run from now on, so that a later try knows that they were cut off."""
        effect = self.effect
        if self._begun != effect.key:
            self._begun = effect.key
            contained = is_contained(effect.worker, effect.config.agent.permissions.network)
            await (await_ownership_if_late() if contained else await_ownership())
            await effect.worker.store.spending.begin(
                Start(effect.key, effect.input.ticket.run, "", effect.worker.process_queue)
            )

    def key_of(self, what: str) -> str:
        """Name a reply or a tool's result, by the turn and by how often the same was asked for in it."""
        ticket, cursor = self.effect.input.ticket, self.cursor
        key = digest(ticket.run, ticket.attempt, cursor.turn, cursor.session, what)
        while key in self._used:
            key = digest(key)
        return key

    async def recorded(self, key: str) -> bytes | None:
        facts = self.effect.worker.store.facts
        found = await facts.effect(key, Recorded) if self.folder else None
        if found is None:
            return None
        self._used.add(key)
        return await facts.blob(found.blob)

    async def record(self, key: str, content: bytes, facts: Facts) -> None:
        self._used.add(key)
        store, ticket = self.effect.worker.store.facts, self.effect.input.ticket
        if not self.folder:
            return await store.save(facts)
        # It is its own predecessor, which keeps it off the attempt's trail of turns.
        row = Effect(key, ticket.run, ticket.attempt, 0, previous=key, turn=self.cursor.turn + 1)
        await store.commit(row, facts, Recorded(blob=facts.blob(content)))

    def masked(self, json_text: bytes) -> bytes:
        """Mask the passed variables, alike in what the model gets and in what is stored."""
        secrets = secrets_of(self.effect.worker.settings, self.effect.config.environment)
        if not secrets:
            return json_text
        escaped = {name: json.dumps(value, ensure_ascii=False)[1:-1] for name, value in secrets.items()}
        return redact(json_text.decode(errors="surrogateescape"), escaped).encode(errors="surrogateescape")
