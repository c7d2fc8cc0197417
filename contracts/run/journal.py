"""The entries of a run's journal. Each states a fact, so folding them takes no decision."""

from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import ConfigDict, Field, JsonValue, TypeAdapter

from towpath.contracts.base import Model, added_field, digest_bytes
from towpath.contracts.choices import Pick
from towpath.contracts.errors import Error
from towpath.contracts.files import Attachment, StoredFile
from towpath.contracts.money import Budget
from towpath.contracts.requests import Action, DeliveryMode, Marks
from towpath.contracts.roles import Skill
from towpath.contracts.run.agent import Cursor, Guards, Stop
from towpath.contracts.run.commands import CheckSet
from towpath.contracts.run.statements import Statement
from towpath.contracts.run.wait_ids import wait_id_kind
from towpath.contracts.run.workspace import Workspace
from towpath.contracts.state import Delivery, Divergence, Evidence, Kind, Lineage, StepStatus, Wait


class Detail(Model):
    """The part of a result that is too large for history."""

    output: JsonValue = None
    feedback: str = ""
    variables: dict[str, JsonValue] = {}
    files: list[StoredFile] = []
    tells: str = ""
    """Text that every later agent is given while this output is provided."""
    checks: CheckSet | None = added_field(None)
    """The commands that passed, if a verify step gave this."""
    build: CheckSet | None = added_field(None)
    """The command of a shell step that made ignored files, which a merge's checks may need too."""
    only_builds: bool = added_field(False)
    """Whether that command is safe to repeat in a clone: it changed no other file, and it cannot act outside."""
    server: CheckSet | None = added_field(None)
    """The command of a shell step that left a server running, with which that is started again after a crash."""
    awaits_server: bool = added_field(False)
    """Whether that command left nothing running itself, and only waited for an earlier step's server."""
    tests: list[str] = added_field([])
    """The files that an agent added, and the tests and check settings that it changed."""
    dropped: list[str] = added_field([])
    """Files whose changes were undone, and private files that a shell step made."""
    formatted: list[str] = added_field([])
    """The files that the project's formatters changed once the agent had ended."""
    left: list[str] = added_field([])
    """Files that will not be delivered, and are no loss: a person left them, or a clone makes them too."""
    report: str | None = added_field(None)
    """The hash of a verify step's `Report`."""
    lost: list[str] = added_field([])
    """The lost tests of which a verify step told the agent or, if it passed, which a person accepted."""
    on_clone: bool = added_field(False)
    """Whether `checks` ran on a real clone. Releases before 0.3.0 used a directory that could hold leftovers."""


class Result(Model):
    """What an attempt came to."""

    outcome: str
    workspace: Workspace
    summary: str = ""
    detail: str | None = None
    """The hash of the result's `Detail`."""
    error: Error | None = None
    evidence: Evidence | None = None
    fingerprint: str = ""
    """A hash of the failure, which is equal whenever the same failure recurs."""
    binding: bool = False
    """The result comes from a check, a blocker or a person, so an unattended run may not proceed past it."""
    waived: bool = False
    """The run proceeded past this result at a loop's cap."""
    published: Delivery | None = None
    kept: str | None = added_field(None)
    """The rival branch whose files the step has taken."""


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
    """The hash of the run's `Definition`."""
    pipeline: str
    task: str
    repo: str
    base: str
    family: str
    review: str | None = None
    """The path of the step whose verdict is the run's review."""
    kind: Kind = "pipeline"
    plan: str | None = None
    mode: DeliveryMode = "manual"
    skills: list[Skill] = []
    credential: str | None = None
    marks: Marks = Marks()
    task_queue: str | None = added_field(None)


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
    parent: Lineage | None = added_field(None)


class Noticed(Model):
    """Something that people should know. It does not change where the run goes."""

    kind: Literal["noticed"] = "noticed"
    text: str
    divergence: Divergence | None = added_field(None)


class Begun(Model):
    kind: Literal["begun"] = "begun"
    attempt: str


class AgentReady(Model):
    """An agent is ready to go, or to go on after a wait."""

    kind: Literal["prepared"] = "prepared"
    attempt: str
    brief: str
    """The hash of the attempt's `AgentConfig`."""
    guards: Guards
    cursor: Cursor
    scratch: bool = False
    """The agent's changes to the files are dropped when it ends."""


class AgentReturned(Model):
    """An agent's workflow returned. With no `stop`, the agent only needs a new workflow history."""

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
    """The hash of a `Detail` whose output lists the variables of each scope."""
    staged: bool = False
    """The scopes are opened a few at a time as others end, which is how a plan's steps run."""


class BranchesReleased(Model):
    """A staged attempt merged the scopes that had ended, and says which go on now."""

    kind: Literal["released"] = "released"
    attempt: str
    workspace: Workspace
    joined: dict[str, bool]
    """For each scope that had ended, whether its files merged."""
    opened: dict[str, str]
    """New scopes, each with its first step."""
    going: list[str]
    """The scopes that run from now on."""
    statuses: dict[str, StepStatus]
    """The plan steps whose status changed."""


