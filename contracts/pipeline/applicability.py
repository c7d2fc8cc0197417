"""Whether a step applies to a task, by the task's estimate and its services."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from towpath.contracts.base import Input

Work = Literal["frontend", "backend"]
Score = Annotated[float, Field(ge=0, le=1)]
AXES = ("complexity", "risk", "impact")


class Gate(Input):
    """The step runs when any one of the minimums is met."""

    complexity: Score | None = None
    risk: Score | None = None
    impact: Score | None = None
    unestimated: Literal["run", "skip"] = Field(default="run", description="When there is no estimate.")
    work: Work | None = Field(default=None, description="Only for tasks with a service of this kind.")

    @property
    def minimums(self) -> dict[str, float]:
        return {axis: least for axis in AXES if (least := getattr(self, axis)) is not None}


def why_skipped(gate: Gate, estimate: object, work: Sequence[Work]) -> str | None:
    """Say why the gate skips its step, if it does. `work` is empty when the kind of work is not known."""
    if gate.work and work and gate.work not in work:
        return f"it applies only to {gate.work} work"
    if not gate.minimums:
        return None
    given = estimate if isinstance(estimate, dict) else {}
    scores = {axis: given[axis] for axis in gate.minimums if type(given.get(axis)) in (int, float)}
    if any(score >= gate.minimums[axis] for axis, score in scores.items()):
        return None
    if len(scores) < len(gate.minimums):
        return "there is no estimate" if gate.unestimated == "skip" else None
    return "the estimate is below its minimums: " + ", ".join(
        f"{axis} {score:g} < {gate.minimums[axis]:g}" for axis, score in scores.items()
    )
