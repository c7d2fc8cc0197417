"""Where a run stands: the bounded state that its journal folds into."""

from datetime import datetime

from towpath.contracts.base import Model, added_field
from towpath.contracts.money import Budget
from towpath.contracts.run.agent import Cursor, Steer, Stop
from towpath.contracts.run.attempt_ids import attempt_id, is_within, scope_of
from towpath.contracts.run.journal import AgentReady, Branched, Decided, Ended, Hold, Leave, Result, RunInfo
from towpath.contracts.run.workspace import Workspace
from towpath.contracts.state import Attempt, Divergence, Evidence, Lineage, Steering, StepStatus, Wait


class OpenAttempt(Model):
    """An attempt that has begun and not finished."""

    id: str
    agent: AgentReady | None = None
    cursor: Cursor | None = None
    stop: Stop | None = None
    branches: Branched | None = None
    going: list[str] = []
    """The branches of a staged attempt that are running."""
    joined: dict[str, bool] = {}
    wait: Wait | None = None
    """The latest wait, closed once there is a `decision`."""
    decision: Decided | None = None
    waits: int = 0
    """How many waits the attempt has opened."""
    held: Result | None = None
    """The result that waits for a choice at a loop's cap."""

    @property
    def waiting(self) -> bool:
        return self.wait is not None and self.decision is None


class Detour(Model):
    """How a frame stood before a step was run out of turn."""

    releasing: bool
    step: str
    workspace: Workspace
    open: OpenAttempt | None
    left: Leave | None
    failed: OpenAttempt | None


class Frame(Model):
    """One scope's way through its steps."""

    step: str
    workspace: Workspace
    visits: dict[str, int] = {}
    open: OpenAttempt | None = None
    left: Leave | None = None
    """How the scope ended, once it has."""
    failed: OpenAttempt | None = None
    """The attempt that `resume` goes on with."""
    revisit: str | None = None
    """A step that the scope must go through before it can succeed."""
    holds: dict[str, Hold] = {}
    """The resources that steps of this scope acquired, by name."""
    detours: list[Detour] = []

    @property
    def latest(self) -> Workspace:
        attempt = self.open
        kept = attempt and attempt.agent and not attempt.agent.scratch
        if kept and attempt and attempt.cursor:
            return attempt.cursor.workspace
        return self.workspace

    @property
    def has_failed(self) -> bool:
        return self.left is not None and self.left.error is not None

    @property
    def to_release(self) -> str | None:
        """The resource that was acquired last, among those that must be released."""
        return next((name for name, hold in reversed(self.holds.items()) if hold.live and hold.release), None)

    @property
    def to_acquire(self) -> str | None:
        """A resource that must be acquired again: a failure released it, or it belongs to the fork's source."""
        lapsed = (name for name, hold in self.holds.items() if hold.wanted and not hold.live)
        return None if self.detours else next(lapsed, None)


class Position(Model):
    run: str
    origin: RunInfo
    started_at: datetime
    budget: Budget
    frames: dict[str, Frame]
    """Each open scope's frame, by the scope's id. The top level's id is the empty string."""
    attempts: list[Attempt] = []
    evidence: list[Evidence] = []
    notices: list[str] = []
    steering: Steering = Steering()
    steers: list[Steer] = []
    """The steering messages that some agent has still to read."""
    requests: dict[str, str] = {}
    """The fingerprint of each request that was taken, by a hash of its id."""
    steps: dict[str, StepStatus] = {}
    parent: Lineage | None = None
    pause: Wait | None = None
    """The wait of the whole run: of a fork that has not been started yet, or at the gate."""
    ended: Ended | None = None
    divergence: Divergence | None = added_field(None)
    abridged: bool = added_field(False)
    """This is a workflow's copy, which lacks some of what people are shown."""

    @property
    def waits(self) -> list[Wait]:
        if self.ended or self.pause:
            return [self.pause] if self.pause and not self.ended else []
        attempts = (frame.open for frame in self.frames.values() if frame.open)
        return [
            attempt.wait
            for attempt in attempts
            if attempt.wait and attempt.waiting and attempt.wait.kind != "timer"
        ]

    @property
    def waits_at_gate(self) -> bool:
        return self.pause is not None and self.pause.kind != "paused"

    @property
    def timers(self) -> list[Wait]:
        attempts = (frame.open for frame in self.frames.values() if frame.open and not self.ended)
        return [attempt.wait for attempt in attempts if attempt.wait and attempt.wait.kind == "timer"]

    @property
    def is_idle(self) -> bool:
        """Whether no step is at work: the run is past its last one, or all that are open wait for people."""
        if self.ended or self.frames[""].left:
            return True
        attempts = [frame.open for frame in self.frames.values() if frame.open]
        at_work = [one for one in attempts if not (one.branches or (one.waiting and one.wait in self.waits))]
        return bool(self.waits) and not at_work

    def unwinding(self, scope: str) -> bool:
        """Tell whether the scope is releasing a resource. Neither cancellation nor a limit may stop that."""
        while not any(detour.releasing for detour in self.frames[scope].detours):
            if not scope:
                return False
            scope = scope_of(scope)
        return True

    def holding(self, scope: str) -> bool:
        return any(frame.to_release for name, frame in self.frames.items() if is_within(name, scope))

    @property
    def unreleased(self) -> list[str]:
        """The resources that may exist, and that a step is meant to release."""
        holds = (item for frame in self.frames.values() for item in frame.holds.items())
        return [name for name, hold in holds if hold.live and hold.release]

    def opened(self, attempt: str) -> OpenAttempt:
        found = self.frames[scope_of(attempt)].open
        assert found is not None, f"{attempt} is not open"
        return found

    def next_attempt(self, scope: str) -> str:
        frame = self.frames[scope]
        return attempt_id(scope, frame.step, frame.visits.get(frame.step, 0) + 1)

    def main_scope(self) -> str:
        """The innermost scope whose files are the run's: into components, but not into a map's branches."""
        scope = ""
        while (attempt := self.frames[scope].open or self.frames[scope].failed) and attempt.id in self.frames:
            scope = attempt.id
        return scope

    def steers_after(self, cursor: Cursor) -> list[Steer]:
        return [steer for steer in self.steers if steer.number > cursor.steered]

    def unfinished(self, branches: Branched) -> list[str]:
        return [scope for scope in branches.scopes if self.frames[scope].left is None]
