"""Opening a run: a start, a fork and a resume each end in a journal entry to interpret from."""

from towpath.activities.admission.fork import fork_journal
from towpath.activities.admission.freeze_definition import Admission, freeze_definition
from towpath.activities.admission.resolve_request import resolve_request
from towpath.activities.agent.engines import check_installed, engine_of, fit_agents, require_extra
from towpath.activities.agent.provider.connections import check_personal, connection_of, workers_key
from towpath.activities.delivery.forge.connect import forge_for
from towpath.activities.operations.webhooks import announce
from towpath.activities.planning.admit_plan_run import admit_plan_run
from towpath.activities.planning.admit_planner import admit_planner
from towpath.activities.planning.planner_step import log_finish
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.runtime.file_stores import FileStore
from towpath.activities.runtime.telemetry import trace_id
from towpath.activities.workspace.checkout import check_allowed
from towpath.activities.workspace.git import user_repo
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.git.refs import tip_of
from towpath.activities.workspace.sandbox.protocol import require_working
from towpath.contracts.delivery import SCORE_STEP
from towpath.contracts.errors import Conflict, Error, NotFound, Refused, TowpathError
from towpath.contracts.events import event_of
from towpath.contracts.money import Budget
from towpath.contracts.names import branch_of
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.plans import PlanRequest, PlanRunRequest
from towpath.contracts.requests import ForkRequest, Marks, ResumeRequest, StartRequest, conflict_between
from towpath.contracts.run.decisions import asked_by, is_repeat
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.fork_points import rewind_to
from towpath.contracts.run.journal import Admitted, Ended, Entry, Noticed, Resumed, RunInfo
from towpath.contracts.run.workspace import workspace_of
from towpath.contracts.state import Delivery
from towpath.contracts.temporal.activity_stubs import OpenedRun, OpenRequest
from towpath.contracts.text import preview
from towpath.store.journals import RunRow


async def open_run(worker: WorkerContext, opening: OpenRequest) -> OpenedRun:
    journals, fork = worker.store.journals, opening.restart.fork
    run = await journals.run(opening.run)
    if opening.restart.resume:
        if run is None:
            raise NotFound(f"there is no run {opening.run} to resume")
        return await _resume(worker, run, opening.restart.resume)
    request = fork or opening.start
    assert request
    if run is None:
        if isinstance(request, ForkRequest):
            definition, budget, shared, entries = await fork_journal(worker, opening, request)
            await _check(worker, opening.run, _fitted(worker, definition, budget))
        else:
            admission = await _prepare(worker, opening, request)
            admission.definition = admission.definition.but(credential=request.credential)
            definition, shared, entries = admission.definition, None, await _admit(worker, opening, admission)
        row = RunRow(
            opening.run,
            definition.source.family,
            fork.source if fork else None,
            opening.execution,
            request.arguments(),
        )
        run = await journals.create(row, shared, entries)
    if conflict := conflict_between(run.id, run.arguments, request.arguments()):
        raise Conflict(conflict)
    if run.execution == opening.execution:
        opened = await _opened(worker, run, run.head)
        # A fork that is paused, or a run that ends at once.
        if opened.position.pause or opened.position.ended:
            for name, entry in (await journals.entries(run.head))[-2:]:
                if entry.kind in ("forked", "ended"):
                    await announce(worker, event_of(entry, name, run.id, 0, opening.at), request.labels)
        return opened
    # It was started before, and Temporal has dropped that history since.
    opened = await _opened(worker, run, await journals.last_head(run.id))
    return opened.but(repeat=True)


async def _opened(worker: WorkerContext, run: RunRow, head: str) -> OpenedRun:
    position = (await worker.store.journals.load(head)).position
    return OpenedRun(
        head=head, position=position, usage=await worker.store.spending.usage(run.id), arguments=run.arguments
    )


async def _prepare(
    worker: WorkerContext, opening: OpenRequest, request: StartRequest | PlanRequest | PlanRunRequest
) -> Admission:
    if isinstance(request, PlanRequest):
        return await admit_planner(worker, opening, request)
    if isinstance(request, PlanRunRequest):
        return await admit_plan_run(worker, opening, request)
    followed = await _followed(worker, request)
    if followed:
        request = request.but(base=followed.commit, into=followed.into, working_configuration=True)
    resolved = await resolve_request(worker.settings, request)
    name = request.pipeline if isinstance(request.pipeline, str) else resolved.pipeline.id
    admission = await freeze_definition(worker, opening, resolved, request.task, name, request.unattended)
    admission.definition = admission.definition.but(
        follows=followed.branch if followed and resolved.mode == "pr" else None
    )
    if request.stands_on:
        await worker.store.deliveries.stack(opening.run, request.stands_on)
    return admission


async def _followed(worker: WorkerContext, request: StartRequest) -> Delivery | None:
    if request.follows is None:
        return None
    resolved = (await worker.store.deliveries.of([request.follows])).get(request.follows, [])
    if (
        len(resolved) != 1
        or resolved[0].state != "pr_open"
        or request.base
        or not isinstance(request.repo, str)
    ):
        raise Refused(
            f"a follow-up takes one repository and no base, and run {request.follows} must have an open pull request"
        )
    if resolved[0].repo != await user_repo.locate(request.repo):
        raise Refused(f"run {request.follows} delivered to {resolved[0].repo}")
    # From the branch as it is now: earlier follow-ups, or people, may have added to it.
    one = resolved[0].but(commit=await tip_of(resolved[0].repo, resolved[0].branch) or resolved[0].commit)
    mirror, there = (
        Mirror(worker.settings.home, one.repo),
        await (await forge_for(worker.settings, one.repo)).branch_tip(one.branch),
    )
    await mirror.fetch(one.commit)
    if there and (await mirror.git.run("merge-base", "--is-ancestor", there, one.commit)).code:
        raise Refused(
            f"the pull request has commits that {one.repo} lacks; run `git fetch origin {one.branch}:{one.branch}`"
        )
    return one


