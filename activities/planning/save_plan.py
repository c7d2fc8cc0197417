"""The `save_plan` activity, with which a planner run ends."""

from datetime import UTC, datetime

import asyncpg
import structlog

from towpath.activities.context import WorkerContext
from towpath.activities.planning.planner_step import accepted_plan
from towpath.activities.planning.subjects.idea import bootstrap
from towpath.activities.run.context import RunContext
from towpath.contracts.errors import error_for
from towpath.contracts.plans import StoredPlan, plan_id
from towpath.contracts.run.journal import Ended
from towpath.contracts.temporal.activity_stubs import Settled, StepCall
from towpath.contracts.text import preview

log = structlog.get_logger()


async def save_plan(worker: WorkerContext, call: StepCall) -> Settled:
    run = await RunContext.load(worker, call.head)
    planning = run.definition.planning
    run_id = run.id
    project = run.definition.source.repo
    assert planning
    plan = StoredPlan(
        id=plan_id(project, run_id),
        location=project,
        subject=planning.ground.subject,
        snapshot=planning.snapshot,
        parent=planning.parent,
        run=run_id,
        goal=run.definition.task,
        at=datetime.now(UTC),
        plan=await accepted_plan(run),
        statements=run.statements(),
    )
    try:
        plan = await worker.store.plans.save(plan)
    except asyncpg.PostgresError:
        log.exception("plan not saved", run=run_id)
        message = (
            "the plan could not be saved, and the worker's log says why; resume saves it with no model call"
        )
        return Settled(ended=Ended(status="failed", error=error_for("save_failed", message)))
    if plan.subject == "idea":
        await bootstrap(run.definition, plan.plan, run_id)
    return Settled(
        ended=Ended(status="succeeded", summary=f"{plan.id}: {preview(plan.plan.title)}", plan=plan.id)
    )
