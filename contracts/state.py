"""The state document: a run as people and services see it."""

from datetime import datetime
from typing import Literal

from towpath.contracts.base import Model
from towpath.contracts.errors import Error
from towpath.contracts.money import Budget, Usage
from towpath.contracts.requests import Action

Status = Literal["running", "waiting", "succeeded", "failed", "cancelled"]
Kind = Literal["pipeline", "planner"]
StepStatus = Literal["pending", "running", "merged", "failed", "skipped"]
WaitKind = Literal["approval", "question", "budget", "provider", "interrupted", "operator", "loop", "paused"]


class Evidence(Model):
    """A check, review or approval, and the snapshot that it saw."""

    kind: Literal["check", "review", "approval"]
    attempt: str
    snapshot: str
    passed: bool
    summary: str = ""
    rating: float | None = None
    void: bool = False
    """The files, or a variable that it read, have changed since."""


class Wait(Model):
    id: str
    kind: WaitKind
    step: str
    attempt: str
    summary: str
    actions: list[Action]
    snapshot: str
    """Its tree."""
    commit: str = ""
    since: datetime
    until: datetime | None = None
    options: list[str] = []
    only_options: bool = False
    diffstat: str = ""
    checks: list[Evidence] = []
    approvers: list[str] = []
    quorum: int = 1
    approved_by: list[str] = []


class Attempt(Model):
    id: str
    step: str
    scope: str = ""
    visit: int = 1
    outcome: str = ""
    """Empty while the attempt is open."""
    summary: str = ""
    turns: int = 0
    """Those whose tool calls all have their results."""


class Progress(Model):
    """What an agent is doing, about once a second."""

    attempt: str
    turn: int
    doing: str


class Delivery(Model):
    repo: str
    branch: str
    commit: str
    state: Literal["on_review"] = "on_review"
    diffstat: str = ""


class Lineage(Model):
    run: str
    attempt: str
    turn: int | None = None


class Steering(Model):
    accepted: int = 0
    consumed: int = 0


class State(Model):
    id: str
    status: Status = "running"
    error: Error | None = None
    waiting: list[Wait] = []
    attempts: list[Attempt] = []
    usage: Usage = Usage()
    deliveries: list[Delivery] = []
    summary: str = ""
    """How it ended, in one line."""
    pipeline: str = ""
    task: str = ""
    """A preview."""
    repo: str = ""
    base: str = ""
    snapshot: str = ""
    budget: Budget = Budget()
    progress: list[Progress] = []
    evidence: list[Evidence] = []
    review: Evidence | None = None
    steering: Steering = Steering()
    notices: list[str] = []
    parent: Lineage | None = None
    forks: list[str] = []
    started_at: datetime | None = None
    kind: Kind = "pipeline"
    outcome: str | None = None
    """Of a planner run or a plan's execution; `docs/plans.md` lists them."""
    plan_id: str | None = None
    """The plan that it made, or carries out."""
    steps: dict[str, StepStatus] = {}
    """Those of the plan that it carries out."""

    @property
    def ended(self) -> bool:
        return self.status not in ("running", "waiting")


class Acknowledgement(Model):
    run: str
    request_id: str
    repeat: bool = False
    """The same request had been accepted before, and nothing more was done."""
