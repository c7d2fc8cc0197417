"""Opening a run: a start, a fork and a resume each end in a journal entry to interpret from."""

from towpath.activities import forks
from towpath.activities.bench import check_allowed
from towpath.activities.git import sources
from towpath.activities.git.origin import take_origin
from towpath.activities.git.sources import Mirror
from towpath.activities.host import Host
from towpath.activities.provider.billing import check_priced
from towpath.activities.study import study
from towpath.contracts.calls import Opened, Opening
from towpath.contracts.cuts import rewind_to
from towpath.contracts.decisions import asked_by, is_repeat
from towpath.contracts.definition import Author, Definition
from towpath.contracts.errors import Conflict, NotFound, Refused, TowpathError
from towpath.contracts.journal import Admitted, Ended, Entry, Noticed, Origin, Resumed
from towpath.contracts.money import Budget
from towpath.contracts.names import branch_of
from towpath.contracts.requests import ResumeRequest, StartRequest, conflict_between
from towpath.contracts.text import preview
from towpath.contracts.workspace import Snapshot, Source, workspace_of
from towpath.language.loading import canonical_hash
from towpath.store.facts import Facts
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
        if isinstance(request, StartRequest):
            definition, budget, entries = await _admit(host, opening, request)
            shared = None
        else:
            definition, budget, shared, entries = await forks.branch_off(host, opening, request)
            await _check(host, opening.run, definition, budget)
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
        return await _opened(host, run, run.head)
    # It was started before, and Temporal has dropped that history since.
    opened = await _opened(host, run, await journals.last_head(run.id))
    return opened.but(repeat=True)


async def _opened(host: Host, run: RunRow, head: str) -> Opened:
    position = (await host.store.journals.record(head)).position
    return Opened(
        head=head, position=position, usage=await host.store.spending.usage(run.id), arguments=run.arguments
    )


async def _admit(
    host: Host, opening: Opening, request: StartRequest
) -> tuple[Definition, Budget, list[Entry]]:
    found = await study(host.policy.home, request)
    name, email = await sources.identity(found.repo)
    unknown = Snapshot(commit=found.base, tree="")
    definition = Definition(
        pipeline=found.pipeline,
        hash=canonical_hash(found.pipeline),
        agents=found.agents,
        checks=found.checks,
        environment=found.environment,
        task=request.task,
        variables=found.variables,
        source=Source(repo=found.repo, base=found.base, origin=unknown, family=opening.run),
        author=Author(name=name, email=email, date=opening.at),
        unattended=request.unattended,
    )
    await _check(host, opening.run, definition, found.budget)
    facts, notices = Facts(opening.run), list(found.notices)
    first = await take_origin(host.snapshots(definition.source), facts, notices)
    definition = definition.but(source=definition.source.but(origin=first))
    if not host.sandbox.confined:
        notices.append("commands run with no sandbox, as the worker's operator chose")
    origin = Origin(
        definition=facts.blob(definition),
        pipeline=request.pipeline if isinstance(request.pipeline, str) else found.pipeline.id,
        task=preview(request.task),
        repo=found.repo,
        base=found.base,
        family=opening.run,
        review=found.pipeline.review,
    )
    await host.store.facts.save(facts)
    step = found.pipeline.steps[0].id
    admitted = Admitted(
        run=opening.run,
        origin=origin,
        step=step,
        workspace=workspace_of(first),
        budget=found.budget,
        at=opening.at,
    )
    return definition, found.budget, [admitted, *(Noticed(text=text) for text in notices)]


async def _check(host: Host, run: str, definition: Definition, budget: Budget) -> None:
    """Refuse now what would otherwise fail after money was spent."""
    host.sandbox.require()
    steps = {path: step for path, step in definition.pipeline.walk() if step.enabled}
    agents = [agent for path, agent in definition.agents.items() if path in steps]
    network = any(agent.permissions.network for agent in agents) or any(
        getattr(s, "network", False) for s in steps.values()
    )
    check_allowed(host.policy, definition.environment, network)
    for agent in agents:
        check_priced(host, agent, budget)
        host.clients.get(agent.provider)
    repo, branch = definition.source.repo, f"refs/heads/{branch_of(run)}"
    # A branch cannot be made where one is named like its folder, or inside it.
    taken = await Mirror(host.policy.home, repo).refs("refs/heads/towpath", branch, f"{branch}/*")
    if ours := [ref.removeprefix("refs/heads/") for ref in taken if ref.startswith("refs/heads/towpath")]:
        raise Refused(
            f"{repo} has a branch {ours[0]}, so {branch_of(run)} cannot be made; rename it, or choose another id",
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
        if position.ended and (is_repeat(position.requests, request) or position.ended.status == "succeeded"):
            return opened.but(repeat=True)
        if position.ended and position.ended.status == "cancelled":
            raise Refused(f"run {run.id} was cancelled; fork it to go on from its work", "run_ended")
        rewind = rewind_to(record, request.from_step) if request.from_step else None
    except TowpathError as refusal:
        if position.ended is None:
            head = await journals.append(run.id, head, [Ended(status="failed", error=refusal.error)])
        return (await _opened(host, run, head)).but(refusal=refusal.error)
    resumed = Resumed(asked=asked_by(request), budget=request.budget.over(position.budget), rewind=rewind)
    return await _opened(host, run, await journals.append(run.id, head, [resumed]))
