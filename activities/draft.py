"""A run that is about to be admitted."""

from dataclasses import dataclass, field

from towpath.activities.git import sources
from towpath.activities.git.origin import take_origin
from towpath.activities.host import Host
from towpath.activities.study import Study
from towpath.contracts.calls import Opening
from towpath.contracts.definition import Author, Definition
from towpath.contracts.errors import Error
from towpath.contracts.money import Budget
from towpath.contracts.workspace import Snapshot, Source
from towpath.language.loading import canonical_hash
from towpath.store.facts import Facts


@dataclass
class Draft:
    definition: Definition
    budget: Budget
    facts: Facts
    name: str
    notices: list[str] = field(default_factory=list)
    plan: str | None = None
    failure: Error | None = None
    """With which it ends at once."""


async def draft_of(
    host: Host, opening: Opening, found: Study, task: str, name: str, unattended: bool
) -> Draft:
    facts, notices = Facts(opening.run), list(found.notices)
    source = Source(
        repo=found.repo, base=found.base, origin=Snapshot(commit=found.base, tree=""), family=opening.run
    )
    source = source.but(origin=await take_origin(host.snapshots(source), facts, notices))
    if not host.sandbox.confined:
        notices.append("commands run with no sandbox, as the worker's operator chose")
    author, email = await sources.identity(found.repo)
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
    )
    return Draft(definition, found.budget, facts, name, notices)
