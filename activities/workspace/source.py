"""Pinning the repositories that a run, or `init`, starts from."""

import asyncio

from towpath import catalog
from towpath.activities.workspace.git import user_repo
from towpath.activities.workspace.git.filters import usable_filters
from towpath.activities.workspace.git.first_snapshot import first_snapshot
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.git.multi_repo import compose
from towpath.activities.workspace.machine import Machine
from towpath.activities.workspace.patterns import anchored
from towpath.contracts.run.workspace import Member, Snapshot, Source
from towpath.store.facts import Facts


async def pin_source(
    machine: Machine, members: list[Member], exclude: list[str], facts: Facts, notices: list[str]
) -> Source:
    """The members' bases must be in their mirrors. The first snapshot is added to `facts`."""
    first = members[0]
    several = members if len(members) > 1 else []
    mirror = Mirror(machine.folder, first.repo)
    base = await compose(mirror, several) if several else first.base
    filters, ignored, private = await asyncio.gather(
        usable_filters(mirror, base, machine.settings.filters),
        _own_excludes(members),
        _private(mirror, base, members),
    )
    source = Source(
        repo=first.repo,
        base=base,
        branch=first.branch,
        members=several,
        exclude=exclude,
        origin=Snapshot(commit=base, tree=""),
        family=facts.family,
        ignored=[*private, *ignored],
        ignores_private=True,
        filters=filters,
    )
    return source.but(origin=await first_snapshot(machine.snapshots(source), facts, notices))


async def _own_excludes(members: list[Member]) -> list[str]:
    patterns = []
    for member in members:
        for pattern in await user_repo.own_excludes(member.repo):
            patterns.append(anchored(member.folder, pattern) if member.folder else pattern)
    return patterns


async def _private(mirror: Mirror, base: str, members: list[Member]) -> list[str]:
    """Give the patterns for private files. A repository that tracks such a file or folder has decided otherwise."""
    patterns = []
    for member in members:
        names = await mirror.git.paths("ls-tree", "-z", "--name-only", f"{base}:{member.folder}")
        for pattern in catalog.table("delivery")["private"]:
            if pattern.strip("/") not in names:
                patterns.append(anchored(member.folder, pattern) if member.folder else pattern)
    return patterns
