"""What a model call and a tool call share: look for the stored effect, else make it and store it."""

from dataclasses import dataclass, replace
from typing import Self

from towpath import catalog
from towpath.activities.agent.pinned import pin, pinned_text
from towpath.activities.agent.provider import messages, models
from towpath.activities.context import WorkerContext
from towpath.activities.run.context import RunContext
from towpath.activities.run.servers import revive_servers
from towpath.activities.runtime.settings import ModelFacts
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace import unadded
from towpath.activities.workspace.checkout import Checkout
from towpath.activities.workspace.directories import Directories
from towpath.contracts.run.agent import AgentConfig, AgentInput, AgentResult, Cursor, Steer, Stop
from towpath.contracts.run.attempt_ids import scope_of
from towpath.contracts.text import preview
from towpath.store.facts import Effect, Facts, Message
from towpath.store.reader import said_in


@dataclass
class EffectBuilder:
    """Collects the messages and snapshots of one model call or tool call, and commits them together."""

    worker: WorkerContext
    input: AgentInput
    config: AgentConfig
    facts: Facts
    conversation: list[Message]
    head: str
    began: float

    @classmethod
    async def load(cls, worker: WorkerContext, request: AgentInput) -> Self | AgentResult:
        if request.cursor.long_answer:
            answer = (await worker.store.facts.blob(request.cursor.long_answer)).decode()
            request = request.but(cursor=request.cursor.but(answer=answer, long_answer=None))
        stored = await worker.store.facts.effect(request.cursor.key(request.ticket), AgentResult)
        if stored:
            return stored
        if request.helped:
            run, attempt = request.ticket.run, request.ticket.attempt
            await worker.directories.occupants.end(
                lambda one: (one.run, scope_of(one.attempt)) == (run, attempt)
            )
        config = await worker.store.facts.value(request.ticket.brief, AgentConfig)
        conversation = await worker.store.facts.conversation(config.source.family, request.cursor.head)
        return cls(
            worker,
            request,
            config,
            Facts(config.source.family),
            list(conversation),
            request.cursor.head,
            worker.clock.now(),
        )

    @property
    def key(self) -> str:
        return self.input.cursor.key(self.input.ticket)

    @property
    def window(self) -> int:
        return models.window_of(
            self.worker.settings, self.config.agent.connection, self.conversation[0]["model"]
        )

    @property
    def model_facts(self) -> ModelFacts:
        return models.facts_of(
            self.worker.settings, self.config.agent.connection, self.conversation[0]["model"]
        )

    def timeouts(self, timeout: float = 0) -> Timeouts:
        """Timers for one call, within what is left of the attempt's own time."""
        agent = self.config.agent
        left = max(agent.timeout - self.input.cursor.seconds, 0.001) if agent.timeout else 0
        return Timeouts(self.worker.clock, min(filter(None, (timeout, left)), default=0), agent.idle_timeout)

    def say(self, message: Message) -> None:
        self.head = self.facts.message(self.head, message)
        self.conversation.append(message)

    async def add_steering(self, cursor: Cursor) -> Cursor:
        """Add the messages that people have sent since the last turn."""
        for steer in self.input.steers:
            text = catalog.note("steer", text=await self._text_of(steer))
            self.say(messages.user(text))
            cursor = await pin(self.worker.store, self.facts, cursor.but(steered=steer.number), text)
        return cursor

    async def _text_of(self, steer: Steer) -> str:
        if steer.head is None:
            return steer.text
        position = (await self.worker.store.journals.load(steer.head)).position
        return next(one.text for one in position.steers if one.number == steer.number)

    async def pinned_text(self, cursor: Cursor) -> str:
        return await pinned_text(self.worker.store, self.facts, cursor)

    @property
    def directories(self) -> Directories:
        attempt = self.input.ticket
        return Directories(
            self.worker.machine,
            attempt.run,
            attempt.attempt,
            self.config.source,
            self.config.environment,
            attempt.parent,
        )

    async def ensure_servers(self) -> list[str]:
        """Have the run's local deployment up on this worker. Gives a note if it had to be started again."""
        ticket = self.input.ticket
        if not self.config.has_servers or self.worker.directories.occupants.servers(
            ticket.run, ticket.attempt
        ):
            return []
        return await revive_servers(await RunContext.latest(self.worker, ticket.run), ticket.attempt)

    def following(self, cursor: Cursor) -> Self:
        """Begin the effect that comes after this one, which has been committed with that cursor."""
        request = self.input.but(cursor=cursor, steers=[])
        return replace(self, input=request, facts=Facts(self.facts.family), began=self.worker.clock.now())

    def start_over(self, root: Message) -> None:
        self.head = self.facts.message(None, root)
        self.conversation = [root]

    async def with_unadded(self, cursor: Cursor, checkout: Checkout) -> Cursor:
        """Store the ignored files that a writer has made, which its snapshot lacks."""
        if self.config.agent.permissions.access != "write":
            return cursor
        return cursor.but(
            unadded=await unadded.stored(checkout, self.worker.store, self.facts, cursor.unadded)
        )

    def hand_back(self, stop: Stop) -> AgentResult:
        """Stop with nothing done, and so nothing to store."""
        return AgentResult(cursor=self.input.cursor, stop=stop)

    async def commit(self, cursor: Cursor, stop: Stop | None = None) -> AgentResult:
        """Store the effect. If another try stored it first, that try's result comes back instead."""
        attempt = self.input.ticket
        seconds = self.worker.clock.now() - self.began
        cursor = cursor.but(
            head=self.head,
            trail=self.key,
            answer=None,
            call_allowed=None,
            seconds=round(cursor.seconds + seconds, 3),
        )
        row = Effect(self.key, attempt.run, attempt.attempt, seconds, self.input.cursor.trail, cursor.turn)
        result = await self.worker.store.facts.commit(row, self.facts, AgentResult(cursor=cursor, stop=stop))
        if not self.facts.messages:
            return result
        lines = [f"turn {cursor.turn} {kind}: {text[:200]}" for kind, text in said_in(self.conversation[-1])]
        return result.but(said=[preview(line, 120) for line in lines])
