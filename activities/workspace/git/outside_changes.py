"""Bringing changes that were made in a repository's own form into a byte-exact snapshot."""

from collections.abc import Sequence

from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.snapshots import Snapshots, stage_as_checked_out
from towpath.contracts.errors import Refused
from towpath.contracts.run.workspace import Snapshot
from towpath.store.facts import Facts


async def snapshot_with(
    snapshots: Snapshots,
    snapshot: Snapshot,
    before: str,
    after: str,
    facts: Facts,
    raw_items: Sequence[trees.Item] = (),
) -> Snapshot:
    """Add the changes between two deliverable trees, as a checkout would have them, and `raw_items` as they are."""
    changes = [
        item for item in await trees.changes(snapshots.git, before, after) if item.mode != trees.GITLINK
    ]
    written = [item.path for item in changes if item.mode != trees.ABSENT]
    with snapshots.scratch() as (raw, converting):
        await raw("read-tree", snapshot.tree)
        await trees.stage(raw, [*changes, *raw_items])
        await stage_as_checked_out(raw, converting, after, written)
        return await snapshots.commit(await raw.text("write-tree"), snapshot, facts)


async def patched(snapshots: Snapshots, tree: str, patch: bytes) -> str:
    if not patch:
        return tree
    with snapshots.scratch() as (git, _):
        await git("read-tree", tree)
        applied = await git.run("apply", "--cached", "--3way", "--whitespace=nowarn", stdin=patch)
        if applied.code:
            raise Refused(
                f"the edits do not fit the run's files as they are now; check the run out again ({applied.stderr})",
                "edits_conflict",
            )
        return await git.text("write-tree")
