"""Chains: specs that run one at a time, each on the one before."""

import heapq
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from towpath.contracts import limits
from towpath.contracts.base import Input, added_field
from towpath.contracts.money import Budget
from towpath.contracts.pipeline.base_step import Command, Label
from towpath.contracts.requests import (
    Base,
    PipelineFile,
    Repo,
    Request,
    RunRequest,
    Task,
)

SpecId = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,59}$")]
Mode = Literal["stack", "integrate"]


class ChainSpec(Input):
    id: SpecId
    task: Task = Field(default="", description="Required, unless there is an `issue`.")
    needs: list[SpecId] = []
    order: float = 0
    pipeline: Label | None = Field(default=None, description="A name. The chain's if left out.")
    checks: list[Command] | None = Field(
        default=None, max_length=100, description="The project's if left out."
    )
    acceptance_criteria: list[Annotated[str, Field(pattern=r"\S")]] = added_field(
        [], description="An agent judges the finished spec on each of these."
    )
    issue: int | None = added_field(
        None,
        ge=1,
        lt=2**31,
        description="The forge's issue whose text is the task. Merging the spec closes it.",
    )


class ChainFile(Input):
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
    ordered = []
    forced = []
    while left:
        if not ready:
            # Follow needs until one comes round again: only a member of a cycle may jump its queue.
            path = [min((spec.order, spec.id) for spec in left.values())[1]]
            while (need := min(unmet[path[-1]])) not in path:
                path.append(need)
            ready = [min((left[name].order, name) for name in path[path.index(need) :])]
            forced.append(ready[0][1])
            unmet[ready[0][1]] = set()
        spec = left.pop(heapq.heappop(ready)[1])
        ordered.append(spec)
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
    deliver: Literal["manual", "pr"] = added_field("manual")


class Redo(Input):
    spec: SpecId
    task: Task | None = None


class Control(Request):
    """A person's request to a chain."""

    incidental = {"request_id", "by"}

    request_id: Label
    resume: bool = False
    budget: Budget = Budget()
    checkpoints: bool | None = None
    redo: Redo | None = None
    by: Label | None = added_field(None)
