"""The `.git` that commands see. It is like a clone's, and the worker's own git never takes it for a repository."""

import asyncio
import contextlib
import json
import os
import shutil
import stat
from dataclasses import dataclass

from towpath.activities.workspace.git.worktree import Worktree
from towpath.contracts.names import SPEC_FOLDER
from towpath.contracts.run.workspace import Source

_CONFIG = """\
[core]
\trepositoryformatversion = 0
[user]
\tname = Towpath agent
\temail = agent@localhost
[gc]
\tauto = 0
"""


@dataclass(frozen=True)
class Head:
    branch: str
    commit: str
    target: str | None = None
    """Where the base branch is, if that is not at the base."""


async def write_dot_git(worktree: Worktree, objects: str, head: Head | None = None) -> None:
    """Replace the folder's `.git` with one that has the base branch and the tags.

    `objects` is where commands see the base's objects. With no `head`, HEAD is the branch `work` at the base.
    """
    snapshots = worktree.snapshots
    base = snapshots.source.base
    commit = head.commit if head else base
    branch = f"refs/heads/{head.branch if head else 'work'}"
    refs = await snapshots.tags()
    if snapshots.source.branch:
        for folder in ("heads", "remotes/origin"):
            refs[f"refs/{folder}/{snapshots.source.branch}"] = head.target if head and head.target else base
    refs[branch] = commit
    git = worktree.folder / ".git"
    await asyncio.to_thread(worktree.remove, [".git"])
    for folder in ("objects/info", "objects/pack", "refs/heads", "refs/remotes/origin", "hooks", "info"):
        (git / folder).mkdir(parents=True)
    (git / "HEAD").write_bytes(os.fsencode(f"ref: {branch}\n"))
    (git / "packed-refs").write_bytes(os.fsencode("".join(f"{refs[ref]} {ref}\n" for ref in sorted(refs))))
    if snapshots.source.branch:
        default = f"ref: refs/remotes/origin/{snapshots.source.branch}\n"
        (git / "refs/remotes/origin/HEAD").write_bytes(os.fsencode(default))
    (git / "config").write_text(_CONFIG + _filter_config(snapshots.source), encoding="utf-8")
    (git / "objects/info/alternates").write_text(f"{objects}\n")
    # A real clone ignores only what the commit's own files say.
    excludes = b"" if head else worktree.excludes()
    (git / "info/exclude").write_bytes(excludes + f"/{SPEC_FOLDER}/\n".encode())
    with contextlib.suppress(FileNotFoundError):
        shutil.copy(snapshots.mirror.path / "shallow", git / "shallow")
    if commit != base:
        wanted = f"{commit}\n^{base}\n".encode()
        await snapshots.git("pack-objects", "--quiet", "--revs", git / "objects/pack/pack", stdin=wanted)
    await _write_index(worktree, commit, refresh=head is not None)


def _filter_config(source: Source) -> str:
    lines = []
    for name, commands in source.filters.items():
        lines.append(f"[filter {json.dumps(name, ensure_ascii=False)}]")
        lines += [
            f"\t{key} = {json.dumps(command, ensure_ascii=False)}" for key, command in commands if command
        ]
    return "".join(f"{line}\n" for line in lines)


async def _write_index(worktree: Worktree, commit: str, refresh: bool) -> None:
    index = worktree.folder / ".git/index"
    git = worktree.snapshots.converting.using(
        worktree.folder, GIT_WORK_TREE=worktree.folder, GIT_INDEX_FILE=index
    )
    await git("read-tree", "--reset", commit)
    if refresh:
        # Without the files' times in the index, `git diff-index` would call every file changed.
        await git.run("update-index", "-q", "--ignore-submodules", "--refresh")


def index_version(worktree: Worktree) -> int:
    """Give a number that changes whenever a command writes its index, or 0 if there is no plain index."""
    index = worktree.folder / ".git/index"
    with contextlib.suppress(OSError):
        info = index.lstat()
        if stat.S_ISREG(info.st_mode) and not index.parent.is_symlink():
            return info.st_ctime_ns ^ info.st_ino
    return 0
