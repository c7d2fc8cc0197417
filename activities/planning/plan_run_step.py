"""The step that runs a plan: merge what has finished, and release what can start."""

from towpath.activities.run.context import Next, Visit
from towpath.contracts.errors import Error
from towpath.contracts.pipeline.steps import MapStep
from towpath.contracts.planner.scheduling import Execution
from towpath.contracts.run.journal import Branched, Released, Result
from towpath.contracts.run.workspace import snapshot_of, workspace_of
from towpath.contracts.state import StepStatus
from towpath.contracts.text import listing

_TRIES = 2
"""A step that conflicts is done once more, from the merged files."""


async def advance(visit: Visit, step: MapStep) -> Next:
    execution, attempt, position = visit.definition.execution, visit.attempt, visit.sight.position
    assert execution
    if attempt.branches is None:
        return Branched(attempt=attempt.id, scopes=[], step="", staged=True)
    latest = {job.id: scope for scope in attempt.branches.scopes if (job := execution.job_of(scope))}
    statuses: dict[str, StepStatus] = {job.id: "pending" for job in execution.jobs}
    joined: dict[str, bool] = {}
    for name, scope in latest.items():
        if (left := position.frames[scope].left) is None:
            statuses[name] = "running" if scope in attempt.going else "pending"
        elif left.outcome != "ok":
            statuses[name] = "failed"
        else:
            if scope not in attempt.joined:
                joined[scope] = await _merge(visit, name, scope)
            merged = (attempt.joined | joined)[scope]
            statuses[name] = (
                "merged" if merged else "pending" if _conflicts(visit, name, joined) < _TRIES else "failed"
            )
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
        return Released(
            attempt=attempt.id,
            workspace=visit.workspace,
            joined=joined,
            opened=opened,
            going=running,
            statuses=changed,
        )
    return _result(visit, execution, statuses, latest)


async def _merge(visit: Visit, name: str, scope: str) -> bool:
    snapshots, ours = visit.sight.snapshots, snapshot_of(visit.workspace)
    theirs = snapshot_of(visit.sight.position.frames[scope].workspace)
    await snapshots.ensure(ours, theirs)
    merged = await snapshots.merge(ours, theirs, visit.facts)
    if isinstance(merged, list):
        visit.notices.append(
            f"step {name} conflicted with an earlier one in {listing(merged)}, so that try was dropped"
        )
        return False
    visit.workspace = workspace_of(merged)
    return True


def _conflicts(visit: Visit, name: str, now: dict[str, bool]) -> int:
    execution = visit.definition.execution
    assert execution
    joins = [*(entry.joined for entry in visit.sight.record.fresh() if isinstance(entry, Released)), now]
    return sum(
        not merged and (job := execution.job_of(scope)) is not None and job.id == name
        for some in joins
        for scope, merged in some.items()
    )


def _result(
    visit: Visit, execution: Execution, statuses: dict[str, StepStatus], latest: dict[str, str]
) -> Result:
    named = {
        status: [name for name in statuses if statuses[name] == status] for status in set(statuses.values())
    }
    summary = f"{len(named.get('merged', []))} of {len(execution.jobs)} steps merged"
    if "failed" not in named:
        return visit.result("ok", summary)
    left = visit.sight.position.frames[latest[named["failed"][0]]].left
    reason = left.error.message if left and left.error else "it conflicts with another step"
    skipped = f"; skipped: {listing(named['skipped'])}" if "skipped" in named else ""
    message = f"partial result: {summary}; failed: {listing(named['failed'])} ({reason}){skipped}"
    return visit.result(
        "fail", message, error=Error(code="partial", message=message, retryable=True), binding=True
    )
