"""Listing trees and their differences."""

from dataclasses import dataclass

from towpath.activities.workspace.git.command import Git, GitError, nul_separated

GITLINK = "160000"
SYMLINK = "120000"
ABSENT = "000000"


@dataclass(frozen=True)
class Item:
    mode: str
    blob: str
    path: str


async def items(git: Git, tree: str) -> list[Item]:
    return [
        Item(line[:6], line.split("\t")[0][-40:], line.split("\t", 1)[1])
        for line in await git.paths("ls-tree", "-r", "-z", tree)
    ]


async def changes(git: Git, before: str, after: str) -> list[Item]:
    """Each changed path as it is afterwards; a deleted one has the mode `ABSENT`."""
    fields = await git.paths("diff-tree", "-r", "-z", "--no-renames", before, after)
    return [
        Item(meta.split()[1], meta.split()[3], path)
        for meta, path in zip(fields[::2], fields[1::2], strict=True)
    ]


async def merge(git: Git, ours: str, theirs: str) -> tuple[str, list[str]]:
    """The merged tree of two commits, and what conflicts in it."""
    result = await git.run("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
    if result.code > 1 or not result.stdout:
        raise GitError(f"git merge-tree failed: {result.stderr}")
    tree, *paths = result.stdout.decode(errors="replace").split("\0")
    conflicts = [path for path in paths if path]
    if result.code and not conflicts:
        conflicts = ["a renamed folder"]
    return tree, conflicts


async def stage(git: Git, entries: list[Item]) -> None:
    if entries:
        ordered = sorted(entries, key=lambda item: item.mode != ABSENT)
        lines = (f"{item.mode} {item.blob}\t{item.path}" for item in ordered)
        await git("update-index", "-z", "--replace", "--index-info", stdin=nul_separated(lines))


async def filtered(git: Git, paths: list[str]) -> set[str]:
    """The paths that a filter such as LFS would have to handle, by the index's attributes."""
    fields = await git.paths("check-attr", "--cached", "-z", "--stdin", "filter", stdin=nul_separated(paths))
    return {
        path
        for path, value in zip(fields[::3], fields[2::3], strict=True)
        if value not in ("unspecified", "unset")
    }


def is_attributes(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitattributes"


def is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")
