"""Where a chain stands, and what its workflow and activities tell each other."""

from datetime import datetime
from typing import Literal

from towpath.contracts import limits
from towpath.contracts.base import Input, Model, added_field, digest
from towpath.contracts.chains import ChainFile, ChainRequest, Control, Mode, Redo
from towpath.contracts.errors import InvalidInput, Refused, error_for
from towpath.contracts.files import Attachment
from towpath.contracts.money import Budget, Usage
from towpath.contracts.names import branch_of
from towpath.contracts.requests import (
    Marks,
    StartRequest,
)
from towpath.contracts.run.fold import request_key
from towpath.contracts.run.statements import Briefing
from towpath.contracts.run.wait_ids import person_wait_id
from towpath.contracts.state import Delivery, SpecState, State, Wait
from towpath.contracts.text import preview, suggest

Reason = Literal[
    "checkpoint",
    "spec_failed",
    "launch_refused",
    "head_missing",
    "head_discarded",
    "too_many_undecided",
    "budget",
]


class FrozenChain(Model):
    """A chain as admission froze it."""

    chain: ChainFile
    request: ChainRequest
    branch: str | None
    briefing: Briefing = added_field(Briefing())
    """What every spec inherits from the plan, if the chain was made from one."""
    attachments: dict[str, list[Attachment]] = added_field({})
    """The images of each spec that came from an issue."""


class Pause(Model):
    reason: Reason
    text: str
    since: datetime


class ChainPosition(Model):
    id: str
    frozen: str
    """The hash of the chain's `FrozenChain`."""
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
    """The dollars spent by every run of the chain but the current one."""
    pause: Pause | None = None
    pauses: int = 0
    requests: dict[str, str] = {}
    marks: Marks = Marks()
    task_queue: str | None = added_field(None)

    @property
    def run(self) -> str:
        """The id of the current spec's run."""
        if self.done < len(self.runs):
            return self.runs[self.done]
        return f"{self.id}-{self.specs[self.done]}{self._round}"

    @property
    def run_or_none(self) -> str | None:
        return self.run if self.done < len(self.specs) else None

    @property
    def integration(self) -> str:
        return branch_of(f"{self.id}{self._round}")

    @property
    def _round(self) -> str:
        return f"-redo{self.redos}" if self.redos else ""

    def with_pause(self, reason: Reason, text: str, now: datetime) -> "ChainPosition":
        return self.but(
            pause=Pause(reason=reason, text=preview(text, 1000), since=now), pauses=self.pauses + 1
        )

    def having_taken(self, control: Control) -> "ChainPosition":
        requests = [*self.requests.items(), (request_key(control.request_id), control.fingerprint())]
        return self.but(requests=dict(requests[-limits.REQUESTS :]))

    def check_redo(self, spec: str) -> None:
        begun = self.specs[: self.done + 1]
        if spec not in begun:
            raise InvalidInput(f'the chain has not reached a spec "{spec}"; {suggest(spec, begun)}')
        if len(self.redone(spec).earlier) > limits.REDONE_RUNS:
            raise Refused(f"redos may replace {limits.REDONE_RUNS:,} runs of a chain; start another chain")

    def redone(self, spec: str) -> "ChainPosition":
        index = self.specs.index(spec)
        earlier = [*self.earlier, *self.runs[index:]]
        return self.but(runs=self.runs[:index], done=index, earlier=earlier, redos=self.redos + 1, pause=None)

    def state(self) -> State:
        """Give the state as far as the chain knows it. The client adds what the runs and deliveries say now."""
        failed = self.pause is not None and self.pause.reason == "spec_failed"
        statuses = ["succeeded"] * self.done + ["failed" if failed else "running"] * (
            len(self.runs) - self.done
        )
        specs = [
            SpecState(id=name, run_id=run, status=status)
            for name, run, status in zip(self.specs, self.runs, statuses, strict=False)
        ]
        waits = []
        if self.pause:
            step = self.specs[min(self.done, len(self.specs) - 1)]
            kind = self.pause.reason if self.pause.reason in ("budget", "checkpoint") else "paused"
            fields = {
                "step": step,
                "attempt": step,
                "summary": self.pause.text,
                "since": self.pause.since,
                "reason": self.pause.reason,
            }
            waits.append(
                Wait(
                    id=person_wait_id(self.id, self.pauses),
                    kind=kind,
                    actions=["resume"],
                    tree="",
                    **fields,
                )
            )
        return State(
            id=self.id,
            kind="chain",
            task_queue=self.task_queue,
            status="succeeded" if self.done == len(self.specs) else "waiting" if waits else "running",
            waiting=waits,
            specs=specs + [SpecState(id=name) for name in self.specs[len(specs) :]],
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
    """A chain's position at a point that people should hear of."""

    position: ChainPosition
    cancelled: bool = False
    said: str = added_field("")
    """Who has resumed or cancelled it since the last moment."""

    @property
    def id(self) -> str:
        position = self.position
        steps = (
            position.done,
            position.redos,
            position.pauses,
            position.pause is None,
            self.cancelled and len(position.requests),
        )
        return digest(position.id, position.started_at.isoformat(), steps)

    def state(self) -> State:
        """Give the chain's state for when Temporal no longer has its history."""
        state = self.position.state()
        if state.ended:
            return state
        lost = error_for("history_lost", "Temporal no longer has this chain; resume it")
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


class SpecStatus(Model):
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
