"""Reading what is too large or too old for a memo."""

from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from towpath.contracts.base import Input, Model, added_field, digest
from towpath.contracts.events import Event
from towpath.contracts.files import StoredFile
from towpath.contracts.plans import PlanRunRequest, StoredPlan
from towpath.contracts.requests import Repo, RunId, StartRequest
from towpath.contracts.run.chain_position import ChainPosition
from towpath.contracts.run.workspace import Member
from towpath.contracts.state import State
from towpath.contracts.tenants import UsageQuery


class LogLine(Model):
    cursor: int
    at: datetime
    attempt: str = ""
    turn: int | None = None
    kind: Literal["event", "user", "model", "call", "result", "command"]
    text: str


class Health(Model):
    """One thing that `doctor` looked at."""

    name: str
    ok: bool
    detail: str


class Output(Model):
    """What an attempt gave."""

    attempt: str
    outcome: str
    output: JsonValue
    files: list[StoredFile]


class RunSource(Model):
    """What a run was made from, and its files at the moment that was asked for."""

    members: list[Member]
    branch: str
    snapshot: str
    request: StartRequest | PlanRunRequest | None


class ReadRequest(Input):
    what: Literal[
        "record",
        "logs",
        "diff",
        "health",
        "plan",
        "output",
        "events",
        "report",
        "state",
        "source",
        "blame",
        "export",
        "atif",
        "outline",
        "attempt",
        "file",
        "tenant",
        "usage",
    ]
    run: RunId = "none"
    after: int = Field(default=0, ge=0, lt=2**62)
    """A log line's cursor, or an offset in the diff."""
    snapshot: str = Field(default="", pattern="^[0-9a-f]*$")
    repo: Repo | None = None
    at: str = Field(default="", max_length=2000)
    """An attempt; for `blame` a path, for `file` a SHA-256, and for `tenant` a name."""
    state: State | None = None
    """For a report: the run as the client sees it."""
    plan: str = Field(default="", max_length=200)
    turn: int | None = added_field(None, ge=0)
    other: RunId | None = added_field(None)
    """For a diff between two runs, the second. Its snapshot is `other_snapshot`."""
    other_snapshot: str = added_field("", pattern="^[0-9a-f]*$")
    head: str | None = added_field(None, pattern="^[0-9a-f]{32}$")
    """The journal's head as history has it. After a reset, the newest entry in the database may be an undone one."""
    tail: int | None = added_field(None, ge=1, le=100_000)
    """For the log, begin no earlier than so many entries from its end."""
    usage: UsageQuery | None = added_field(None)
    with_deliveries: bool = added_field(False)
    """Give `delivery` events too, which a client of release 0.1.0 could not read."""

    @property
    def patch_name(self) -> str:
        """The name under which the diff that is asked for is stored."""
        return digest(self.snapshot, self.other, self.other_snapshot) if self.other else self.snapshot


class Page(Model):
    lines: list[LogLine] = []
    data: str = ""
    """Part of a diff or an output, in base64: a diff need not be UTF-8."""
    next: int | None = None
    """Where the next page starts, if there may be one."""
    state: State | None = None
    requests: dict[str, str] = {}
    events: list[Event] = []
    chain: ChainPosition | None = None
    report: str = ""
    """The id of a saved report. It is passed as `snapshot` to read the report's pages."""
    health: list[Health] = []
    plan: StoredPlan | None = None
