"""What a model call and a tool call share: look for the stored effect, else make it and store it."""

from dataclasses import dataclass
from typing import Self

from towpath.activities.runtime.context import Host
from towpath.activities.runtime.timeouts import Watch
from towpath.contracts.run.agent import Brief, Cursor, Move, Stop, Turn
from towpath.contracts.text import preview
from towpath.store.facts import Effect, Facts, Message
from towpath.store.reader import said_in


@dataclass
class Mover:
    host: Host
    turn: Turn
    brief: Brief
    facts: Facts
    conversation: list[Message]
    head: str
    began: float

    @classmethod
    async def at(cls, host: Host, turn: Turn) -> Self | Move:
        if stored := await host.store.facts.effect(turn.cursor.key(turn.ticket), Move):
            return stored
        brief = await host.store.facts.value(turn.ticket.brief, Brief)
        conversation = await host.store.facts.conversation(brief.source.family, turn.cursor.head)
        return cls(
            host,
            turn,
            brief,
            Facts(brief.source.family),
            list(conversation),
            turn.cursor.head,
            host.clock.now(),
        )

    @property
    def key(self) -> str:
        return self.turn.cursor.key(self.turn.ticket)

    def watch(self, timeout: float = 0) -> Watch:
        """Timers for one call, within what is left of the attempt's own time."""
        agent = self.brief.agent
        left = max(agent.timeout - self.turn.cursor.seconds, 0.001) if agent.timeout else 0
        return Watch(self.host.clock, min(filter(None, (timeout, left)), default=0), agent.idle_timeout)

    def say(self, message: Message) -> None:
        self.head = self.facts.message(self.head, message)
        self.conversation.append(message)

    def start_over(self, root: Message) -> None:
        self.head, self.conversation = self.facts.message(None, root), [root]

    def hand_back(self, stop: Stop) -> Move:
        """Stop with nothing done, and so nothing to store."""
        return Move(cursor=self.turn.cursor, stop=stop)

    async def commit(self, cursor: Cursor, stop: Stop | None = None) -> Move:
        ticket, seconds = self.turn.ticket, self.host.clock.now() - self.began
        cursor = cursor.but(
            head=self.head, trail=self.key, answer=None, seconds=round(cursor.seconds + seconds, 3)
        )
        effect = Effect(self.key, ticket.run, ticket.attempt, seconds, self.turn.cursor.trail, cursor.turn)
        move, mark = await self.host.store.facts.commit_marked(
            effect, self.facts, Move(cursor=cursor, stop=stop)
        )
        said = (
            []
            if not self.facts.messages or "content" not in self.conversation[-1]
            else said_in(self.conversation[-1])
        )
        return move.but(
            mark=mark, said=[preview(f"turn {cursor.turn} {kind}: {text[:200]}", 120) for kind, text in said]
        )
