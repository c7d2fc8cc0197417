"""Chains: specs that run one at a time, each on the one before."""

import heapq
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from towpath.contracts import limits
from towpath.contracts.base import Input, Model, digest
from towpath.contracts.errors import Error
from towpath.contracts.money import Budget, Usage
from towpath.contracts.requests import (
    Base,
    Marks,
    PipelineFile,
    Repo,
    Request,
    RunRequest,
    StartRequest,
    Task,
)
from towpath.contracts.state import Delivery, Spec, State, Wait
from towpath.contracts.steps import Command, Label
from towpath.contracts.text import preview

SpecId = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,59}$")]
Mode = Literal["stack", "integrate"]
Reason = Literal[
    "checkpoint",
    "spec_failed",
    "launch_refused",
    "head_missing",
    "head_discarded",
    "too_many_undecided",
    "budget",
]


class ChainSpec(Input):
    id: SpecId
    task: Task
    needs: list[SpecId] = []
    order: float = 0
    pipeline: Label | None = Field(default=None, description="A name. The chain's if left out.")
    checks: list[Command] | None = Field(
        default=None, max_length=100, description="The project's if left out."
    )


class Chain(Input):
    """The chain file."""

    version: Literal[1]
    milestone: Label | None = Field(default=None, description="One chain of it is live at a time.")
    pipeline: str = Field(default="fix", description="A name, or a path relative to this file.")
    mode: Mode = "stack"
    max_undecided: int = Field(
        default=12, ge=0, description="Deliveries on review before it pauses; 0 is no limit."
    )
    specs: list[ChainSpec] = Field(min_length=1, max_length=limits.SPECS)


def in_order(specs: Sequence[ChainSpec]) -> tuple[list[ChainSpec], list[str]]:
    """Stable topological order, ties by `order` and then id, and the specs that had to go before a need."""
    left = {spec.id: spec for spec in specs}
    unmet = {spec.id: set(spec.needs) & left.keys() for spec in specs}
    ready = sorted((spec.order, spec.id) for spec in specs if not unmet[spec.id])
    ordered, forced = [], []
    while left:
        if not ready:
            # Follow needs until one comes round again: only a member of a cycle may jump its queue.
            path = [min((spec.order, spec.id) for spec in left.values())[1]]
            while (need := min(unmet[path[-1]])) not in path:
                path.append(need)
            ready = [min((left[name].order, name) for name in path[path.index(need) :])]
            forced.append(ready[0][1])
            unmet[ready[0][1]] = set()
        ordered.append(spec := left.pop(heapq.heappop(ready)[1]))
        for name in left:
            if spec.id in unmet[name]:
                unmet[name].remove(spec.id)
                if not unmet[name]:
                    heapq.heappush(ready, (left[name].order, name))
    return ordered, forced


class ChainRequest(RunRequest):
    """The input of the chain workflow. It has a file or a plan."""

    file: PipelineFile | None = None
    plan: Label | None = None
    pipeline: PipelineFile | None = None
    """The file that the chain file names, if it names one."""
    repo: Repo
    base: Base | None = None
    checks: list[Command] | None = Field(default=None, max_length=100)
    checkpoints: bool = False
    budget: Budget = Budget()


class Redo(Input):
    spec: SpecId
    task: Task | None = None


class Control(Request):
    """A person's word to a chain."""

    incidental = {"request_id"}

    request_id: Label
    resume: bool = False
    budget: Budget = Budget()
    checkpoints: bool | None = None
    redo: Redo | None = None


class Frozen(Model):
    """A chain as admission froze it."""

    chain: Chain
    request: ChainRequest
    branch: str | None


class Pause(Model):
    reason: Reason
    text: str
    since: datetime


