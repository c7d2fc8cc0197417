"""The state document: a run as people and services see it."""

from datetime import datetime
from typing import Literal

from towpath.contracts.base import Model, added_field
from towpath.contracts.choices import Choice
from towpath.contracts.errors import Error
from towpath.contracts.files import StoredFile
from towpath.contracts.money import Budget, Usage
from towpath.contracts.requests import Action, DeliveryMode
from towpath.contracts.roles import Skill
from towpath.contracts.text import counted

Status = Literal["running", "waiting", "succeeded", "failed", "cancelled"]
Kind = Literal["pipeline", "planner", "chain"]
StepStatus = Literal["pending", "running", "merged", "failed", "skipped", "cancelled"]
WaitKind = Literal[
    "approval", "question", "choice", "budget", "provider", "interrupted", "operator", "loop", "paused",
    "checkpoint", "timer",
]  # fmt: skip
"""A `timer` needs nobody, so a state shows it as progress and not as a wait."""


class Remark(Model):
    """A reviewer's comment."""

    text: str
    severity: str = ""
    path: str = ""
    line: int | None = None

    def __str__(self) -> str:
        place = f"{self.path}:{self.line}" if self.path and self.line else self.path
        return ": ".join(filter(None, (self.severity, place, self.text)))


class TestResults(Model):
    """What a check's runners reported, beside the base's results. Each list has at most the first 20 ids."""

    __test__ = False

    passed: int = 0
    failed: int = 0
    skipped: int = 0
    new: int = 0
    """How many of those that pass the base does not have."""
    proven: int = 0
    """How many of the new ones fail without the change."""
    proving: list[str] = []
    """Their ids."""
    lost: list[str] = []
    """They passed on the base, and are now missing or skipped."""
    known_failures: list[str] = []
    """They failed, as the project allows."""
    mended: list[str] = []
    """The project allows them to fail, but they pass."""
    flaky: list[str] = []
    """They failed, and then passed on the same files."""

    def __str__(self) -> str:
        counts = {"passed": self.passed, "failed": self.failed, "skipped": self.skipped}
        said = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "no tests ran"
        if self.new:
            verb = "fails" if self.proven == 1 else "fail"
            said += f"; {counted(self.new, 'new test')}, {self.proven or 'none'} of which {verb} without this change"
        return said

    @property
    def named(self) -> dict[str, list[str]]:
        """The lists that are not empty, under their headings."""
        lists = {
            "Fail without this change": self.proving,
            "Lost": self.lost,
            "Known failures": self.known_failures,
            "Known failures that now pass": self.mended,
            "Flaky": self.flaky,
        }
        return {heading: tests for heading, tests in lists.items() if tests}


class Evidence(Model):
    """A check, review or approval, and the git tree that it saw."""

    kind: Literal["check", "review", "approval"]
    attempt: str
    tree: str
    passed: bool
    summary: str = ""
    rating: float | None = None
    files: list[StoredFile] = []
    """The first few that the step stored."""
    void: bool = False
    """The files, or a variable that it read, have changed since."""
    comments: list[Remark] = added_field([])
    """A review's comments, the most severe first."""
    tests: TestResults | None = added_field(None)

    @property
    def verdict(self) -> str:
        """Such as "review passed, rated 0.9"."""
        verdict = f"{self.kind} {'passed' if self.passed else 'failed'}"
        return verdict if self.rating is None else f"{verdict}, rated {self.rating:g}"


class Wait(Model):
    id: str
    kind: WaitKind
    step: str
    attempt: str
    summary: str
    actions: list[Action]
    tree: str
    commit: str = ""
    since: datetime
    until: datetime | None = None
    reason: str | None = None
    """Why a chain has paused; or `tenant_cap`, at a budget wait that ends by itself when the tenant has room."""
    options: list[str] = []
    only_options: bool = False
    choice: Choice | None = None
    diffstat: str = ""
    checks: list[Evidence] = []
    approvers: list[str] = []
    quorum: int = 1
    approved_by: list[str] = []
    files: list[str] = added_field([])
    """At an approval, the paths that changed. `diffstat` counts any that are past the first 200."""
    account: str = added_field("")
    """At an approval, all that the agents which wrote said as they ended."""
    commit_message: str = added_field("")
    """At an approval, what the commit will say."""
    abridged: bool = added_field(False)
    """Its texts are cut short, because it is too large for Temporal to hold. The journal has them whole."""


class Attempt(Model):
    id: str
    step: str
    scope: str = ""
    visit: int = 1
    outcome: str = ""
    """Empty while the attempt is open."""
    summary: str = ""
    turns: int = 0
    """The turns whose tool calls all have their results."""


class Progress(Model):
    """What an agent is doing, about once a second."""

    attempt: str
    turn: int
    doing: str
    next_try: datetime | None = None
    """Set while the provider fails."""

    def __str__(self) -> str:
        turn = f" turn {self.turn}" if self.turn else ""
        return f"{self.attempt}{turn}: {self.doing}"


