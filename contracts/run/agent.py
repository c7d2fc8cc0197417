"""An agent attempt: its cursor, its limits, and why it stops."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, JsonValue, PlainSerializer

from towpath.contracts.base import Model, added_field, digest
from towpath.contracts.errors import Error
from towpath.contracts.files import Attachment
from towpath.contracts.money import Budget, Usage
from towpath.contracts.pipeline.definition import Playback, RunKindName
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.planner.rules import Planning
from towpath.contracts.roles import Agent
from towpath.contracts.run.instructions import InstructionFolder
from towpath.contracts.run.wait_ids import wait_id_kind
from towpath.contracts.run.workspace import Place, Source, Workspace
from towpath.contracts.text import preview

_DROPPED_FILES = 5
_LONGEST_ROUND = 4


class HelperPrompts(Model):
    """What an agent's helpers are told."""

    delegates: dict[str, str] = {}
    panel: list[str] = []
    """Those two are system prompts."""
    panel_prompt: str = ""
    background: str = ""
    """For a delegate, the run's task and what people have said."""


class AgentConfig(Model):
    """What an attempt's activities need to know. It is stored, and history holds its hash."""

    agent: Agent
    source: Source
    environment: Environment
    planning: Planning | None = None
    checks_follow: bool = added_field(False)
    """Whether a check or shell step may come later, so that its directory is worth preparing."""
    has_servers: bool = added_field(False)
    """Whether an earlier step left a server running for this one."""
    instruction_folders: dict[str, InstructionFolder] = added_field({})
    attachments: list[Attachment] = added_field([])
    """The images that people had given when the attempt began."""
    helpers: HelperPrompts = added_field(HelperPrompts())
    keeps_files: bool = added_field(False)
    """Whether its step stores what it leaves in the out folder."""
    playback: Playback | None = added_field(None)

    @property
    def run_kind(self) -> RunKindName:
        """The kind of run whose tools the agent has. A plan's steps have those of a pipeline."""
        return "planner" if self.planning else "pipeline"


class AttemptRef(Model):
    """Names an attempt to its activities."""

    run: str
    attempt: str
    brief: str
    """The hash of the attempt's `AgentConfig`."""
    credential: str | None = None
    parent: str = added_field("")
    """For a helper, the attempt that it works for."""


class Guards(Model):
    """The limits on one agent attempt."""

    max_turns: int
    max_repeats: int
    timeout: float
    deadline: float = 0
    """A limit in wall-clock seconds, kept by a durable timer. `timeout` counts only active time."""


class Stop(Model):
    """Why an attempt's workflow returned to the run."""

    kind: Literal[
        "done", "blocked", "question", "approval", "interrupted", "budget", "provider", "operator", "failed"
    ]
    text: str = ""
    options: list[str] = []
    code: str = ""
    output: str | None = None
    """The stored result of an attempt that is done."""
    needs: float | None = added_field(None)
    """At a tenant's cap, the dollars of room with which the agent can go on."""

    @classmethod
    def failed(cls, error: Error) -> "Stop":
        return cls(kind="failed", code=error.code, text=error.message)


@dataclass(frozen=True)
class PendingCall:
    """The tool call that an agent makes next."""

    tool: str
    subject: str = ""
    """The start of the call's command, pattern or path, for display."""

    def __str__(self) -> str:
        return f"{self.tool}: {self.subject}" if self.subject else self.tool

    @classmethod
    def parse(cls, stored: str) -> Self:
        tool, _, subject = stored.partition(": ")
        return cls(tool, subject)


def _read_pending(value: object) -> object:
    if isinstance(value, str):
        return PendingCall.parse(value) if value else None
    return value


# Journals and histories hold a pending call as one string, which is empty when there is none.
_StoredCall = Annotated[
    PendingCall | None,
    BeforeValidator(_read_pending),
    PlainSerializer(lambda call: str(call or ""), return_type=str),
]


