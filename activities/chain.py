"""The activities of a chain: `open_chain`, `revise_chain`, `examine_spec` and `record_chain`."""

import asyncio
from datetime import UTC, datetime

from towpath.activities.admission.delivery_access import check_pull_request
from towpath.activities.admission.repo_config import dirty_checkout_notices, pin_repo_config
from towpath.activities.delivery.forge.connect import forge_for
from towpath.activities.delivery.forge.issue_task import task_of_issue
from towpath.activities.operations.webhooks import announce
from towpath.activities.run.context import RunContext
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.workspace.git import refs
from towpath.client.transport import translated
from towpath.contracts.chains import ChainFile, ChainSpec, in_order
from towpath.contracts.delivery import DecisionResult
from towpath.contracts.errors import InvalidInput, NotFound
from towpath.contracts.events import chain_event
from towpath.contracts.files import Attachment
from towpath.contracts.money import Budget
from towpath.contracts.planner.rendering import milestone_of, task_of
from towpath.contracts.requests import StartRequest
from towpath.contracts.run.chain_position import (
    ChainMoment,
    ChainOpening,
    ChainPosition,
    FrozenChain,
    Reason,
    Revision,
    SpecStatus,
)
from towpath.contracts.run.statements import Briefing
from towpath.contracts.run.workspace import Member
from towpath.contracts.state import Delivery
from towpath.contracts.temporal.activity_stubs import Done
from towpath.contracts.text import listing
from towpath.language.chains import load_chain
from towpath.store.facts import Facts


async def open_chain(worker: WorkerContext, opening: ChainOpening) -> ChainPosition:
    request = opening.request
    briefing = Briefing()
    if request.file:
        chain = await asyncio.to_thread(load_chain, request.file.name, request.file.content())
    elif request.plan:
        stored = await worker.store.plans.get(request.plan)
        plan = stored.plan
        briefing = Briefing(goal=stored.goal, statements=stored.statements)
        specs = [
            ChainSpec(
                id=step.id,
                task=task_of(plan, step),
                needs=step.depends_on,
                order=index,
                pipeline=step.template,
                checks=step.checks or None,
                acceptance_criteria=step.acceptance_criteria,
            )
            for index, step in enumerate(plan.steps)
        ]
        chain = ChainFile(version=1, milestone=milestone_of(plan), specs=specs)
    else:
        raise InvalidInput("a chain needs a file or a plan")
    mirror, base, files = await pin_repo_config(worker.settings.home, request.repo, request.base)
    project = await files.project()
    for wanted in {
        request.pipeline or chain.pipeline,
        *filter(None, (spec.pipeline for spec in chain.specs)),
    }:
        await files.pipeline(wanted, project)
    specs, forced = await asyncio.to_thread(in_order, chain.specs)
    notices = await dirty_checkout_notices(mirror.repo, base)
    if forced:
        notices.append(
            f"the specs' needs form a cycle, so {listing(forced)} goes before something that it needs"
        )
    branch = await mirror.branch(request.base)
    if request.deliver == "pr":
        if chain.mode != "stack":
            raise InvalidInput(
                "pull requests are stacked, so they take a chain with `mode: stack`", "invalid_chain"
            )
        member = Member(repo=mirror.repo, base=base, branch=branch)
        first = project.commit.branch_of(f"{opening.id}-{specs[0].id}")
        await check_pull_request(worker.settings, member, first, project.pull_request.upstream)
    facts = Facts(opening.id)
    specs, attachments = await _from_issues(worker, opening, specs, facts)
    frozen = facts.blob(
        FrozenChain(
            chain=chain.but(specs=specs),
            request=request.but(file=None),
            branch=branch,
            briefing=briefing,
            attachments=attachments,
        )
    )
    await worker.store.facts.save(facts)
    return ChainPosition(
        id=opening.id,
        frozen=frozen,
        milestone=chain.milestone or (request.file.name if request.file else ""),
        mode=chain.mode,
        repo=mirror.repo,
        base=base,
        started_at=opening.at,
        specs=[spec.id for spec in specs],
        budget=request.budget.over(project.budget).explicit(),
        checkpoints=request.checkpoints,
        notices=notices,
        marks=request.marks,
        task_queue=worker.shared_queue,
    )


async def _from_issues(
    worker: WorkerContext, opening: ChainOpening, specs: list[ChainSpec], facts: Facts
) -> tuple[list[ChainSpec], dict[str, list[Attachment]]]:
    """Give each spec that names an issue its text, before any task of its own, and give their images."""
    if not any(spec.issue for spec in specs):
        return specs, {}
    forge = await forge_for(worker.settings, opening.request.repo)
    filled = []
    attachments = {}
    for spec in specs:
        if spec.issue:
            issue = await forge.tracker.issue(spec.issue)
            if issue is None:
                raise InvalidInput(f"spec {spec.id}: the forge has no issue {spec.issue}", "invalid_chain")
            task, attachments[spec.id] = await task_of_issue(forge, issue, opening.at, facts)
            with translated():
                spec = ChainSpec(**dict(spec) | {"task": f"{task}\n\n{spec.task}".strip()})
        filled.append(spec)
    return filled, attachments


