"""A run that is about to be admitted."""

import asyncio
from dataclasses import dataclass, field

from towpath.activities.admission.origin import with_grants
from towpath.activities.admission.resolve_request import ResolvedRequest
from towpath.activities.context import WorkerContext
from towpath.activities.delivery import signing
from towpath.activities.workspace import conda
from towpath.activities.workspace.git import user_repo
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.instructions import find_instructions
from towpath.activities.workspace.source import pin_source
from towpath.contracts.commit_messages import peoples_subjects
from towpath.contracts.errors import Error
from towpath.contracts.money import Budget
from towpath.contracts.pipeline.definition import Author, CommitPolicy, Definition, RunKindName
from towpath.contracts.plans import PlanRequest, PlanRunRequest
from towpath.contracts.requests import DeliveryMode, RunRequest, StartRequest
from towpath.contracts.temporal.activity_stubs import OpenRequest
from towpath.language.loading import canonical_hash
from towpath.store.facts import Facts


@dataclass
class Admission:
    definition: Definition
    budget: Budget
    facts: Facts
    name: str
    notices: list[str] = field(default_factory=list)
    mode: DeliveryMode = "manual"
    plan: str | None = None
    failure: Error | None = None
    """An error with which the run ends as soon as it is admitted."""


async def freeze_definition(
    worker: WorkerContext,
    opening: OpenRequest,
    resolved: ResolvedRequest,
    task: str,
    name: str,
    unattended: bool,
) -> Admission:
    facts = Facts(opening.run)
    notices = list(resolved.notices)
    first = resolved.members[0]
    mirror = Mirror(worker.settings.home, first.repo)
    source, (author, email), sign, recent, instructions = await asyncio.gather(
        pin_source(worker.machine, resolved.members, resolved.project.exclude, facts, notices),
        user_repo.identity(first.repo),
        signing.is_wanted(first.repo),
        mirror.git.remembering(first.base).run(
            "log", "-100", "--no-merges", "--format=%an <%ae>%x09%s", first.base
        ),
        find_instructions(worker.settings.home, resolved.trusted or resolved.members, opening.at),
    )
    if not (worker.sandbox.confined or resolved.environment.image):
        notices.append("commands run with no sandbox, as the worker's operator chose")
    definition = Definition(
        pipeline=resolved.pipeline,
        hash=canonical_hash(resolved.pipeline),
        agents=resolved.agents,
        checks=resolved.checks,
        environment=with_grants(
            await conda.with_builds(worker.settings, resolved.environment), resolved.agents, resolved.origin
        ),
        task=task,
        variables=resolved.variables,
        source=source.but(
            trusted_base=resolved.origin.trusted_base, by_strangers=resolved.origin.by_strangers
        ),
        author=Author(name=author, email=email, date=opening.at),
        unattended=unattended,
        merge=resolved.project.merge,
        pull=resolved.pull,
        work=resolved.work,
        recipe=resolved.project.environment,
        skills=resolved.skills,
        instructions=instructions,
        commit=CommitPolicy(
            settings=resolved.project.commit,
            pull=resolved.project.pull_request,
            sign=sign,
            recent=peoples_subjects(recent.stdout.decode(errors="replace")),
        ),
    )
    return Admission(definition, resolved.budget, facts, name, notices, mode=resolved.mode)


async def admit_request(worker: WorkerContext, opening: OpenRequest, request: RunRequest) -> Admission:
    """Have the request's kind of run admit it."""
    kind: RunKindName = "pipeline"
    if isinstance(request, PlanRequest):
        kind = "planner"
    elif isinstance(request, PlanRunRequest):
        kind = "plan_run"
    elif isinstance(request, StartRequest) and request.trial:
        kind = "trial"
    admission: Admission = await worker.kinds[kind].admit(worker, opening, request)
    return admission
