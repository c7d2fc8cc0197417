"""Which changes cannot be delivered, and why. The agent is told at the write, and people in the run's notices."""

import posixpath
from dataclasses import dataclass

from cachetools import LRUCache

from towpath import catalog
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.snapshots import Snapshots
from towpath.activities.workspace.git.trees import ABSENT, GITLINK, SYMLINK, Item
from towpath.activities.workspace.patterns import anchored, matcher
from towpath.contracts.run.workspace import Source
from towpath.contracts.text import preview
from towpath.git import Git

LeftOut = dict[str, list[str]]
"""The paths for each reason."""
EXCLUDED = "they are excluded"
"""The one reason that is the project's own choice."""


@dataclass(frozen=True)
class BaseTraits:
    submodules: list[str]
    has_attributes: bool


_TRAITS: LRUCache[str, BaseTraits] = LRUCache(256)


async def traits_of(snapshots: Snapshots) -> BaseTraits:
    base = snapshots.source.base
    if base not in _TRAITS:
        items = await trees.items(snapshots.git, base)
        submodules = [item.path for item in items if item.mode == GITLINK]
        _TRAITS[base] = BaseTraits(submodules, any(trees.is_attributes(item.path) for item in items))
    return _TRAITS[base]


async def left_out(snapshots: Snapshots, tree: str, changed: list[Item]) -> LeftOut:
    """Judge some of the changes from the run's first snapshot to `tree`."""
    source = snapshots.source
    traits = await traits_of(snapshots)
    excluded = matcher(source.exclude)
    reasons = {
        "they are inside a submodule": {
            item.path
            for item in changed
            if any(trees.is_under(item.path, path) for path in traits.submodules)
        },
        "they are links that lead out of the repository": await _escaping(
            snapshots.git, changed, bool(source.members)
        ),
        EXCLUDED: {item.path for item in changed if excluded(item.path)},
        "they are agents' or Towpath's own files": _private(source, changed),
    }
    if source.members:
        folders = tuple(f"{member.folder}/" for member in source.members)
        reasons["they are in no repository"] = {
            item.path for item in changed if not item.path.startswith(folders)
        }
    if traits.has_attributes or any(trees.is_attributes(item.path) for item in changed):
        for path, name in (await filters_in(snapshots, tree, changed)).items():
            if name not in source.filters:
                reasons.setdefault(
                    f"the worker may not run their git filter, {preview(name, 60)}", set()
                ).add(path)
    return {reason: sorted(paths) for reason, paths in reasons.items() if paths}


async def filters_in(snapshots: Snapshots, tree: str, changed: list[Item]) -> dict[str, str]:
    with snapshots.scratch() as (_, git):
        await git("read-tree", tree)
        return await trees.filters_of(git, [item.path for item in changed if item.mode != ABSENT])


def _private(source: Source, changed: list[Item]) -> set[str]:
    """Find new private files in a run that began before those were ignored, and whose snapshots therefore have them."""
    if source.ignores_private:
        return set()
    patterns = catalog.table("delivery")["private"]
    if source.members:
        patterns = [anchored(member.folder, pattern) for member in source.members for pattern in patterns]
    is_private = matcher(patterns)
    return {item.path for item in changed if item.old_blob is None and is_private(item.path)}


async def _escaping(git: Git, changed: list[Item], composite: bool) -> set[str]:
    escaping = set()
    for item in (item for item in changed if item.mode == SYMLINK):
        target = posixpath.join(
            posixpath.dirname(item.path.partition("/")[2] if composite else item.path),
            await git.text("cat-file", "blob", item.blob),
        )
        if posixpath.normpath(target).split("/")[0] in ("", "..", ".git"):
            escaping.add(item.path)
    return escaping