class ChainPosition(Model):
    id: str
    frozen: str
    milestone: str
    mode: Mode
    repo: str
    base: str
    started_at: datetime
    specs: list[str]
    budget: Budget
    checkpoints: bool
    notices: list[str] = []
    runs: list[str] = []
    """The run of each spec so far. All but perhaps the last have succeeded."""
    done: int = 0
    earlier: list[str] = []
    """Runs that a redo replaced. They still count against the budget."""
    redos: int = 0
    usage: Usage = Usage()
    spent_before: float = 0
    """By every run but the current one."""
    pause: Pause | None = None
    pauses: int = 0
    requests: dict[str, str] = {}
    marks: Marks = Marks()

    @property
    def run(self) -> str:
        """The id of the current spec's run."""
        return (
            self.runs[self.done]
            if self.done < len(self.runs)
            else f"{self.id}-{self.specs[self.done]}{self._round}"
        )

    @property
    def run_or_none(self) -> str | None:
        return self.run if self.done < len(self.specs) else None

    @property
    def integration(self) -> str:
        return f"towpath/{self.id}{self._round}"

    @property
    def _round(self) -> str:
        return f"-redo{self.redos}" if self.redos else ""

    def paused(self, reason: Reason, text: str, now: datetime) -> "ChainPosition":
        return self.but(
            pause=Pause(reason=reason, text=preview(text, 1000), since=now), pauses=self.pauses + 1
        )

    def redone(self, spec: str) -> "ChainPosition":
        index = self.specs.index(spec)
        earlier = [*self.earlier, *self.runs[index:]]
        return self.but(runs=self.runs[:index], done=index, earlier=earlier, redos=self.redos + 1, pause=None)

    def state(self) -> State:
        """As far as the chain itself knows. The client adds what its runs and deliveries say now."""
        failed = self.pause is not None and self.pause.reason == "spec_failed"
        statuses = ["succeeded"] * self.done + ["failed" if failed else "running"] * (
            len(self.runs) - self.done
        )
        specs = [
            Spec(id=name, run_id=run, status=status)
            for name, run, status in zip(self.specs, self.runs, statuses, strict=False)
        ]
        waits = []
        if self.pause:
            step = self.specs[min(self.done, len(self.specs) - 1)]
            kind = (
                "budget"
                if self.pause.reason == "budget"
                else "checkpoint"
                if self.pause.reason == "checkpoint"
                else "paused"
            )
            fields = {
                "step": step,
                "attempt": step,
                "summary": self.pause.text,
                "since": self.pause.since,
                "reason": self.pause.reason,
            }
            waits.append(
                Wait(
                    id=f"w-{digest(self.id, self.pauses)[:12]}",
                    kind=kind,
                    actions=["resume"],
                    snapshot="",
                    **fields,
                )
            )
        return State(
            id=self.id,
            kind="chain",
            status="succeeded" if self.done == len(self.specs) else "waiting" if waits else "running",
            waiting=waits,
            specs=specs + [Spec(id=name) for name in self.specs[len(specs) :]],
            usage=self.usage,
            budget=self.budget,
            notices=self.notices,
            pipeline="chain",
            task=self.milestone,
            repo=self.repo,
            base=self.base,
            started_at=self.started_at,
            **dict(self.marks),
        )


class ChainMoment(Model):
    position: ChainPosition
    cancelled: bool = False

    @property
    def id(self) -> str:
        at = self.position
        steps = (at.done, at.redos, at.pauses, at.pause is None, self.cancelled and len(at.requests))
        return digest(at.id, at.started_at.isoformat(), steps)

    def state(self) -> State:
        """For when Temporal no longer has the chain."""
        if (state := self.position.state()).ended:
            return state
        lost = Error(
            code="history_lost", message="Temporal no longer has this chain; resume it", retryable=True
        )
        return state.but(
            waiting=[], **({"status": "cancelled"} if self.cancelled else {"status": "failed", "error": lost})
        )


class ChainRestart(Input):
    position: ChainPosition
    control: Control | None = None


class ChainOpening(Model):
    id: str
    at: datetime
    request: ChainRequest


class Launch(Model):
    """How the current spec stands, and how to start it if it has not been."""

    usage: Usage
    spent_before: float
    status: Literal["new", "running", "failed", "cancelled", "succeeded"]
    error: str = ""
    request: StartRequest | None = None
    budget: Budget = Budget()
    obstacle: tuple[Reason, str] | None = None
    delivery: Delivery | None = None


class Revision(Model):
    position: ChainPosition
    redo: Redo
