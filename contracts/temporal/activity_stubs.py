"""Typed stubs of the activities. Workflows call these, and never import a body."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Generic, TypeVar

from towpath.contracts.base import Input, Model, added_field
from towpath.contracts.collection import GcPass, GcRequest
from towpath.contracts.delivery import DecisionResult, DeliveryRequest
from towpath.contracts.errors import Error
from towpath.contracts.evals import Candidate, EvalRequest, Suite, SuiteRequest, Trial, TrialCall, Verdict
from towpath.contracts.events import Notification
from towpath.contracts.files import Upload
from towpath.contracts.merges import (
    Advance,
    Advancing,
    Assembled,
    Assembling,
    Checking,
    Deciding,
    Look,
    MergeRecord,
    Prepared,
    Preparing,
)
from towpath.contracts.money import Usage
from towpath.contracts.plans import PlanRequest, PlanRunRequest
from towpath.contracts.queues import Joining
from towpath.contracts.reading import Page, ReadRequest
from towpath.contracts.record import Bisection, BisectRequest, Imported, ImportRequest
from towpath.contracts.requests import (
    Decision,
    ForkRequest,
    Marks,
    ResumeRequest,
    RunId,
    StartRequest,
    SteerRequest,
)
from towpath.contracts.run.abridging import PackedPosition
from towpath.contracts.run.agent import AgentInput, AgentResult, Cursor, Redirectable
from towpath.contracts.run.chain_position import (
    ChainMoment,
    ChainOpening,
    ChainPosition,
    Revision,
    SpecStatus,
)
from towpath.contracts.run.journal import Ended, Entry, Noticed, Reopened, WaitOpened
from towpath.contracts.state import Acknowledgement, State
from towpath.contracts.tenants import RoomFound, RoomRequest, Tenant, TenantChange
from towpath.contracts.watch import MoveCall, Polled, Ticket, Watch, WatchInput

if TYPE_CHECKING:
    from typing_extensions import TypeForm

In = TypeVar("In", bound=Model)
Out = TypeVar("Out", bound=Model)


@dataclass(frozen=True)
class Stub(Generic[In, Out]):
    name: str
    takes: type[In]
    gives: "TypeForm[Out]"
    """A model, or a union of models that `kind` tells apart."""
    urgent: bool = False
    """Whether it has a task queue of its own, so that it never waits behind model calls and commands."""


UNDER_WAY = "under_way"
"""The type of the failure with which an activity asks to be sent to a `Starter`."""


DATABASE_DOWN = "waiting for Postgres"
"""The detail of a heartbeat while the worker cannot reach its database."""
ATTEMPT_FAILED = "attempt_failed"
"""The type of a failure whose details are an ordinary result."""


class Starter(Model):
    """A worker process that started an effect, and may still be at it."""

    queue: str
    patience: float
    """The seconds that it has to take the activity."""


class OpenedRun(Model):
    """A journal entry to start the interpreter at."""

    head: str
    position: PackedPosition
    usage: Usage
    arguments: dict[str, str]
    refusal: Error | None = None
    """Why a resume changed nothing."""
    repeat: bool = False
    history_events: int = added_field(0)
    """The length at which to continue as new. Histories from before it was given leave that to Temporal."""
    has_place: bool = added_field(False)
    """The run continues as new while it is one of its tenant's runs at once."""


class Restart(Input):
    """The pipeline workflow's input when it is not a new start. Exactly one field is given."""

    fork: ForkRequest | None = None
    resume: ResumeRequest | None = None
    carry: OpenedRun | None = None


class OpenRequest(Model):
    run: str
    execution: str
    """The first execution's id, which a reset keeps and a second start does not."""
    at: datetime
    start: StartRequest | PlanRequest | PlanRunRequest | None = None
    restart: Restart = Restart()


class Append(Model):
    run: str
    head: str
    entries: list[Entry]


class Appended(Model):
    head: str
    usage: Usage
    lacks_place: bool = added_field(False)
    """Only release 0.2.0 set this, once the run was no longer among its tenant's runs at once."""
    uses_queue: bool = added_field(False)
    """Tells a tenant's run that began under 0.2.0 that places are now given by a queue."""


class Refusal(Model):
    run: str
    execution: str
    error: Error
    marks: Marks


class StepCall(Redirectable):
    head: str = added_field("")
    """This is empty if entries are `carried`, because the head is then known only once they are stored."""
    attempt: str = ""


class Carrier(Model):
    stored: Appended | None = added_field(None)
    """What became of the entries that the call carried."""


class StepEntries(Carrier):
    entries: list[Entry]
    queue: str = ""