class Cursor(Model):
    """Everything needed to go on with an attempt, here or in a fork."""

    head: str
    """The hash of the conversation's last message."""
    workspace: Workspace
    trail: str = ""
    """The key of the effect that led here. Effects link backwards, so any earlier turn can be found."""
    turn: int = 0
    pending: _StoredCall = None
    """The tool call that comes next, or None when the model is called next."""
    answer: str | None = None
    """A person's reply to the pending call: an answer, a reason to refuse, or the id of the closed wait."""
    long_answer: str | None = added_field(None)
    """In place of `answer`, the hash of one that is too long to carry through history."""
    call_allowed: bool | None = added_field(None)
    """Whether a person allowed the pending call, once one has decided."""
    place: Place = Place()
    steered: int = 0
    """The number of the last steering message in the conversation."""
    context: int = 0
    """Tokens in the conversation after the last model call."""
    seconds: float = 0
    """The active time that counts against the attempt's timeout."""
    elapsed: float = 0
    """The seconds of the deadline that earlier workflow histories have used."""
    memory: str | None = None
    """The hash of a planner's `Search`. Other agents have none."""
    echo: str = ""
    """Hashes of the last few tool calls, each with its result and the files, by which a repeat is recognised."""
    echoed: int = added_field(0)
    """How many calls in a row have had one of those hashes."""
    repeats: int = 0
    """How often that same call, or that same round of calls, has been made."""
    lapses: int = 0
    """Replies in a row that were cut short or empty."""
    paused: bool = False
    """The provider stopped with `pause_turn`, so its reply is sent back with no message after it."""
    repairs: int = 0
    """How often the agent was asked to correct an invalid structured result."""
    floor: int = 0
    """The turn at which the attempt was last resumed, from which `max_turns` counts."""
    pinned: str | None = added_field(None)
    """The hash of a text that must outlive compaction word for word: what people said since the prompt."""
    dropped: list[str] = added_field([])
    """The first few files whose changes were undone, and that have not been written since."""
    unadded: str | None = added_field(None)
    """The hash of an `Unadded`: the ignored files that the agent made, and that may be a part of its work."""
    asked_of_losses: bool = added_field(False)
    """Whether the agent has been asked to add or remove what would not be delivered."""
    output_limit: int = added_field(0)
    """The limit on a reply's tokens, once a cut reply or the provider has changed it."""
    cached_at: int = added_field(0)
    """When the provider last read the conversation, in seconds since 1970."""
    refused_at: int = added_field(0)
    """The last turn after which the provider refused the conversation, in words that gave no cause."""
    attached: list[Attachment] = added_field([])
    """The images that people have given since the attempt began."""
    session: str | None = added_field(None)
    """The hash of an agent program's `SavedSession`."""
    awaits_panel: bool = added_field(False)
    """Whether the role's panel has yet to give its results."""
    played: bool = added_field(False)
    """The conversation has replies from a recording, which no provider would take for its own."""

    @property
    def finished_turns(self) -> int:
        """The turns whose tool calls all have their results."""
        return self.turn - 1 if self.pending else self.turn

    @property
    def refusal(self) -> str | None:
        """What a person said in refusing the pending call, if one refused it."""
        if self.answer is None:
            return None
        allowed = self.call_allowed
        if allowed is None:
            # Release 0.1.0 stored no such flag. It marked an allowed call by the id of its wait.
            allowed = wait_id_kind(self.answer) is not None
        return None if allowed else self.answer

    def key(self, attempt: AttemptRef) -> str:
        """Give the key of the next effect. Stored effects are found by it, so its parts must never change."""
        commits = {repo: snapshot.commit for repo, snapshot in self.workspace.items()}
        return digest(attempt.run, attempt.attempt, self.head, commits, self.trail, self.answer)

    def with_limits_reset(self) -> "Cursor":
        return self.but(floor=self.turn, seconds=0, elapsed=0, repeats=0, lapses=0)

    def after_call(self, echo: str) -> Self:
        recent = self.echo.split()
        echoed = (self.echoed if self.repeats else 0) + 1 if echo in recent else 0
        recent = [*recent, echo][-_LONGEST_ROUND:]
        repeats = 1 + echoed // len(set(recent[-echoed - 1 :]))
        return self.but(echo=" ".join(recent), echoed=echoed, repeats=repeats)

    def with_dropped(self, paths: list[str], written: Iterable[str] = ()) -> Self:
        """Note the files whose changes were undone, and forget those that have been `written` again since."""
        mended = set(map(preview, written)) if self.dropped else set()
        earlier = [path for path in self.dropped if path not in mended]
        dropped = list(dict.fromkeys([*earlier, *map(preview, paths)]))
        if len(dropped) > _DROPPED_FILES:
            # No write can mend this entry, so the files that it stands for are never forgotten.
            dropped = list(dict.fromkeys([*dropped[: _DROPPED_FILES - 1], "other files"]))
        return self.but(dropped=dropped)


class AgentResult(Model):
    """Where one effect left an attempt."""

    cursor: Cursor
    stop: Stop | None = None
    usage: Usage | None = None
    said: list[str] = []
    """Previews of the last few messages, for whoever reads the history in Temporal."""
    helpers: list["AgentInput"] = added_field([])
    """The child attempts that must end before this call can be made again, and be answered."""


class Steer(Model):
    number: int
    text: str
    head: str | None = added_field(None)
    """If the text is left out to keep history small, a journal entry at which the position has it."""


class Carried(Model):
    """Journal entries that an activity stores before its own work, which saves them an activity of their own."""

    run: str
    head: str
    entries: list[dict[str, JsonValue]]


class Redirectable(Model):
    """The input of an activity that can ask to be sent to the worker which has its effect under way."""

    passed_over: str = added_field("")
    """That worker's queue, once it has failed to answer."""
    carried: Carried | None = added_field(None)


class HelperResult(Model):
    stop: Stop
    memory: str | None = None


class AgentInput(Redirectable):
    """The input of a model call or a tool call."""

    ticket: AttemptRef
    """Which attempt this is."""
    cursor: Cursor
    budget: Budget = Budget()
    budget_at: datetime | None = added_field(None)
    """When the run had that budget. Caps that a person has set since then replace it."""
    steers: list[Steer] = []
    guards: Guards
    history_events: int = added_field(0)
    """The length of history at which the attempt's workflow returns, to be started again."""
    helped: list[HelperResult] = added_field([])
    """How the helpers ended that the last try of this call asked for."""
    reports_slow_tools: bool = added_field(False)
    """The run hears of a command from its activity, once that has taken a moment, and not before each."""
    report_due: bool = added_field(False)
    """This call's activity tells the run where the attempt is, while it does its work."""


class ProgressReport(Model):
    """What a running attempt signals to its run."""

    child: str
    attempt: str
    cursor: Cursor
    usage: Usage
    doing: str = ""
    """What the agent is doing inside a long activity, which the cursor does not show."""
    next_try: datetime | None = None
    """When the provider will be tried again, if it is failing."""


def limit_reached(guards: Guards, cursor: Cursor) -> Stop | None:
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
