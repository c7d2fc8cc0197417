"""An agent attempt: its cursor, why it stops, and its guards."""

from datetime import datetime
from typing import Literal

from towpath.contracts.base import Model, digest
from towpath.contracts.errors import Error
from towpath.contracts.money import Budget, Usage
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.planner.rules import Planning
from towpath.contracts.roles import Agent
from towpath.contracts.run.workspace import Place, Source, Workspace


class AgentConfig(Model):
    """What an attempt's activities need to know. It is stored, and history holds its hash."""

    agent: Agent
    source: Source
    environment: Environment
    planning: Planning | None = None


class AttemptRef(Model):
    """Names an attempt to its activities."""

    run: str
    attempt: str
    brief: str
    credential: str | None = None


class Guards(Model):
    max_turns: int
    max_repeats: int
    timeout: float
    deadline: float = 0
    """Like `timeout`, but by the clock on the wall: a durable timer."""


class Stop(Model):
    """Why an attempt handed back to its parent."""

    kind: Literal["done", "blocked", "question", "approval", "interrupted", "budget", "provider", "failed"]
    text: str = ""
    options: list[str] = []
    code: str = ""
    output: str | None = None
    """The stored result of an attempt that is done."""

    @classmethod
    def failed(cls, error: Error) -> "Stop":
        return cls(kind="failed", code=error.code, text=error.message)


class Cursor(Model):
    """Everything needed to go on with an attempt, here or in a fork."""

    head: str
    workspace: Workspace
    trail: str = ""
    """The effect that led here. Effects link backwards, so any earlier turn can be found."""
    turn: int = 0
    pending: str = ""
    """The tool call that comes next, in a few words; empty when the model does."""
    answer: str | None = None
    """A person's reply to the pending call."""
    place: Place = Place()
    steered: int = 0
    context: int = 0
    """Tokens in the conversation after the last model call."""
    seconds: float = 0
    elapsed: float = 0
    """What earlier histories have used of the deadline."""
    memory: str | None = None
    """The blob in which a planner's tools keep their record."""
    echo: str = ""
    repeats: int = 0
    lapses: int = 0
    """Replies in a row that were cut short or empty."""
    paused: bool = False
    """The provider paused its reply, which goes back as it is."""
    repairs: int = 0
    floor: int = 0
    """The turn at which the attempt was last resumed, from which `max_turns` counts."""

    @property
    def tool(self) -> str:
        return self.pending.partition(":")[0]

    def key(self, ticket: AttemptRef) -> str:
        commits = {repo: snapshot.commit for repo, snapshot in self.workspace.items()}
        return digest(ticket.run, ticket.attempt, self.head, commits, self.trail, self.answer)

    def afresh(self) -> "Cursor":
        """With every guard reset."""
        return self.but(floor=self.turn, seconds=0, elapsed=0, repeats=0, lapses=0)


class AgentResult(Model):
    """Where one effect left an attempt."""

    cursor: Cursor
    stop: Stop | None = None
    usage: Usage | None = None
    said: list[str] = []
    """The last of what happened, for whoever reads the history."""
    mark: int = 0
    """Of the run's journal when the effect was stored; 0 if it was there already."""


class Steer(Model):
    number: int
    text: str


class AgentInput(Model):
    """The input of a model call or a tool call."""

    ticket: AttemptRef
    cursor: Cursor
    budget: Budget = Budget()
    steers: list[Steer] = []
    guards: Guards
    mark: int = 0
    """That of the move before."""


class ProgressReport(Model):
    """A running attempt's word to its parent."""

    child: str
    attempt: str
    cursor: Cursor
    usage: Usage
    doing: str = ""
    """From inside an activity, where the cursor cannot tell."""
    next_try: datetime | None = None
    """It is held up by the provider until then."""


def guard(guards: Guards, cursor: Cursor) -> Stop | None:
    """The limit that forbids the next call, if any does."""
    if guards.max_repeats and cursor.repeats >= guards.max_repeats:
        text = f"the agent made the same call {cursor.repeats} times in a row, and nothing changed"
        return Stop(kind="failed", code="repeated_call", text=text)
    if guards.timeout and cursor.seconds >= guards.timeout:
        return Stop(
            kind="failed", code="timeout", text=f"the attempt passed its {guards.timeout:g} s timeout"
        )
    if not cursor.pending and cursor.turn - cursor.floor >= guards.max_turns:
        text = f"the agent used all of its {guards.max_turns} turns; resume gives it as many again"
        return Stop(kind="failed", code="max_turns", text=text)
    return None
