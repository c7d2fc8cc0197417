"""Opening a run: a start, a fork and a resume each end in a journal entry to interpret from."""

from towpath.activities.admission.fork import branch_off
from towpath.activities.admission.freeze_definition import Draft, draft_of
from towpath.activities.admission.resolve_request import study
from towpath.activities.agent.engines import all_fitted, check_installed, engine_of, require_extra
from towpath.activities.agent.provider.connections import check_personal, connection_of, workers_key
from towpath.activities.delivery.forge.github import Forge
from towpath.activities.operations.webhooks import announce
from towpath.activities.planning.admit_plan_run import admit_execution
from towpath.activities.planning.admit_planner import admit_planner
from towpath.activities.planning.planner_step import log_finish
from towpath.activities.runtime.context import Host
from towpath.activities.runtime.file_stores import FileStore
from towpath.activities.runtime.telemetry import trace_id
from towpath.activities.workspace.checkout import check_allowed
from towpath.activities.workspace.git import user_repo
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.git.refs import tip_of
from towpath.contracts.delivery import SCORE_STEP
from towpath.contracts.errors import Conflict, Error, NotFound, Refused, TowpathError
from towpath.contracts.events import event_of
from towpath.contracts.money import Budget
from towpath.contracts.names import branch_of
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.plans import PlanRequest, PlanRunRequest
from towpath.contracts.requests import ForkRequest, Marks, ResumeRequest, StartRequest, conflict_between
from towpath.contracts.run.decisions import asked_by, is_repeat
from towpath.contracts.run.folded_journal import Record
from towpath.contracts.run.fork_points import rewind_to
from towpath.contracts.run.journal import Admitted, Ended, Entry, Noticed, Origin, Resumed
from towpath.contracts.run.workspace import workspace_of
from towpath.contracts.state import Delivery
from towpath.contracts.temporal.activity_stubs import Opened, Opening
from towpath.contracts.text import preview
from towpath.store.journals import RunRow


async def open_run(host: Host, opening: Opening) -> Opened:
    journals, fork = host.store.journals, opening.restart.fork
    run = await journals.run(opening.run)
    if opening.restart.resume:
        if run is None:
            raise NotFound(f"there is no run {opening.run} to resume")
        return await _resume(host, run, opening.restart.resume)
    request = fork or opening.start
    assert request
    if run is None:
        if isinstance(request, ForkRequest):
            definition, budget, shared, entries = await branch_off(host, opening, request)
            await _check(host, opening.run, _fitted(host, definition, budget))
        else:
            draft = await _draft(host, opening, request)
            draft.definition = draft.definition.but(credential=request.credential)
            definition, shared, entries = draft.definition, None, await _admit(host, opening, draft)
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
        opened = await _opened(host, run, run.head)
        # A fork that is paused, or a run that ends at once.
        if opened.position.pause or opened.position.ended:
            for name, entry in (await journals.chain(run.head))[-2:]:
                if entry.kind in ("forked", "ended"):
                    await announce(host, event_of(entry, name, run.id, 0, opening.at), request.labels)
        return opened
    # It was started before, and Temporal has dropped that history since.
    opened = await _opened(host, run, await journals.last_head(run.id))
    return opened.but(repeat=True)


async def _opened(host: Host, run: RunRow, head: str) -> Opened:
    position = (await host.store.journals.record(head)).position
    return Opened(
        head=head, position=position, usage=await host.store.spending.usage(run.id), arguments=run.arguments
    )


async def _draft(host: Host, opening: Opening, request: StartRequest | PlanRequest | PlanRunRequest) -> Draft:
    if isinstance(request, PlanRequest):
        return await admit_planner(host, opening, request)
    if isinstance(request, PlanRunRequest):
        return await admit_execution(host, opening, request)
    followed = await _followed(host, request)
    if followed:
        request = request.but(base=followed.commit, into=followed.into, working_configuration=True)
    found = await study(host.policy, request)
    name = request.pipeline if isinstance(request.pipeline, str) else found.pipeline.id
    draft = await draft_of(host, opening, found, request.task, name, request.unattended)
    draft.definition = draft.definition.but(
        follows=followed.branch if followed and found.mode == "pr" else None
    )
    if request.stands_on:
        await host.store.deliveries.stack(opening.run, request.stands_on)
    return draft