async def revise_chain(worker: WorkerContext, revision: Revision) -> ChainPosition:
    position = revision.position
    redo = revision.redo
    frozen = await worker.store.facts.value(position.frozen, FrozenChain)
    facts = Facts(position.id)
    specs = [
        spec.but(task=redo.task or spec.task) if spec.id == redo.spec else spec for spec in frozen.chain.specs
    ]
    name = facts.blob(frozen.but(chain=frozen.chain.but(specs=specs)))
    await worker.store.facts.save(facts)
    revised = position.redone(redo.spec).but(frozen=name)
    store = worker.store.deliveries
    old = await store.of(position.runs[revised.done :])
    for run, deliveries in old.items():
        await store.save(
            run,
            "replaced",
            "",
            DecisionResult(deliveries=[delivery.but(replaced=True) for delivery in deliveries]),
        )
    merged = [run for run in old if any(one.merged_into and one.merged_into == one.into for one in old[run])]
    if merged:
        return revised.but(
            notices=[*revised.notices, f"a redo does not take back what has merged: {listing(merged)}"][-20:]
        )
    return revised


async def examine_spec(worker: WorkerContext, position: ChainPosition) -> SpecStatus:
    store = worker.store
    run = position.run
    others = [one for one in (*position.earlier, *position.runs) if one != run]
    spent = await store.spending.charged(others)
    cap = position.budget.cost_cap
    launch = SpecStatus(usage=await store.spending.usage(*others, run), spent_before=spent, status="new")
    deliveries = await store.deliveries.of([*position.runs[: position.done], run])
    try:
        ended = (await store.journals.of(run)).position.ended
        error = ended.error.message if ended and ended.error else ""
        launch = launch.but(
            status=ended.status if ended else "running", error=error, delivery=deliveries.get(run, [None])[0]
        )
    except NotFound:
        pass
    if launch.status != "new" and run not in position.runs:
        taken = f"another run has the id {run}; `towpath chain redo` gives the spec a new one"
        return launch.but(status="new", obstacle=("launch_refused", taken))
    stack = {
        run_id: deliveries[run_id][0] for run_id in position.runs[: position.done] if run_id in deliveries
    }
    discarded = [one for one in stack if stack[one].state == "discarded"]
    if discarded:
        name = position.specs[position.runs.index(discarded[0])]
        advice = (
            f"the delivery of {name} was discarded; `towpath chain redo {position.id} {name}` builds it again"
        )
        return launch.but(obstacle=("head_discarded", advice))
    if cap is not None and spent >= cap:
        return launch.but(obstacle=("budget", f"${spent:.2f} of the chain's ${cap:.2f} cost cap is used"))
    launch = launch.but(budget=Budget(max_cost="unlimited" if cap is None else cap - spent))
    if launch.status != "new":
        return launch
    frozen = await store.facts.value(position.frozen, FrozenChain)
    obstacle = await _obstacle(frozen, stack)
    if obstacle:
        return launch.but(obstacle=obstacle)
    beneath = next(reversed(stack), None)
    spec = frozen.chain.specs[position.done]
    if position.mode == "integrate":
        integrated = await refs.tip_of(position.repo, position.integration)
    else:
        integrated = None
    request = StartRequest(
        pipeline=spec.pipeline or frozen.request.pipeline or frozen.chain.pipeline,
        repo=position.repo,
        task=spec.task,
        base=integrated or (stack[beneath].commit if beneath else position.base),
        checks=spec.checks or frozen.request.checks,
        budget=launch.budget,
        into=frozen.branch,
        stands_on=beneath,
        deliver=frozen.request.deliver,
        attachments=frozen.attachments.get(spec.id, []),
        briefing=await _briefing(worker, position, frozen),
        credential=frozen.request.credential,
        **dict(position.marks),
        working_configuration=frozen.request.base is None,
    )
    return launch.but(request=request)


async def _briefing(worker: WorkerContext, position: ChainPosition, frozen: FrozenChain) -> str:
    """Store what the current spec inherits, and give its hash. It may be too large for a Temporal payload."""
    spec = frozen.chain.specs[position.done]
    accounts = {}
    for name, run_id in zip(position.specs[: position.done], position.runs, strict=False):
        if name in spec.needs:
            run = await RunContext.latest(worker, run_id)
            accounts[name] = "\n\n".join((await run.accounts()).values())
    facts = Facts(position.id)
    stored = facts.blob(frozen.briefing.but(accounts=accounts, criteria=spec.acceptance_criteria))
    await worker.store.facts.save(facts)
    return stored


async def _obstacle(frozen: FrozenChain, stack: dict[str, Delivery]) -> tuple[Reason, str] | None:
    head = next(reversed(stack.values()), None)
    if head and head.state != "merged" and await refs.tip_of(head.repo, head.branch) is None:
        return (
            "head_missing",
            f"the branch {head.branch} is gone; put it back at {head.commit[:10]}, or redo its spec",
        )
    undecided = sum(one.state in ("on_review", "pr_open") for one in stack.values())
    if 0 < frozen.chain.max_undecided <= undecided:
        return "too_many_undecided", f"{undecided} deliveries await a decision; merge some, then resume"
    return None


async def record_chain(worker: WorkerContext, moment: ChainMoment) -> Done:
    await worker.store.chains.save(moment)
    await announce(worker, chain_event(moment, 0, datetime.now(UTC)), moment.position.marks)
    return Done()