async def _admit(worker: WorkerContext, opening: OpenRequest, admission: Admission) -> list[Entry]:
    source, budget = admission.definition.source, admission.budget.explicit()
    await _check(worker, opening.run, definition := _fitted(worker, admission.definition, budget))
    definition = definition.but(agents=await worker.mcp.frozen(definition.agents))
    origin = RunInfo(
        definition=admission.facts.blob(definition),
        pipeline=admission.name,
        task=preview(definition.task),
        repo=source.repo,
        base=source.base,
        family=source.family,
        review=definition.pipeline.review,
        kind="planner" if definition.planning else "pipeline",
        plan=admission.plan,
        mode=admission.mode,
        skills=definition.skills,
        credential=definition.credential,
        marks=opening.start.marks if opening.start else Marks(),
    )
    await worker.store.facts.save(admission.facts)
    step, workspace = definition.pipeline.steps[0].id, workspace_of(source.origin)
    entries: list[Entry] = [
        Admitted(
            run=opening.run,
            origin=origin,
            step=step,
            workspace=workspace,
            budget=budget,
            at=opening.at,
            trace=trace_id(),
            last=SCORE_STEP if admission.mode in ("auto", "dry-run") else None,
        )
    ]
    entries += [Noticed(text=text) for text in admission.notices]
    if admission.failure:
        entries.append(Ended(status="failed", error=admission.failure))
        await log_finish(worker, FoldedJournal.of(entries))
    return entries


def _fitted(worker: WorkerContext, definition: Definition, budget: Budget) -> Definition:
    return definition.but(agents=fit_agents(worker.settings, definition.pipeline, definition.agents, budget))


async def _check(worker: WorkerContext, run: str, definition: Definition) -> None:
    """Refuse now what would otherwise fail after money was spent."""
    steps = {path: step for path, step in definition.pipeline.walk() if step.enabled}
    agents = [agent for path, agent in definition.agents.items() if path in steps]
    network = any(agent.permissions.network for agent in agents) or any(
        getattr(s, "network", False) for s in steps.values()
    )
    check_allowed(worker.settings, definition.environment, network)
    for agent in agents:
        check_installed(engine := engine_of(worker.settings, agent.engine))
        if agent.tools:
            require_extra("mcp")
        if definition.credential:
            check_personal(worker.settings, agent.connection)
        elif not engine.dialect:
            worker.clients.get(agent.connection)
        elif agent.connection:
            workers_key(agent.connection, connection_of(worker.settings, agent.connection))
    for path, step in steps.items():
        if store := definition.literal(path, getattr(step, "store", None)):
            FileStore(worker.settings, store)
    if definition.planning:
        return
    require_working(worker.sandbox)
    branch = f"refs/heads/{branch_of(run)}"
    for member in definition.source.parts:
        # A branch cannot be made where one is named like its folder, or inside it.
        taken = await user_repo.refs_of(member.repo, "refs/heads/towpath", branch, f"{branch}/*")
        if ours := [ref.removeprefix("refs/heads/") for ref in taken if ref.startswith("refs/heads/towpath")]:
            raise Refused(
                f"{member.repo} has a branch {ours[0]}, so {branch_of(run)} cannot be made; "
                "rename it, or choose another id",
                "branch_exists",
            )


async def _resume(worker: WorkerContext, run: RunRow, request: ResumeRequest) -> OpenedRun:
    journals = worker.store.journals
    head = request.head or await journals.last_head(run.id)
    journal, opened = await journals.load(head), await _opened(worker, run, head)
    position = journal.position
    try:
        if position.run != run.id:
            raise NotFound(f"that journal is not the one of {run.id}")
        if is_repeat(position.requests, request) or (position.ended and position.ended.status == "succeeded"):
            return (await _still_ended(worker, run, opened)).but(repeat=True)
        if position.ended and position.ended.error and position.ended.error.code == "invalid_parent":
            raise Refused(f"run {run.id} has no parent plan to revise; start another")
        if position.ended and position.ended.status == "cancelled":
            raise Refused(f"run {run.id} was cancelled; fork it to go on from its work", "run_ended")
        rewind = rewind_to(journal, request.from_step) if request.from_step else None
    except TowpathError as refusal:
        return (await _still_ended(worker, run, opened)).but(refusal=refusal.error)
    resumed = Resumed(
        asked=asked_by(request), budget=request.budget.over(position.budget), rewind=rewind, trace=trace_id()
    )
    return await _opened(worker, run, await journals.append(run.id, head, [resumed]))


async def _still_ended(worker: WorkerContext, run: RunRow, opened: OpenedRun) -> OpenedRun:
    """A run that Temporal ended has no entry that says so, and without one it would go on."""
    if opened.position.ended:
        return opened
    error = Error(code="terminated", message="its workflow was ended in Temporal", retryable=True)
    return await _opened(
        worker,
        run,
        await worker.store.journals.append(run.id, opened.head, [Ended(status="failed", error=error)]),
    )