class Hold(Model):
    """Something outside the workspace that a step acquired."""

    attempt: str
    release: str | None
    """The id of the step that releases the resource, or None if it is retained."""
    live: bool = True
    """The resource may exist now."""
    wanted: bool = False
    """Later steps need the resource, so a resumed run acquires it again."""


class Acquiring(Model):
    """A step is about to acquire a resource. This is recorded first, since half a deployment needs releasing too."""

    kind: Literal["acquiring"] = "acquiring"
    attempt: str
    name: str
    release: str | None


class Detoured(Model):
    """The scope runs one step out of turn, to release a resource or acquire it again, and then goes back."""

    kind: Literal["detoured"] = "detoured"
    scope: str
    name: str
    releasing: bool


class WaitOpened(Model):
    """An attempt waits for a person, or for a timer. With no `attempt`, the whole run waits at the gate."""

    kind: Literal["raised"] = "raised"
    attempt: str
    wait: Wait
    held: Result | None = None
    """The result whose route a loop's cap holds back."""
    whole: str | None = added_field(None)
    """If the wait is abridged, the hash of the whole entry. It is that entry which goes into the journal."""


class Decided(Model):
    """A person acted on a wait, or the wait expired."""

    kind: Literal["decided"] = "decided"
    attempt: str
    wait: str
    action: Action | Literal["expire"]
    by: str | None = None
    text: str = ""
    picks: list[Pick] = []
    commit_message: str | None = added_field(None)
    attachments: list[Attachment] = added_field([])
    defaulted: list[str] = added_field([])
    """The items that took their defaults from an abridged wait, and whose picks therefore lack their texts."""
    asked: RequestRef | None = None

    @property
    def ends_timer(self) -> bool:
        return wait_id_kind(self.wait) == "timer"

    def completed_from(self, wait: Wait | None) -> "Decided":
        """Put back the texts of the defaults that were taken."""
        if not (self.defaulted and wait and wait.choice):
            return self
        defaults = {item.id: item.default for item in wait.choice.items if item.id in self.defaulted}
        return self.but(picks=[defaults.get(pick.item) or pick for pick in self.picks])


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
    """The fork goes to `revisit` first, and not only before it ends."""
    credential: str | None = None
    marks: Marks = Marks()
    mode: DeliveryMode = added_field("manual")
    """An experiment must not merge itself, so this is `manual` unless it is to deliver to a pull request."""
    base: str | None = added_field(None)
    """The fork's base, if that is not its source's."""
    repo: str | None = added_field(None)
    """Where the repository is now, if the source was imported."""


class FilesReplaced(Model):
    """The run goes on with files or settings that came from outside it, so all of its evidence is void."""

    kind: Literal["replaced"] = "replaced"
    workspace: Workspace
    step: str | None = None
    """The top-level step that the run goes back to. With none, it goes on where it stands."""
    revisit: str | None = None
    """A top-level step that the run must go through before it can succeed."""
    restart_agents: bool = False
    """Agents that were at work begin a new attempt, with the files that they had got to."""
    new_base: bool = False
    """The work so far is a part of the run's base now, and what follows makes a commit of its own."""
    statements: list[Statement] = []
    asked: RequestRef | None = None

    @property
    def follow_up(self) -> str | None:
        return next((statement.text for statement in self.statements if statement.kind == "follow-up"), None)

    def __str__(self) -> str:
        said = [f"{one.kind}{f' by {one.by}' if one.by else ''}: {one.text}" for one in self.statements]
        return "; ".join(said) or "it goes on with its files, and its evidence is void"


class Rewind(Model):
    """Where `resume --from` goes back to."""

    attempt: str
    workspace: Workspace
    holds: dict[str, Hold] = {}


class Resumed(Model):
    kind: Literal["resumed"] = "resumed"
    trace: str | None = None
    asked: RequestRef
    budget: Budget
    rewind: Rewind | None = None
    by: str | None = added_field(None)
    text: str = added_field("")


class Reopened(Model):
    """A run that had done its last step is sent back to `step` by the gate."""

    kind: Literal["reopened"] = "reopened"
    step: str
    messages: int
    """How many steering messages the run had accepted."""
    revisit: str | None = None
    why: str = added_field("a message came after the last agent that writes")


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
    Admitted
    | Noticed
    | AttemptEntry
    | Detoured
    | Steered
    | Forked
    | FilesReplaced
    | Resumed
    | Reopened
    | Ended,
    Field(discriminator="kind"),
]
ENTRY: TypeAdapter[Entry] = TypeAdapter(Entry, config=ConfigDict(defer_build=True))


class LinkedEntry(NamedTuple):
    """An entry as it is stored."""

    hash: str
    previous: str | None
    run: str
    body: bytes


def linked(run: str, previous: str | None, entries: list[Entry]) -> list[LinkedEntry]:
    rows = []
    for entry in entries:
        body = entry.model_dump_json().encode()
        name = digest_bytes(f"{run}/{previous}/".encode() + body)
        rows.append(LinkedEntry(name, previous, run, body))
        previous = name
    return rows
