"""The kinds of run. This table is the only way from the core to planning and to evaluations."""

from dataclasses import replace
from functools import partial

from towpath.activities.admission.admit_pipeline import admit_pipeline
from towpath.activities.agent.tools.dispatch import ToolCall
from towpath.activities.agent.tools.toolbox import tools_for
from towpath.activities.context import RunKind
from towpath.activities.evals.admit_trial import admit_trial, why_not_in_a_trial
from towpath.activities.planning import plan_run_step, planner_step
from towpath.activities.planning.admit_plan_run import admit_plan_run
from towpath.activities.planning.admit_planner import admit_planner
from towpath.activities.planning.tools import PlannerToolCall, planner_tools
from towpath.contracts.pipeline.definition import RunKindName
from towpath.contracts.planner.rules import PLANNER_STEP
from towpath.contracts.planner.scheduling import STEPS

_PIPELINE = RunKind(admit_pipeline, tools=partial(tools_for, is_helper=True), tool_call=ToolCall)

RUN_KINDS: dict[RunKindName, RunKind] = {
    "pipeline": _PIPELINE,
    "plan_run": replace(_PIPELINE, admit=admit_plan_run, handlers={STEPS: plan_run_step.advance}),
    "trial": replace(_PIPELINE, admit=admit_trial, why_no_branch="a trial", why_skipped=why_not_in_a_trial),
    "planner": RunKind(
        admit_planner,
        tools=planner_tools,
        tool_call=PlannerToolCall,
        shown_as="planner",
        handlers={PLANNER_STEP: planner_step.advance},
        runs_commands=False,
        why_no_branch="a planner's run",
        on_end=planner_step.log_finish,
    ),
}