class Settled(Carrier):
    """What `settle` and `save_plan` give: the entries that end the run."""

    notices: list[Noticed] = []
    ended: Ended | Reopened | WaitOpened
    then: DeliveryRequest | None = None
    """What the run asked to have done with its delivery."""


class StopRequest(Model):
    """A user's workflow asks for a run's state, once that has ended or has a wait that is not among `heard`."""

    run: RunId
    heard: list[str] = []


class Act(Model):
    """A user's workflow acts on a run."""

    run: RunId
    request: Decision | SteerRequest | ResumeRequest


class IdleAgents(Model):
    run: str
    delegating: dict[str, Cursor]
    """The attempts that wait for a delegate. The journal has those that are idle for any other reason."""


class CachesKept(Model):
    again_in: float | None = None


class Done(Model):
    """The result of an activity that has none."""


open_run = Stub("open_run", OpenRequest, OpenedRun, urgent=True)
adopt_edits = Stub("adopt_edits", ResumeRequest, StepEntries, urgent=True)
append_journal = Stub("append_journal", Append, Appended, urgent=True)
run_step = Stub("run_step", StepCall, StepEntries)
settle = Stub("settle", StepCall, Settled)
save_plan = Stub("save_plan", StepCall, Settled, urgent=True)
call_model = Stub("call_model", AgentInput, AgentResult)
use_tool = Stub("use_tool", AgentInput, AgentResult)
keep_caches = Stub("keep_caches", IdleAgents, CachesKept, urgent=True)
read = Stub("read", ReadRequest, Page, urgent=True)
save_upload = Stub("save_upload", Upload, Done, urgent=True)
decide_delivery: Stub[DeliveryRequest, Deciding] = Stub(
    "decide_delivery", DeliveryRequest, Deciding, urgent=True
)
# Histories have a follower's look under the same name as a decision.
look_at_pulls: Stub[DeliveryRequest, Look] = Stub("decide_delivery", DeliveryRequest, Look, urgent=True)
recall_delivery = Stub("recall_delivery", DeliveryRequest, DecisionResult, urgent=True)
discard_delivery = Stub("discard_delivery", DeliveryRequest, DecisionResult, urgent=True)
prepare_merge: Stub[DeliveryRequest, Preparing] = Stub(
    "prepare_merge", DeliveryRequest, Preparing, urgent=True
)
assemble_merge: Stub[Prepared, Assembling] = Stub("assemble_merge", Prepared, Assembling, urgent=True)
check_merge: Stub[Assembled, Checking] = Stub("check_merge", Assembled, Checking, urgent=True)
advance_merge: Stub[Advance, Advancing] = Stub("advance_merge", Advance, Advancing, urgent=True)
record_merge = Stub("record_merge", MergeRecord, DecisionResult, urgent=True)
join_queue = Stub("join_queue", Joining, Done, urgent=True)
open_chain = Stub("open_chain", ChainOpening, ChainPosition, urgent=True)
revise_chain = Stub("revise_chain", Revision, ChainPosition, urgent=True)
examine_spec = Stub("examine_spec", ChainPosition, SpecStatus, urgent=True)
record_chain = Stub("record_chain", ChainMoment, Done, urgent=True)
open_watch = Stub("open_watch", WatchInput, Watch, urgent=True)
poll_forge = Stub("poll_forge", WatchInput, Polled, urgent=True)
make_move = Stub("make_move", MoveCall, Ticket, urgent=True)
bisect = Stub("bisect", BisectRequest, Bisection)
import_run = Stub("import_run", ImportRequest, Imported, urgent=True)
drop_upload = Stub("drop_upload", ImportRequest, Done, urgent=True)
list_candidates = Stub("list_candidates", SuiteRequest, Suite, urgent=True)
try_candidate = Stub("try_candidate", Candidate, Verdict)
open_eval = Stub("open_eval", EvalRequest, Done, urgent=True)
attend_trial = Stub("attend_trial", TrialCall, Trial, urgent=True)
change_tenant = Stub("change_tenant", TenantChange, Tenant, urgent=True)
await_room = Stub("await_room", RoomRequest, RoomFound, urgent=True)
await_stop = Stub("await_stop", StopRequest, State, urgent=True)
act_on_run = Stub("act_on_run", Act, Acknowledgement, urgent=True)
announce_refusal = Stub("announce_refusal", Refusal, Done, urgent=True)
send_webhook = Stub("send_webhook", Notification, Done, urgent=True)
remove_runs = Stub("remove_runs", GcRequest, GcPass, urgent=True)
remove_directories = Stub("remove_directories", GcRequest, GcPass)
