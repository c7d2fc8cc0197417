"""A run that is about to be admitted."""

import asyncio
from dataclasses import dataclass, field

from towpath.activities.admission.resolve_request import ResolvedRequest
from towpath.activities.delivery import signing
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.workspace.git import user_repo
from towpath.activities.workspace.git.filters import usable_filters
from towpath.activities.workspace.git.first_snapshot import first_snapshot
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.git.multi_repo import compose
from towpath.activities.workspace.instructions import find_instructions
from towpath.activities.workspace.patterns import anchored
from towpath.contracts.errors import Error
from towpath.contracts.money import Budget
from towpath.contracts.pipeline.definition import Author, CommitPolicy, Definition
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.requests import DeliveryMode
from towpath.contracts.roles import with_helpers
from towpath.contracts.run.workspace import Member, Snapshot, Source
from towpath.contracts.temporal.activity_stubs import OpenRequest
from towpath.contracts.text import preview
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
    members = resolved.members if len(resolved.members) > 1 else []
    base = await compose(Mirror(worker.settings.home, first.repo), members) if members else first.base
    mirror = Mirror(worker.settings.home, first.repo)
    filters, ignored, (author, email), sign, recent, instructions = await asyncio.gather(
        usable_filters(mirror, base, worker.settings.filters),
        _own_excludes(resolved.members),
        user_repo.identity(first.repo),
        signing.is_wanted(first.repo),
        mirror.git.remembering(first.base).run("log", "-12", "--no-merges", "--format=%s", first.base),
        find_instructions(worker.settings.home, resolved.trusted or resolved.members, opening.at),
    )
    source = Source(
        repo=first.repo,
        base=base,
        branch=first.branch,
        members=members,
        exclude=resolved.project.exclude,
        origin=Snapshot(commit=base, tree=""),
        family=opening.run,
        ignored=ignored,
        filters=filters,
        sealed=resolved.sealed,
    )
    source = source.but(origin=await first_snapshot(worker.snapshots(source), facts, notices))
    if not (worker.sandbox.confined or resolved.environment.image):
        notices.append("commands run with no sandbox, as the worker's operator chose")
    definition = Definition(
        pipeline=resolved.pipeline,
        hash=canonical_hash(resolved.pipeline),
        agents=resolved.agents,
        checks=resolved.checks,
        environment=_with_registries(resolved),
        task=task,
        variables=resolved.variables,
        source=source,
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
            recent=[preview(line, 120) for line in recent.stdout.decode(errors="replace").splitlines()],
        ),
    )
    return Admission(definition, resolved.budget, facts, name, notices, mode=resolved.mode)


async def _own_excludes(members: list[Member]) -> list[str]:
    patterns = []
    for member in members:
        for pattern in await user_repo.own_excludes(member.repo):
            patterns.append(anchored(member.folder, pattern) if member.folder else pattern)
    return patterns


def _with_registries(resolved: ResolvedRequest) -> Environment:
    """An agent that has only the registries must not get further by changing what `setup` does."""
    agents = [agent.permissions for agent in with_helpers(resolved.agents.values())]
    steps = [step.uses_network for _, step in resolved.pipeline.walk()]
    writers = [one.network for one in agents if one.access == "write"]
    return resolved.environment.but(
        learns_registries="packages" in (*(one.network for one in agents), *steps),
        confines_later_setup="packages" in writers and True not in writers,
    )
