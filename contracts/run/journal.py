"""The entries of a run's journal. Each states a fact, so folding them takes no decision."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, JsonValue, TypeAdapter

from towpath.contracts.base import Model
from towpath.contracts.choices import Pick
from towpath.contracts.errors import Error
from towpath.contracts.files import StoredFile
from towpath.contracts.money import Budget
from towpath.contracts.requests import Action, DeliveryMode, Marks
from towpath.contracts.roles import Skill
from towpath.contracts.run.agent import Cursor, Guards, Stop
from towpath.contracts.run.wait_ids import wait_id_kind
from towpath.contracts.run.workspace import Workspace
from towpath.contracts.state import Delivery, Evidence, Kind, Lineage, StepStatus, Wait


class Detail(Model):
    """The part of a result that is too large for history."""

    output: JsonValue = None
    feedback: str = ""
    variables: dict[str, JsonValue] = {}
    files: list[StoredFile] = []
    tells: str = ""


class Result(Model):
    """What an attempt came to."""

    outcome: str
    workspace: Workspace
    summary: str = ""
    detail: str | None = None
    error: Error | None = None
    evidence: Evidence | None = None
    fingerprint: str = ""
    """Of a failure, equal whenever the same failure recurs."""
    binding: bool = False
    """A failed check, a blocker or a person's word: an unattended run never proceeds past it."""
    waived: bool = False
    """The run proceeded past it at a loop's cap."""
    published: Delivery | None = None


class Goto(Model):
    kind: Literal["goto"] = "goto"
    step: str
    cause: Literal["onward", "round", "retry"] = "onward"


class Leave(Model):
    """The scope ends: at the top level, the run."""

    kind: Literal["leave"] = "leave"
    outcome: str = "ok"
    error: Error | None = None


Route = Annotated[Goto | Leave, Field(discriminator="kind")]


class RunInfo(Model):
    """What a run is about."""

    definition: str
    pipeline: str
    task: str
    repo: str
    base: str
    family: str
    review: str | None = None
    kind: Kind = "pipeline"
    plan: str | None = None
    mode: DeliveryMode = "manual"
    skills: list[Skill] = []
    credential: str | None = None
    marks: Marks = Marks()


class RequestRef(Model):
    """The request behind an entry, so that a repeat of it is known."""

    id: str
    fingerprint: str


class Admitted(Model):
    kind: Literal["admitted"] = "admitted"
    trace: str | None = None
    run: str
    origin: RunInfo
    step: str
    workspace: Workspace
    budget: Budget
    at: datetime
    last: str | None = None
    """A step that every success must go through."""


class Noticed(Model):
    kind: Literal["noticed"] = "noticed"
    text: str


class Begun(Model):
    kind: Literal["begun"] = "begun"
    attempt: str


class AgentReady(Model):
    """An agent is ready to go, or to go on after a wait."""

    kind: Literal["prepared"] = "prepared"
    attempt: str
    brief: str
    guards: Guards
    cursor: Cursor
    scratch: bool = False
    """Its files never become the scope's."""


class AgentReturned(Model):
    """An agent handed back. With no `stop`, it only needs a new history."""

    kind: Literal["paused"] = "paused"
    attempt: str
    cursor: Cursor
    stop: Stop | None = None


class Branched(Model):
    """A component or map opened scopes, each of which starts at `step`."""

    kind: Literal["branched"] = "branched"
    attempt: str
    scopes: list[str]
    step: str
    concurrency: int = 1
    detail: str | None = None
    """Its output lists the variables of each scope."""
    staged: bool = False
    """Its scopes are released a few at a time, as others end."""


class BranchesReleased(Model):
    """A staged attempt merged the scopes that had ended, and says which go on now."""

    kind: Literal["released"] = "released"
    attempt: str
    workspace: Workspace
    joined: dict[str, bool]
    """Whether each merged."""
    opened: dict[str, str]
    """New scopes, each with its first step."""
    going: list[str]
    statuses: dict[str, StepStatus]
    """Those that changed."""


class Hold(Model):
    """Something outside the workspace that a step acquired."""

    attempt: str
    release: str | None
    """The step that gives it back, unless it is retained."""
    live: bool = True
    """It may exist now."""
    wanted: bool = False
    """The steps to come count on it."""


class Acquiring(Model):
    """Noted before the step does anything, since even half of it must be given back."""

    kind: Literal["acquiring"] = "acquiring"
    attempt: str
    name: str
    release: str | None


class Detoured(Model):
    """The scope runs one step out of turn, to release a hold or to have it again, and then is as it was."""

    kind: Literal["detoured"] = "detoured"
    scope: str
    name: str
    releasing: bool


class WaitOpened(Model):
    kind: Literal["raised"] = "raised"
    attempt: str
    wait: Wait
    held: Result | None = None
    """The result whose route a loop's cap holds back."""


class Decided(Model):
    kind: Literal["decided"] = "decided"
    attempt: str
    wait: str
    action: Action | Literal["expire"]
    by: str | None = None
    text: str = ""
    picks: list[Pick] = []
    asked: RequestRef | None = None

    @property
    def ends_timer(self) -> bool:
        return wait_id_kind(self.wait) == "timer"


class Finished(Model):
    kind: Literal["finished"] = "finished"
    attempt: str
    result: Result
    route: Route
    detour: bool = False

    @property
    def cause(self) -> Literal["onward", "round", "retry"]:
        """Why the run went where it did: on to what follows, back for another round, or into a retry."""
        return self.route.cause if isinstance(self.route, Goto) else "onward"


class Steered(Model):
    kind: Literal["steered"] = "steered"
    text: str
    by: str | None = None
    asked: RequestRef | None = None


class Forked(Model):
    kind: Literal["forked"] = "forked"
    trace: str | None = None
    run: str
    parent: Lineage
    definition: str
    budget: Budget
    at: datetime
    pause: Wait | None = None
    voided: list[str] = []
    """Attempts whose evidence depended on something that the fork changed."""
    revisit: str | None = None
    """The top-level step that must gather that evidence again before the run can succeed."""
    at_once: bool = False
    credential: str | None = None
    marks: Marks = Marks()


class Rewind(Model):
    attempt: str
    workspace: Workspace
    holds: dict[str, Hold] = {}


class Resumed(Model):
    kind: Literal["resumed"] = "resumed"
    trace: str | None = None
    asked: RequestRef
    budget: Budget
    rewind: Rewind | None = None


class Ended(Model):
    kind: Literal["ended"] = "ended"
    status: Literal["succeeded", "failed", "cancelled"]
    summary: str = ""
    error: Error | None = None
    deliveries: list[Delivery] = []
    plan: str | None = None


AttemptEntry = (
    Begun
    | AgentReady
    | AgentReturned
    | Branched
    | BranchesReleased
    | Acquiring
    | WaitOpened
    | Decided
    | Finished
)
Entry = Annotated[
    Admitted | Noticed | AttemptEntry | Detoured | Steered | Forked | Resumed | Ended,
    Field(discriminator="kind"),
]
ENTRY: TypeAdapter[Entry] = TypeAdapter(Entry)
