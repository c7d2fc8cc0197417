"""Running a plan: which of its steps may go now."""

import re
from collections.abc import Mapping, Sequence

from towpath.contracts.base import Model
from towpath.contracts.plans import Resources
from towpath.contracts.state import StepStatus

STEPS = "steps"
"""The id of the top-level step that runs a plan's steps."""


class ScheduledStep(Model):
    """One step of a plan."""

    id: str
    title: str
    task: str
    needs: list[str]
    checks: list[str]
    resources: Resources


class Execution(Model):
    """The part of a definition that makes a run a plan's execution."""

    jobs: list[ScheduledStep]
    concurrency: int
    capacity: Resources

    def index_of(self, scope: str) -> int | None:
        """Give the index of the plan step that a scope runs. A step's second try has its index plus the step count."""
        found = re.match(rf"{STEPS}@\d+\[(\d+)\]", scope)
        return int(found[1]) % len(self.jobs) if found else None

    def step_of(self, scope: str) -> ScheduledStep | None:
        index = self.index_of(scope)
        return None if index is None else self.jobs[index]

    def startable(self, statuses: Mapping[str, StepStatus], going: Sequence[str]) -> list[str]:
        """The steps to add to those `going`: in the plan's order, each whose needs have merged and that fits."""
        used = sum((job.resources for job in self.jobs if job.id in going), Resources())
        chosen: list[str] = []
        for job in self.jobs:
            ready = statuses[job.id] == "pending" and all(statuses[need] == "merged" for need in job.needs)
            fits = len(going) + len(chosen) < self.concurrency and not (used + job.resources).above(
                self.capacity
            )
            if ready and fits:
                chosen.append(job.id)
                used += job.resources
        return chosen

    def with_skips(self, statuses: Mapping[str, StepStatus]) -> dict[str, StepStatus]:
        """A failure skips what depends on it, and nothing else."""
        marked = dict(statuses)
        while newly := [
            job.id
            for job in self.jobs
            if marked[job.id] == "pending"
            and any(marked[need] in ("failed", "skipped") for need in job.needs)
        ]:
            marked |= dict.fromkeys(newly, "skipped")
        return marked
