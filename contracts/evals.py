"""Evaluations: a suite of a repository's own commits, and how pipelines did on it."""

import math
import statistics
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from towpath.contracts import limits
from towpath.contracts.base import Input, Model
from towpath.contracts.pipeline.base_step import Command, Label
from towpath.contracts.requests import Base, PipelineFile, Repo, RunRequest, StartRequest, Task
from towpath.contracts.roles import ModelName

MEMO = "report"
_Z = 1.96
Commit = Annotated[str, Field(pattern="^[0-9a-f]{40}$")]


class SuiteTask(Input):
    commit: Commit = Field(description="The true fix, whose tests judge a solution.")
    base: Commit = Field(description="Its parent.")
    task: Task
    checks: list[Command] | None = Field(
        default=None, min_length=1, max_length=100, description="The suite's, if left out."
    )


class SuiteSettings(Input):
    repo: Repo
    setup: list[Command] = Field(default=[], max_length=100)
    checks: list[Command] = Field(min_length=1, max_length=100)

    def start_request(self, task: SuiteTask, pipeline: str | PipelineFile = "fix") -> StartRequest:
        """Old commits have no Towpath files, so a checkout's present ones are taken."""
        return StartRequest(
            pipeline=pipeline,
            repo=self.repo,
            base=task.base,
            task=task.task,
            checks=task.checks or self.checks,
            setup=self.setup,
            working_configuration=True,
        )


class Suite(SuiteSettings):
    version: Literal[1] = 1
    tasks: list[SuiteTask] = Field(max_length=limits.SUITE_TASKS)

    @property
    def settings(self) -> SuiteSettings:
        return SuiteSettings(repo=self.repo, setup=self.setup, checks=self.checks)


class SuiteRequest(Input):
    repo: Repo
    base: Base | None = None
    checks: list[Command] | None = Field(default=None, max_length=100)
    setup: list[Command] | None = Field(default=None, max_length=100)
    size: int = Field(default=20, ge=1, le=limits.SUITE_TASKS)


class MadeSuite(Model):
    suite: Suite
    left_out: dict[str, int] = {}
    """How many commits were tried and left out, by the reason."""


class Candidate(Model):
    settings: SuiteSettings
    task: SuiteTask

    @property
    def checks(self) -> list[str]:
        return self.task.checks or self.settings.checks


class Verdict(Model):
    reason: str | None = None
    """Why the commit makes no task."""
    checks: list[str] | None = None
    """The checks that pass on it, if not all do."""


class Entrant(Input):
    pipeline: Label | PipelineFile
    model: ModelName | None = None

    @property
    def name(self) -> str:
        pipeline = self.pipeline if isinstance(self.pipeline, str) else self.pipeline.name
        return f"{pipeline} on {self.model}" if self.model else pipeline


class EvalRequest(RunRequest):
    suite: Suite
    entrants: list[Entrant] = Field(min_length=1, max_length=20)
    max_cost: Annotated[float, Field(gt=0)] | Literal["unlimited"] = 25.0
    max_run_cost: float | None = Field(default=None, gt=0)
    concurrency: int = Field(default=2, ge=1, le=32)

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if not 0 < len(self.suite.tasks) * len(self.entrants) <= limits.TRIALS:
            raise ValueError(f"an evaluation takes from 1 to {limits.TRIALS:,} runs")
        if len({entrant.name for entrant in self.entrants}) < len(self.entrants):
            raise ValueError("two entrants have the same name")
        return self

    @property
    def run_cap(self) -> float:
        """Every run has the same cap, so that none is judged on a remainder."""
        total = math.inf if self.max_cost == "unlimited" else self.max_cost
        return min(self.max_run_cost or min(5, total / 4), total)


class Trial(Model):
    """One entrant's run on one task."""

    task: int
    entrant: int
    run: str
    outcome: Literal["solved", "unsolved", "failed", "capped", "error"] = "error"
    """A run that `failed`, or was `capped`, solved nothing. An `error` was not the entrant's, and is not counted."""
    cost: float = 0
    seconds: float = 0
    note: str = ""


class TrialCall(Model):
    candidate: Candidate
    trial: Trial


class Score(Model):
    entrant: str
    solved: int
    tried: int
    low: float
    high: float
    """Those two bound the share that it solves, with 95% confidence."""
    cost: float
    cost_error: float | None
    seconds: float
    seconds_error: float | None
    """These four are means for a run, each with its standard error."""
    capped: int
    errors: int


class EvalReport(Model):
    id: str
    status: Literal["running", "finished", "capped", "stopped"] = "running"
    tasks: int
    spent: float = 0
    scores: list[Score] = []
    trials: list[Trial] = []


class EvalInput(Input):
    request: EvalRequest
    trials: list[Trial] = []
    """Those that earlier histories have done."""


def wilson(solved: int, tried: int) -> tuple[float, float]:
    """Give Wilson's interval, which holds for few trials, and at none or all of them."""
    if not tried:
        return 0, 1
    centre = (solved + _Z**2 / 2) / (tried + _Z**2)
    half = _Z * math.sqrt(solved * (tried - solved) / tried + _Z**2 / 4) / (tried + _Z**2)
    return round(max(centre - half, 0), 4), round(min(centre + half, 1), 4)


def report_of(id: str, request: EvalRequest, trials: list[Trial]) -> EvalReport:
    scores = []
    for index, entrant in enumerate(request.entrants):
        own = [trial for trial in trials if trial.entrant == index]
        counted = [trial for trial in own if trial.outcome != "error"]
        solved = sum(trial.outcome == "solved" for trial in counted)
        low, high = wilson(solved, len(counted))
        cost, cost_error = _mean([trial.cost for trial in counted])
        seconds, seconds_error = _mean([trial.seconds for trial in counted])
        score = Score(
            entrant=entrant.name,
            solved=solved,
            tried=len(counted),
            low=low,
            high=high,
            cost=cost,
            cost_error=cost_error,
            seconds=seconds,
            seconds_error=seconds_error,
            capped=sum(trial.outcome == "capped" for trial in counted),
            errors=len(own) - len(counted),
        )
        scores.append(score)
    spent = round(sum(trial.cost for trial in trials), 6)
    ordered = sorted(trials, key=lambda trial: (trial.task, trial.entrant))
    return EvalReport(id=id, tasks=len(request.suite.tasks), spent=spent, scores=scores, trials=ordered)


def _mean(values: list[float]) -> tuple[float, float | None]:
    error = round(statistics.stdev(values) / math.sqrt(len(values)), 6) if len(values) > 1 else None
    return round(statistics.fmean(values), 6) if values else 0, error
