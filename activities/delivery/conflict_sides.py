"""Naming the two sides of a conflict for the agent that resolves it."""

import re
import shlex
import tempfile
from pathlib import Path

from towpath import catalog
from towpath.activities.workspace.git import trees
from towpath.contracts.merges import MergeCandidate
from towpath.contracts.text import preview
from towpath.git import Git

_MARKER = re.compile(rb"(?m)^(<{7}|>{7}) [0-9a-f]{40}")
_FILES = 50


async def with_named_sides(git: Git, tree: str, conflicts: list[str], target: str, branch: str) -> str:
    """Give the tree with the branches' names in its conflict markers, where git has put bare hashes."""
    labels = {b"<": f" the target, {target}".encode(), b">": f" the change, {branch}".encode()}
    renamed = []
    for item in await trees.items(git, tree):
        if item.path in conflicts[:_FILES] and item.mode not in (trees.GITLINK, trees.SYMLINK):
            content = await git("cat-file", "blob", item.blob)
            named = _MARKER.sub(lambda found: found[1] + labels[found[1][:1]], content)
            renamed.append(
                trees.Item(item.mode, await git.text("hash-object", "-w", "--stdin", stdin=named), item.path)
            )
    with tempfile.TemporaryDirectory() as folder:
        apart = git.using(GIT_INDEX_FILE=Path(folder, "index"))
        await apart("read-tree", tree)
        await trees.stage(apart, renamed)
        return await apart.text("write-tree")


async def describe_sides(git: Git, candidate: MergeCandidate) -> str:
    paths = candidate.conflicts[:_FILES]
    change = candidate.delivery
    since = (await git.run("merge-base", candidate.tip, change.commit)).stdout.decode().strip() or change.base
    literal = [f":(literal){path}" for path in paths]
    subjects = await git.text(
        "log", "-10", "--no-merges", "--format=%s", f"{since}..{candidate.tip}", "--", *literal
    )
    return catalog.note(
        "conflict_sides",
        target=candidate.into,
        branch=change.branch,
        subjects="\n".join(f"- {preview(subject, 120)}" for subject in subjects.splitlines()),
        since=since[:12],
        tip=candidate.tip[:12],
        commit=change.commit[:12],
        paths=shlex.join(paths),
    )
