"""The `open_chain` activity: checks a chain's request, and freezes its specs."""

import asyncio

from temporalio import activity

from towpath.activities.admission.delivery_access import check_pull_request
from towpath.activities.admission.repo_config import dirty_checkout_notices, pin_repo_config
from towpath.activities.context import WorkerContext
from towpath.activities.forge.connect import forge_for
from towpath.activities.forge.issue_task import task_of_issue
from towpath.client.transport import translated
from towpath.contracts.chains import ChainFile, ChainSpec, in_order
from towpath.contracts.errors import InvalidInput
from towpath.contracts.files import Attachment
from towpath.contracts.planner.rendering import milestone_of, task_of
from towpath.contracts.run.chain_position import (
    ChainOpening,
    ChainPosition,
    FrozenChain,
)
from towpath.contracts.run.statements import Briefing
from towpath.contracts.run.workspace import Member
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
        await worker.store.plans.note_run(stored, activity.info().workflow_id or "")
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
