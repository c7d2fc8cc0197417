"""Where a run stands: the bounded state that its journal folds into."""

from datetime import datetime

from towpath.contracts.base import Model
from towpath.contracts.money import Budget
from towpath.contracts.run.agent import Cursor, Steer, Stop
from towpath.contracts.run.attempt_ids import attempt_id, is_within, scope_of
from towpath.contracts.run.journal import AgentReady, Branched, Decided, Ended, Hold, Leave, Result, RunInfo
from towpath.contracts.run.workspace import Workspace
from towpath.contracts.state import Attempt, Evidence, Lineage, Steering, StepStatus, Wait


class OpenAttempt(Model):
    """An attempt that has begun and not finished."""

    id: str
    agent: AgentReady | None = None
    cursor: Cursor | None = None
    stop: Stop | None = None
    branches: Branched | None = None
    going: list[str] = []
    joined: dict[str, bool] = {}
    wait: Wait | None = None
    """The latest wait, closed once there is a `decision`."""
    decision: Decided | None = None
    waits: int = 0
    held: Result | None = None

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
    failed: OpenAttempt | None = None
    """The attempt that `resume` goes on with."""
    revisit: str | None = None
    holds: dict[str, Hold] = {}
    detours: list[Detour] = []

    @property
    def latest(self) -> Workspace:
        attempt = self.open
        kept = attempt and attempt.agent and not attempt.agent.scratch
        return attempt.cursor.workspace if kept and attempt and attempt.cursor else self.workspace

    @property
    def has_failed(self) -> bool:
        return self.left is not None and self.left.error is not None

    @property
    def to_release(self) -> str | None:
        """The hold that was acquired last, of those that must be given back."""
        return next((name for name, hold in reversed(self.holds.items()) if hold.live and hold.release), None)

    @property
    def to_acquire(self) -> str | None:
        """A hold that a failure gave back, or that belongs to the run that this one was forked from."""
        lapsed = (name for name, hold in self.holds.items() if hold.wanted and not hold.live)
        return None if self.detours else next(lapsed, None)


class Position(Model):
    run: str
    origin: RunInfo
    started_at: datetime
    budget: Budget
    frames: dict[str, Frame]
    """By scope. The top level's scope is empty."""
    attempts: list[Attempt] = []
    evidence: list[Evidence] = []
    notices: list[str] = []
    steering: Steering = Steering()
    steers: list[Steer] = []
    requests: dict[str, str] = {}
    steps: dict[str, StepStatus] = {}
    parent: Lineage | None = None
    pause: Wait | None = None
    ended: Ended | None = None

    @property
    def waits(self) -> list[Wait]:
        if self.ended or self.pause:
            return [self.pause] if self.pause and not self.ended else []
        attempts = (frame.open for frame in self.frames.values() if frame.open)
        return [one.wait for one in attempts if one.wait and one.waiting and one.wait.kind != "timer"]

    @property
    def timers(self) -> list[Wait]:
        attempts = (frame.open for frame in self.frames.values() if frame.open and not self.ended)
        return [one.wait for one in attempts if one.wait and one.wait.kind == "timer"]

    def unwinding(self, scope: str) -> bool:
        """Whether the scope is giving a hold back, which nothing may stop."""
        while not any(detour.releasing for detour in self.frames[scope].detours):
            if not scope:
                return False
            scope = scope_of(scope)
        return True

    def holding(self, scope: str) -> bool:
        return any(frame.to_release for name, frame in self.frames.items() if is_within(name, scope))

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
