"""A run that is about to be admitted."""

from dataclasses import dataclass, field

from towpath.activities.admission.resolve_request import Study
from towpath.activities.runtime.context import Host
from towpath.activities.workspace.git import user_repo
from towpath.activities.workspace.git.first_snapshot import take_origin
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.git.multi_repo import compose
from towpath.contracts.errors import Error
from towpath.contracts.money import Budget
from towpath.contracts.pipeline.definition import Author, Definition
from towpath.contracts.requests import DeliveryMode
from towpath.contracts.run.workspace import Snapshot, Source
from towpath.contracts.temporal.activity_stubs import Opening
from towpath.language.loading import canonical_hash
from towpath.store.facts import Facts


@dataclass
class Draft:
    definition: Definition
    budget: Budget
    facts: Facts
    name: str
    notices: list[str] = field(default_factory=list)
    mode: DeliveryMode = "manual"
    plan: str | None = None
    failure: Error | None = None
    """With which it ends at once."""


async def draft_of(
    host: Host, opening: Opening, found: Study, task: str, name: str, unattended: bool
) -> Draft:
    facts, notices = Facts(opening.run), list(found.notices)
    first, members = found.members[0], found.members if len(found.members) > 1 else []
    base = await compose(Mirror(host.policy.home, first.repo), members) if members else first.base
    source = Source(
        repo=first.repo,
        base=base,
        branch=first.branch,
        members=members,
        exclude=found.project.exclude,
        origin=Snapshot(commit=base, tree=""),
        family=opening.run,
    )
    source = source.but(origin=await take_origin(host.snapshots(source), facts, notices))
    if not host.sandbox.confined:
        notices.append("commands run with no sandbox, as the worker's operator chose")
    author, email = await user_repo.identity(first.repo)
    definition = Definition(
        pipeline=found.pipeline,
        hash=canonical_hash(found.pipeline),
        agents=found.agents,
        checks=found.checks,
        environment=found.environment,
        task=task,
        variables=found.variables,
        source=source,
        author=Author(name=author, email=email, date=opening.at),
        unattended=unattended,
        merge=found.project.merge,
        pull=found.pull,
        work=found.work,
        recipe=found.project.environment,
        skills=found.skills,
    )
    return Draft(definition, found.budget, facts, name, notices, mode=found.mode)
