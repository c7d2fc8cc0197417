"""The step that runs a plan: merge what has finished, and release what can start."""

from towpath.activities.run.context import NextEntry, StepContext
from towpath.contracts.errors import error_for
from towpath.contracts.pipeline.steps import MapStep
from towpath.contracts.planner.scheduling import Execution
from towpath.contracts.run.journal import Branched, BranchesReleased, Result
from towpath.contracts.run.workspace import snapshot_of, workspace_of
from towpath.contracts.state import StepStatus
from towpath.contracts.text import listing

_TRIES = 2
"""A step that conflicts is done once more, from the merged files."""


async def advance(context: StepContext, step: MapStep) -> NextEntry:
    execution = context.definition.execution
    attempt = context.attempt
    position = context.run.position
    assert execution
    if attempt.branches is None:
        return Branched(attempt=attempt.id, scopes=[], step="", staged=True)
    latest = {job.id: scope for scope in attempt.branches.scopes if (job := execution.step_of(scope))}
    statuses: dict[str, StepStatus] = {job.id: "pending" for job in execution.jobs}
    joined: dict[str, bool] = {}
    for name, scope in latest.items():
        left = position.frames[scope].left
        if left is None:
            statuses[name] = "running" if scope in attempt.going else "pending"
        elif left.outcome != "ok":
            statuses[name] = "failed"
        else:
            if scope not in attempt.joined:
                joined[scope] = await _merge(context, name, scope)
            merged = (attempt.joined | joined)[scope]
            if merged:
                statuses[name] = "merged"
            elif _conflicts(context, name, joined) < _TRIES:
                statuses[name] = "pending"
            else:
                statuses[name] = "failed"
    going = [name for name in latest if statuses[name] == "running"]
    opened = {}
    for name in execution.startable(statuses, going):
        if name not in latest or position.frames[latest[name]].left:
            index = list(statuses).index(name)
            tries = sum(execution.index_of(scope) == index for scope in attempt.branches.scopes)
            latest[name] = f"{attempt.id}[{index + tries * len(statuses)}]"
            opened[latest[name]] = step.steps[index].id
        statuses[name] = "running"
    statuses = execution.with_skips(statuses)
    changed = {name: status for name, status in statuses.items() if position.steps.get(name) != status}
    running = [scope for name, scope in latest.items() if statuses[name] == "running"]
    if running or changed or joined:
        return BranchesReleased(
            attempt=attempt.id,
            workspace=context.workspace,
            joined=joined,
            opened=opened,
            going=running,
            statuses=changed,
        )
    return _result(context, execution, statuses, latest)


async def _merge(context: StepContext, name: str, scope: str) -> bool:
    snapshots = context.run.snapshots
    ours = snapshot_of(context.workspace)
    theirs = snapshot_of(context.run.position.frames[scope].workspace)
    await snapshots.ensure(ours, theirs)
    merged = await snapshots.merge(ours, theirs, context.facts)
    if isinstance(merged, list):
        context.notices.append(
            f"step {name} conflicted with an earlier one in {listing(merged)}, so that try was dropped"
        )
        return False
    context.workspace = workspace_of(merged)
    return True


def _conflicts(context: StepContext, name: str, now: dict[str, bool]) -> int:
    execution = context.definition.execution
    assert execution
    joins = [
        *(entry.joined for entry in context.run.journal.fresh() if isinstance(entry, BranchesReleased)),
        now,
    ]
    return sum(
        not merged and (job := execution.step_of(scope)) is not None and job.id == name
        for some in joins
        for scope, merged in some.items()
    )


def _result(
    context: StepContext, execution: Execution, statuses: dict[str, StepStatus], latest: dict[str, str]
) -> Result:
    named = {
        status: [name for name in statuses if statuses[name] == status] for status in set(statuses.values())
    }
    summary = f"{len(named.get('merged', []))} of {len(execution.jobs)} steps merged"
    if "failed" not in named:
        return context.result("ok", summary)
    left = context.run.position.frames[latest[named["failed"][0]]].left
    reason = left.error.message if left and left.error else "it conflicts with another step"
    skipped = f"; skipped: {listing(named['skipped'])}" if "skipped" in named else ""
    message = f"partial result: {summary}; failed: {listing(named['failed'])} ({reason}){skipped}"
    return context.result("fail", message, error=error_for("partial", message), binding=True)
