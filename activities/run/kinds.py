"""The three kinds of run. One interpreter drives them all, and this table holds all that differs."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from towpath.activities.admission.admit_pipeline import admit_pipeline
from towpath.activities.admission.freeze_definition import Admission
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.tools.dispatch import ToolCall
from towpath.activities.planning import plan_run_step, planner_step
from towpath.activities.planning.admit_plan_run import admit_plan_run
from towpath.activities.planning.admit_planner import admit_planner
from towpath.activities.planning.tools import PlannerToolCall
from towpath.activities.run.context import StepHandler
from towpath.activities.runtime.context import WorkerContext
from towpath.contracts.pipeline.definition import RunKindName
from towpath.contracts.planner.rules import PLANNER_STEP
from towpath.contracts.planner.scheduling import STEPS
from towpath.contracts.plans import PlanRequest, PlanRunRequest
from towpath.contracts.requests import RunRequest, StartRequest
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.state import Kind
from towpath.contracts.temporal.activity_stubs import OpenRequest


async def _do_nothing(worker: WorkerContext, journal: FoldedJournal) -> None:
    return None


@dataclass(frozen=True)
class RunKind:
    request: type[RunRequest]
    admit: Callable[[WorkerContext, OpenRequest, Any], Awaitable[Admission]]
    """Turns a request of that type into a definition."""
    shown_as: Kind = "pipeline"
    handlers: Mapping[str, StepHandler] = field(default_factory=dict)
    """The steps that have a handler of their own, by path."""
    tool_call: Callable[[EffectBuilder], ToolCall] = ToolCall
    delivers: bool = True
    """Whether the run works in a sandbox and ends in a branch."""
    on_end: Callable[[WorkerContext, FoldedJournal], Awaitable[None]] = _do_nothing


RUN_KINDS: dict[RunKindName, RunKind] = {
    "pipeline": RunKind(StartRequest, admit_pipeline),
    "plan_run": RunKind(PlanRunRequest, admit_plan_run, handlers={STEPS: plan_run_step.advance}),
    "planner": RunKind(
        PlanRequest,
        admit_planner,
        shown_as="planner",
        handlers={PLANNER_STEP: planner_step.advance},
        tool_call=PlannerToolCall,
        delivers=False,
        on_end=planner_step.log_finish,
    ),
}


def kind_for_request(request: RunRequest) -> RunKind:
    return next(kind for kind in RUN_KINDS.values() if isinstance(request, kind.request))