class Stall(Model):
    """Why a running run is getting nowhere."""

    reason: Literal["provider_retries", "no_worker", "database", "replay_failure"]
    detail: str
    next_try: datetime | None = None


class PullRequest(Model):
    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    merge_commit: str | None = None
    base: str | None = added_field(None)
    """The branch that it is for. In a stack, that is the branch of the pull request beneath."""
    upstream: bool = added_field(False)
    """It is in the repository that the delivery's was forked from."""
    queue_place: int | None = added_field(None)
    """Its place in the forge's merge queue, from 1."""
    left_queue: bool = added_field(False)
    """The merge queue has removed it unmerged, as it does if checks fail there."""


class Delivery(Model):
    repo: str
    branch: str
    commit: str
    state: Literal["on_review", "pr_open", "pr_closed", "merged", "discarded"] = "on_review"
    diffstat: str = ""
    base: str = ""
    into: str | None = None
    """The branch that the delivery is meant for."""
    merged_into: str | None = None
    landed: str | None = None
    """The commit that brought the change into its target. After a squash it is no descendant of `commit`."""
    replaced: bool = False
    """A chain's redo has built the delivery's spec again, or a fork has taken over its pull request."""
    pull_request: PullRequest | None = None
    tree: str = added_field("")
    amended: bool = added_field(False)
    """The branch has commits of a person's, which the run's checks did not see."""
    has_forge: bool = added_field(True)
    """Whether the worker knew of a forge for the repository when it delivered, as a pull request needs."""
    merges_when_ready: str | None = added_field(None)
    """Set while an `auto` merge waits for the forge. It is a hash of the checks and reviews when it last tried."""

    @property
    def standing(self) -> str:
        """Its state in words, such as "on review" or "merged into main"."""
        words = {
            "on_review": "on review",
            "pr_open": "in an open pull request",
            "pr_closed": "in a closed pull request",
        }
        pull = self.pull_request if self.state == "pr_open" else None
        if pull and pull.queue_place:
            return f"in the merge queue, at place {pull.queue_place}"
        if pull and pull.left_queue:
            return "removed from the merge queue, and still in an open pull request"
        standing = words.get(self.state, self.state)
        return (
            f"{standing} into {self.merged_into}" if self.state == "merged" and self.merged_into else standing
        )


class SpecState(Model):
    id: str
    run_id: str | None = None
    status: str = "pending"


class Tally(Model):
    """A chain's progress."""

    total: int
    done: int
    on_review: int
    in_progress: int
    to_do: int
    failed: int


class Lineage(Model):
    run: str
    attempt: str
    turn: int | None = None
    kind: Literal["fork", "continue", "retry", "rerun"] = added_field("fork")

    @property
    def relation(self) -> str:
        return {"fork": "forked from", "continue": "continues", "retry": "retries", "rerun": "reruns"}[
            self.kind
        ]

    @property
    def point(self) -> str:
        """Where in the source a fork was made, to follow the source's id."""
        if self.kind != "fork":
            return ""
        return f" at {self.attempt}" if self.turn is None else f" at {self.attempt}, turn {self.turn}"


class Divergence(Model):
    """Where a rerun first went otherwise than its recording."""

    attempt: str
    turn: int | None = None
    what: str
    recorded: str = ""
    now: str = ""
    """Those two begin just before the first line that differs."""

    def __str__(self) -> str:
        turn = f" turn {self.turn}" if self.turn else ""
        both = f"\nrecorded: {self.recorded}\nnow: {self.now}" if self.recorded or self.now else ""
        return f"at {self.attempt}{turn}, {self.what}{both}"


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
    """The start of the task, on one line."""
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
    skills: list[Skill] = []
    credential: str | None = None
    labels: dict[str, str] = {}
    priority: int | None = None
    tenant: str | None = None
    moved_at: datetime | None = None
    """When the run last made progress."""
    stall: Stall | None = None
    started_at: datetime | None = None
    kind: Kind = "pipeline"
    deliver: DeliveryMode = "manual"
    """What happens to the run's delivery, as the worker granted it."""
    specs: list[SpecState] = []
    tally: Tally | None = None
    outcome: str | None = None
    """How a planner run or a plan's run ended. `docs/plans.md` lists the values."""
    plan_id: str | None = None
    """The plan that the run made, or carries out."""
    steps: dict[str, StepStatus] = {}
    """The status of each step of the plan that the run carries out."""

    divergence: Divergence | None = added_field(None)
    task_queue: str | None = None
    """The queue that the run began on. Its resumes, forks and merges stay on it."""
    abridged: bool = False
    """Waits, attempts or texts are left out: they are too large for Temporal, and no database or worker gave them."""

    @property
    def ended(self) -> bool:
        return self.status not in ("running", "waiting")


class Acknowledgement(Model):
    run: str
    request_id: str
    repeat: bool = False
    """The same request had been accepted before, and nothing more was done."""


class Swept(Model):
    """What a bulk action did with one run."""

    run: str
    result: Literal["done", "skipped", "refused", "unconfirmed"]
    detail: str = ""
