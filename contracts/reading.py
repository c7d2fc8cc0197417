"""Reading what is too large or too old for a memo."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal

from pydantic import ConfigDict, Field, JsonValue

from towpath.contracts.base import Model, digest
from towpath.contracts.events import Event
from towpath.contracts.files import StoredFile
from towpath.contracts.plans import PlanRunRequest, StoredPlan
from towpath.contracts.requests import Repo, RunId, StartRequest, TenantName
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
    follow_ups: list[str] = []
    """What people asked for after that request, oldest first."""


_Snapshot = Annotated[str, Field(pattern="^[0-9a-f]*$")]
_Attempt = Annotated[str, Field(max_length=2000)]


class Query(Model):
    is_slow: ClassVar[bool] = False
    """Whether a worker may need minutes to answer."""

    run: RunId = "none"
    after: int = Field(default=0, ge=0, lt=2**62)
    """Where the page starts: the cursor of a log line or an event, or else an offset in bytes."""


class AtHead(Query):
    head: str | None = Field(default=None, pattern="^[0-9a-f]{32}$")
    """The journal's head as history has it. After a reset, the newest entry in the database may be an undone one."""


class RecordQuery(Query):
    """Asks for what the database knows of a run whose history is gone."""

    what: Literal["record"] = "record"


class LogQuery(Query):
    what: Literal["logs"] = "logs"
    tail: int | None = Field(default=None, ge=1, le=100_000)
    """Begin no earlier than so many entries from the log's end."""


class EventQuery(Query):
    what: Literal["events"] = "events"


class DiffQuery(Query):
    """Asks for a snapshot's diff against the base, or against a snapshot of the run `other`."""

    what: Literal["diff"] = "diff"
    snapshot: _Snapshot
    other: RunId | None = None
    other_snapshot: _Snapshot = ""

    @property
    def patch_name(self) -> str:
        """The name under which the diff is stored."""
        return digest(self.snapshot, self.other, self.other_snapshot) if self.other else self.snapshot


class HealthQuery(Query):
    what: Literal["health"] = "health"
    repo: Repo | None = None


class PlanQuery(Query):
    what: Literal["plan"] = "plan"
    plan: str = Field(max_length=200)


class TenantQuery(Query):
    what: Literal["tenant"] = "tenant"
    tenant: TenantName


class TotalsQuery(Query):
    what: Literal["usage"] = "usage"
    usage: UsageQuery


class StateQuery(AtHead):
    what: Literal["state"] = "state"


class OutputQuery(AtHead):
    what: Literal["output"] = "output"
    at: _Attempt = ""


class SourceQuery(AtHead):
    what: Literal["source"] = "source"
    at: _Attempt = ""
    turn: int | None = Field(default=None, ge=0)


class DocumentQuery(Query):
    """Asks for a page of a document. A worker answers each of the queries below by saving one."""

    what: Literal["document"] = "document"
    document: str = Field(pattern="^[0-9a-f]{32}$")


class ReportQuery(AtHead):
    is_slow = True
    what: Literal["report"] = "report"
    state: State
    """The run as the client sees it."""


class OutlineQuery(AtHead):
    what: Literal["outline"] = "outline"
    state: State | None = None
    """A chain as the client sees it."""


class AttemptQuery(AtHead):
    what: Literal["attempt"] = "attempt"
    attempt: _Attempt
    first_turn: int = Field(default=0, ge=0, lt=2**62)


class BlameQuery(AtHead):
    is_slow = True
    what: Literal["blame"] = "blame"
    path: str = Field(max_length=2000)


class ExportQuery(AtHead):
    is_slow = True
    what: Literal["export", "atif"] = "export"


class FileQuery(AtHead):
    what: Literal["file"] = "file"
    sha256: str = Field(max_length=2000)


AnyQuery = (
    RecordQuery | LogQuery | EventQuery | DiffQuery | HealthQuery | PlanQuery | TenantQuery | TotalsQuery
    | StateQuery | OutputQuery | SourceQuery | DocumentQuery | ReportQuery | OutlineQuery | AttemptQuery
    | BlameQuery | ExportQuery | FileQuery
)  # fmt: skip


class ReadRequest(Model):
    """A query on its way through the read workflow, which must replay whatever an earlier release asked."""

    model_config = ConfigDict(extra="allow")

    what: str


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
    document: str = ""
    """The id of a saved document, for a `DocumentQuery`."""
    health: list[Health] = []
    plan: StoredPlan | None = None
