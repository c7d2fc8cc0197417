"""Listing trees and their differences."""

import io
import posixpath
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass

from towpath.git import Git, GitError, GitResult, nul_separated

GITLINK = "160000"
SYMLINK = "120000"
ABSENT = "000000"
_MOST_LINKS = 10
_BATCH_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Item:
    mode: str
    blob: str
    path: str
    old_blob: str | None = None
    """In a change, what the path held before, or None if the path is new."""


async def items(git: Git, tree: str) -> list[Item]:
    return [
        Item(line[:6], line.split("\t")[0][-40:], line.split("\t", 1)[1])
        for line in await git.paths("ls-tree", "-r", "-z", tree)
    ]


async def changes(git: Git, before: str, after: str) -> list[Item]:
    """Give each changed path as it is afterwards. A deleted path has the mode `ABSENT`."""
    if before == after:
        return []
    fields = await git.remembering(before, after).paths(
        "diff-tree", "-r", "-z", "--no-renames", before, after
    )
    found = []
    for meta, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, mode, old_blob, blob, _ = meta.removeprefix(":").split()
        found.append(Item(mode, blob, path, None if old_mode == ABSENT else old_blob))
    return found


async def tree_of(git: Git, commit: str) -> str:
    return await git.remembering(commit).text("rev-parse", f"{commit}^{{tree}}")


async def diffstat(git: Git, before: str, after: str) -> str:
    """Give git's one line on the difference, which is empty if there is none."""
    return await git.remembering(before, after).text("diff-tree", "-r", "-M", "--shortstat", before, after)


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


async def filters_of(git: Git, paths: list[str]) -> dict[str, str]:
    """Name the filter, such as `lfs`, of each path that has one by the index's attributes."""
    if not paths:
        return {}
    fields = await git.paths("check-attr", "--cached", "-z", "--stdin", "filter", stdin=nul_separated(paths))
    named = zip(fields[::3], fields[2::3], strict=True)
    return {path: name for path, name in named if name not in ("unspecified", "unset", "set")}


async def blobs(git: Git, ids: Iterable[str], limit: int) -> AsyncIterator[dict[str, bytes]]:
    """Read blobs by id, a few MiB at a time and the smallest first. One over `limit` bytes is left out."""
    wanted = "".join(f"{name}\n" for name in set(ids)).encode()
    listed = [
        line.split() for line in (await git.text("cat-file", "--batch-check", stdin=wanted)).splitlines()
    ]
    sizes = {line[0]: int(line[2]) for line in listed if line[1] == "blob" and int(line[2]) <= limit}
    left = sorted(sizes, key=sizes.__getitem__, reverse=True)
    while left:
        batch = []
        room = _BATCH_BYTES
        while left and room > 0:
            batch.append(left.pop())
            room -= sizes[batch[-1]]
        stream = io.BytesIO(
            await git("cat-file", "--batch", stdin="".join(f"{name}\n" for name in batch).encode())
        )
        found = {}
        for name in batch:
            stream.readline()
            found[name] = stream.read(sizes[name] + 1)[:-1]
        yield found


def is_attributes(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitattributes"


def is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


async def follow_links(git: Git, commit: str, path: str) -> str | None:
    """Give the path that this one leads to in a commit. None means that it leaves the repository, or loops."""
    for _ in range(_MOST_LINKS):
        parts = posixpath.normpath(path).split("/")
        if parts[0] in ("", ".."):
            return None
        prefixes = ["/".join(parts[: count + 1]) for count in range(len(parts))]
        listed = await git.remembering(commit).paths(
            "ls-tree", "-z", commit, "--", *(f":(literal){one}" for one in prefixes)
        )
        links = {line.split("\t", 1)[1] for line in listed if line.startswith(SYMLINK)}
        link = next((one for one in prefixes if one in links), None)
        if link is None:
            return prefixes[-1]
        target = await git.text("cat-file", "blob", f"{commit}:{link}")
        path = posixpath.join(posixpath.dirname(link), target + prefixes[-1].removeprefix(link))
    return None


async def read_file(git: Git, commit: str, path: str, limit: int) -> tuple[str, GitResult] | None:
    """Read a commit's file as a checkout would show it, and give its real path too."""
    real = await follow_links(git, commit, path)
    if real is None:
        return None
    content = await git.remembering(commit).run("cat-file", "blob", f"{commit}:{real}", limit=limit)
    return None if content.code else (real, content)
