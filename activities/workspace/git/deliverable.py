"""From a byte-exact snapshot back to a tree that belongs in the user's repository."""

import os
import posixpath
from dataclasses import dataclass
from pathlib import Path

from towpath import catalog
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.command import Git, GitError, nul_separated
from towpath.activities.workspace.git.snapshots import Snapshots
from towpath.activities.workspace.git.trees import ABSENT, GITLINK, SYMLINK, Item
from towpath.contracts import limits
from towpath.contracts.names import SPEC_FOLDER
from towpath.contracts.run.workspace import Snapshot
from towpath.contracts.text import listing


@dataclass(frozen=True)
class Deliverable:
    tree: str
    diffstat: str
    """Empty if nothing changed."""
    notices: list[str]


async def deliverable(snapshots: Snapshots, snapshot: Snapshot, archive: str = "") -> Deliverable:
    """The base's tree with the changed paths updated. The spec folder goes to `archive`, or nowhere."""
    source = snapshots.source
    await snapshots.ensure(source.origin, snapshot)
    changed = await trees.changes(snapshots.git, source.origin.tree, snapshot.tree)
    changed = [moved for item in changed if (moved := _archived(item, archive))]
    base = await trees.items(snapshots.git, source.base)
    submodules = [item.path for item in base if item.mode == GITLINK]
    left_out = {
        "they are inside a submodule": {
            item.path
            for item in changed
            if any(trees.is_under(item.path, submodule) for submodule in submodules)
        },
        "they are links that lead out of the repository": await _escaping(
            snapshots.git, changed, bool(source.members)
        ),
    }
    if source.members:
        folders = tuple(f"{member.folder}/" for member in source.members)
        left_out["they are in no repository"] = {
            item.path for item in changed if not item.path.startswith(folders)
        }
    with snapshots.scratch() as (folder, index):
        raw = snapshots.git.using(folder, GIT_WORK_TREE=folder, GIT_INDEX_FILE=index)
        converting = snapshots.converting.using(folder, GIT_WORK_TREE=folder, GIT_INDEX_FILE=index)
        left_out["they are excluded"] = await _excluded(
            raw, index.with_name("excluded"), source.exclude, changed
        )
        await raw("read-tree", source.base)
        attributes = any(trees.is_attributes(item.path) for item in (*base, *changed))
        written = [item.path for item in changed if item.mode != ABSENT]
        if attributes and written:
            left_out["a git filter such as LFS would have to run"] = await trees.filtered(converting, written)
        kept = [item for item in changed if not any(item.path in paths for paths in left_out.values())]
        if attributes:
            await _stage_converted(raw, converting, kept, source.base)
        else:
            await trees.stage(raw, kept)
        tree = await raw.text("write-tree")
    notices = [
        f"not delivered, because {why}: {listing(sorted(paths))}" for why, paths in left_out.items() if paths
    ]
    return Deliverable(
        tree, await snapshots.git.text("diff-tree", "-r", "-M", "--shortstat", source.base, tree), notices
    )


async def patch(snapshots: Snapshots, before: str, after: str, binary: bool = True) -> bytes:
    options = ("-p", "-M", *(["--binary"] if binary else []))
    result = await snapshots.git.run("diff-tree", *options, before, after, limit=limits.PATCH_BYTES)
    return result.stdout + (b"\n[The diff is cut off at 32 MiB.]\n" if result.cut else b"")


def _archived(item: Item, archive: str) -> Item | None:
    if not trees.is_under(item.path, SPEC_FOLDER):
        return item
    if archive:
        return Item(item.mode, item.blob, archive + item.path.removeprefix(SPEC_FOLDER))
    return None


async def _excluded(git: Git, file: Path, patterns: list[str], changed: list[Item]) -> set[str]:
    if not changed:
        return set()
    file.write_text("\n".join([*patterns, *catalog.table("delivery")["never"]]), encoding="utf-8")
    # The prefix keeps a name such as `:(top)` from being read as a pathspec.
    asked = nul_separated(f"./{item.path}" for item in changed)
    result = await git.run(
        "-c", f"core.excludesFile={file}", "check-ignore", "--no-index", "-z", "--stdin", stdin=asked
    )
    if result.code > 1:
        raise GitError(f"git check-ignore failed: {result.stderr}")
    return {path[2:] for path in os.fsdecode(result.stdout).split("\0") if path}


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


async def _stage_converted(raw: Git, converting: Git, kept: list[Item], base: str) -> None:
    """Write the changed files out as they are, and read them in as `git add` would."""
    written = nul_separated(item.path for item in kept if item.mode != ABSENT)
    await trees.stage(raw, kept)
    await raw("checkout-index", "-z", "--stdin", stdin=written)
    # `text=auto` looks at the version in the index, which must therefore be the base's.
    await raw("read-tree", base)
    await trees.stage(raw, [item for item in kept if item.mode == ABSENT])
    await converting("update-index", "--add", "--replace", "-z", "--stdin", stdin=written)
