"""The `open_watch` activity, which refuses a watch whose runs would be refused."""

from towpath.activities.admission.delivery_access import check_pull_request
from towpath.activities.admission.resolve_request import resolve_request
from towpath.activities.context import WorkerContext
from towpath.activities.forge.connect import forge_for
from towpath.contracts.errors import Refused
from towpath.contracts.money import DEFAULT_MAX_COST
from towpath.contracts.watch import Watch, WatchInput


async def open_watch(worker: WorkerContext, given: WatchInput) -> Watch:
    assert given.watch
    request = given.request
    forge = await forge_for(worker.settings, request.repo)
    resolved = await resolve_request(worker.settings, request.start_request("An issue"))
    if resolved.mode != "pr" or resolved.project.pull_request.upstream:
        raise Refused(
            "a watch needs pull requests in its own repository, which the settings forbid", "not_allowed"
        )
    branch = resolved.project.commit.branch_of(given.watch.id)
    await check_pull_request(worker.settings, resolved.members[0], branch, upstream=False)
    await forge.tracker.labelled(request.label)
    await forge.tracker.can_write(forge.owner)
    return given.watch.but(
        status="watching",
        repo=request.repo,
        max_cost=None if request.max_cost == "unlimited" else request.max_cost,
        max_run_cost=request.max_run_cost or resolved.budget.cost_cap or DEFAULT_MAX_COST,
        max_runs=request.max_runs,
        poll=request.poll or worker.settings.pull_poll,
        error=None,
    )