async def _followed(host: Host, request: StartRequest) -> Delivery | None:
    if request.follows is None:
        return None
    found = (await host.store.deliveries.of([request.follows])).get(request.follows, [])
    if len(found) != 1 or found[0].state != "pr_open" or request.base or not isinstance(request.repo, str):
        raise Refused(
            f"a follow-up takes one repository and no base, and run {request.follows} must have an open pull request"
        )
    if found[0].repo != await user_repo.locate(request.repo):
        raise Refused(f"run {request.follows} delivered to {found[0].repo}")
    # From the branch as it is now: earlier follow-ups, or people, may have added to it.
    one = found[0].but(commit=await tip_of(found[0].repo, found[0].branch) or found[0].commit)
    mirror, there = (
        Mirror(host.policy.home, one.repo),
        await (await Forge.of(host.policy, one.repo)).tip(one.branch),
    )
    await mirror.fetch(one.commit)
    if there and (await mirror.git.attempt("merge-base", "--is-ancestor", there, one.commit)).code:
        raise Refused(
            f"the pull request has commits that {one.repo} lacks; run `git fetch origin {one.branch}:{one.branch}`"
        )
    return one


async def _admit(host: Host, opening: Opening, draft: Draft) -> list[Entry]:
    source, budget = draft.definition.source, draft.budget.explicit()
    await _check(host, opening.run, definition := _fitted(host, draft.definition, budget))
    definition = definition.but(agents=await host.servers.frozen(definition.agents))
    origin = Origin(
        definition=draft.facts.blob(definition),
        pipeline=draft.name,
        task=preview(definition.task),
        repo=source.repo,
        base=source.base,
        family=source.family,
        review=definition.pipeline.review,
        kind="planner" if definition.planning else "pipeline",
        plan=draft.plan,
        mode=draft.mode,
        skills=definition.skills,
        credential=definition.credential,
        marks=opening.start.marks if opening.start else Marks(),
    )
    await host.store.facts.save(draft.facts)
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
            last=SCORE_STEP if draft.mode in ("auto", "dry-run") else None,
        )
    ]
    entries += [Noticed(text=text) for text in draft.notices]
    if draft.failure:
        entries.append(Ended(status="failed", error=draft.failure))
        await log_finish(host, Record.of(entries))
    return entries


def _fitted(host: Host, definition: Definition, budget: Budget) -> Definition:
    return definition.but(agents=all_fitted(host.policy, definition.pipeline, definition.agents, budget))


async def _check(host: Host, run: str, definition: Definition) -> None:
    """Refuse now what would otherwise fail after money was spent."""
    steps = {path: step for path, step in definition.pipeline.walk() if step.enabled}
    agents = [agent for path, agent in definition.agents.items() if path in steps]
    network = any(agent.permissions.network for agent in agents) or any(
        getattr(s, "network", False) for s in steps.values()
    )
    check_allowed(host.policy, definition.environment, network)
    for agent in agents:
        check_installed(engine := engine_of(host.policy, agent.engine))
        if agent.tools:
            require_extra("mcp")
        if definition.credential:
            check_personal(host.policy, agent.connection)
        elif not engine.dialect:
            host.clients.get(agent.connection)
        elif agent.connection:
            workers_key(agent.connection, connection_of(host.policy, agent.connection))
    for path, step in steps.items():
        if store := definition.literal(path, getattr(step, "store", None)):
            FileStore(host.policy, store)
    if definition.planning:
        return
    host.sandbox.require()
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


async def _resume(host: Host, run: RunRow, request: ResumeRequest) -> Opened:
    journals = host.store.journals
    head = request.head or await journals.last_head(run.id)
    record, opened = await journals.record(head), await _opened(host, run, head)
    position = record.position
    try:
        if position.run != run.id:
            raise NotFound(f"that journal is not the one of {run.id}")
        if is_repeat(position.requests, request) or (position.ended and position.ended.status == "succeeded"):
            return (await _still_ended(host, run, opened)).but(repeat=True)
        if position.ended and position.ended.error and position.ended.error.code == "invalid_parent":
            raise Refused(f"run {run.id} has no parent plan to revise; start another")
        if position.ended and position.ended.status == "cancelled":
            raise Refused(f"run {run.id} was cancelled; fork it to go on from its work", "run_ended")
        rewind = rewind_to(record, request.from_step) if request.from_step else None
    except TowpathError as refusal:
        return (await _still_ended(host, run, opened)).but(refusal=refusal.error)
    resumed = Resumed(
        asked=asked_by(request), budget=request.budget.over(position.budget), rewind=rewind, trace=trace_id()
    )
    return await _opened(host, run, await journals.append(run.id, head, [resumed]))


async def _still_ended(host: Host, run: RunRow, opened: Opened) -> Opened:
    """A run that Temporal ended has no entry that says so, and without one it would go on."""
    if opened.position.ended:
        return opened
    error = Error(code="terminated", message="its workflow was ended in Temporal", retryable=True)
    return await _opened(
        host,
        run,
        await host.store.journals.append(run.id, opened.head, [Ended(status="failed", error=error)]),
    )
