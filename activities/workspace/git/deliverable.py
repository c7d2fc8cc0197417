"""From a byte-exact snapshot back to a tree that belongs in the user's repository."""

from dataclasses import dataclass

from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.left_out import LeftOut, filters_in, left_out, traits_of
from towpath.activities.workspace.git.snapshots import Snapshots, stage_as_checked_out
from towpath.activities.workspace.git.trees import ABSENT, GITLINK, Item
from towpath.contracts import limits
from towpath.contracts.names import SPEC_FOLDER
from towpath.contracts.run.workspace import Snapshot
from towpath.contracts.text import listing, preview
from towpath.git import Git, GitError, nul_separated


@dataclass(frozen=True)
class Deliverable:
    tree: str
    diffstat: str
    """Empty if nothing changed."""
    kept: list[Item]
    """The changes that are delivered, as the snapshot has them."""
    left_out: LeftOut
    converted: bool
    """Whether attributes, such as line-ending rules and filters, may have changed the files on their way in."""

    @property
    def notices(self) -> list[str]:
        return [
            f"not delivered, because {reason}: {listing(paths)}" for reason, paths in self.left_out.items()
        ]


async def deliverable(snapshots: Snapshots, snapshot: Snapshot, archive: str = "") -> Deliverable:
    """Give the base's tree with the changed paths updated. The spec folder goes to `archive`, or nowhere."""
    source = snapshots.source
    await snapshots.ensure(source.origin, snapshot)
    changed = _with_spec_archived(
        await trees.changes(snapshots.git, source.origin.tree, snapshot.tree), archive
    )
    reasons = await left_out(snapshots, snapshot.tree, changed)
    converted = (await traits_of(snapshots)).has_attributes or any(
        trees.is_attributes(item.path) for item in changed
    )
    kept = _without(changed, reasons)
    try:
        tree = await _tree_with(snapshots, kept, converted)
    except GitError as failure:
        filtered = await filters_in(snapshots, snapshot.tree, kept)
        if not filtered:
            raise
        reasons[f"a git filter failed ({preview(failure.message, 200)})"] = sorted(filtered)
        kept = _without(changed, reasons)
        tree = await _tree_with(snapshots, kept, converted)
    diffstat = await trees.diffstat(snapshots.git, source.base, tree)
    return Deliverable(tree, diffstat, kept, reasons, converted)


async def as_cloned(
    snapshots: Snapshots, snapshot: Snapshot, change: Deliverable, with_spec: bool
) -> Snapshot:
    """Give the files that a fresh clone of the delivery would have, and the spec folder if it is asked for.

    The result's tree is on this worker only. Its commit stays that of the snapshot that it was made from.
    """
    origin = snapshots.source.origin.tree
    changed = await trees.changes(snapshots.git, origin, snapshot.tree)
    spec = [item for item in changed if with_spec and trees.is_under(item.path, SPEC_FOLDER)]
    if not change.converted and {*change.kept, *spec} == set(changed):
        return snapshot
    with snapshots.scratch() as (raw, converting):
        await raw("read-tree", origin)
        await trees.stage(raw, [*change.kept, *spec])
        written = await _paths_to_convert(snapshots, change)
        if written:
            await stage_as_checked_out(raw, converting, change.tree, written)
        return snapshot.but(tree=await raw.text("write-tree"))


async def _paths_to_convert(snapshots: Snapshots, change: Deliverable) -> list[str]:
    if not change.converted:
        return []
    items = change.kept
    if any(trees.is_attributes(item.path) for item in items):
        # New attributes apply to the files that did not change, too.
        items = await trees.items(snapshots.git, change.tree)
    return [item.path for item in items if item.mode not in (ABSENT, GITLINK)]


def _with_spec_archived(changed: list[Item], archive: str) -> list[Item]:
    """Move the spec folder's new files to `archive`. A file that an agent wrote there itself wins."""
    spec = [item for item in changed if trees.is_under(item.path, SPEC_FOLDER) and item.old_blob is None]
    others = {item.path: item for item in set(changed) - set(spec)}
    for item in spec if archive else ():
        path = archive + item.path.removeprefix(SPEC_FOLDER)
        others.setdefault(path, Item(item.mode, item.blob, path))
    return [others[path] for path in sorted(others)]


def _without(changed: list[Item], reasons: LeftOut) -> list[Item]:
    paths = {path for paths in reasons.values() for path in paths}
    return [item for item in changed if item.path not in paths]


async def _tree_with(snapshots: Snapshots, kept: list[Item], converted: bool) -> str:
    if not kept:
        return await trees.tree_of(snapshots.mirror.git, snapshots.source.base)
    key = (tuple(kept), converted)
    if key not in snapshots.built:
        snapshots.built[key] = await _build_tree(snapshots, kept, converted)
    return snapshots.built[key]


async def _build_tree(snapshots: Snapshots, kept: list[Item], converted: bool) -> str:
    base = snapshots.source.base
    if not converted:
        return await snapshots.tree_with(base, kept)
    # The changed files are written out as they are, and read in as `git add` would.
    written = nul_separated(item.path for item in kept if item.mode != ABSENT)
    with snapshots.scratch() as (raw, converting):
        await raw("read-tree", base)
        await trees.stage(raw, kept)
        await raw("checkout-index", "-z", "--stdin", stdin=written)
        # `text=auto` looks at the version in the index, which must therefore be the base's.
        await raw("read-tree", base)
        await trees.stage(raw, [item for item in kept if item.mode == ABSENT])
        await converting("update-index", "--add", "--replace", "-z", "--stdin", stdin=written)
        return await raw.text("write-tree")


async def patch(git: Git, before: str, after: str, binary: bool = True) -> bytes:
    options = ("-p", "-M", *(["--binary"] if binary else []))
    result = await git.run("diff-tree", *options, "--end-of-options", before, after, limit=limits.PATCH_BYTES)
    return result.stdout + (b"\n[The diff is cut off at 32 MiB.]\n" if result.cut else b"")
