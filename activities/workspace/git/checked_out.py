"""Moving a branch that may be checked out, and putting the checkout right if a crash cut that short."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from towpath.activities.runtime.ownership import confirm_ownership
from towpath.activities.workspace.git import refs, trees
from towpath.activities.workspace.git.mirror import Mirror
from towpath.contracts.base import Model
from towpath.contracts.errors import Refused
from towpath.contracts.names import is_url
from towpath.git import Git, nul_separated

_MARK = "towpath-merge"
_PATIENCE = 60
"""The seconds that a git which has outlived its worker is given to finish."""


class _Merge(Model):
    """A fast-forward under way. It is kept in the checkout's git folder for as long as git writes."""

    old: str
    new: str
    edited: list[str]
    """The paths that had local changes or were not checked out beforehand, as `ascii` writes them."""


async def checkout_of(repo: str, branch: str) -> Path | None:
    """The working tree that has the branch checked out, if one does."""
    folder = None
    for line in (
        [] if is_url(repo) else await Git.as_user(Path(repo)).paths("worktree", "list", "--porcelain", "-z")
    ):
        folder = line.removeprefix("worktree ") if line.startswith("worktree ") else folder
        if line == f"branch refs/heads/{branch}" and folder:
            return Path(folder)
    return None


async def advance(mirror: Mirror, repo: str, branch: str, old: str, new: str) -> None:
    """Move a branch forward. If it is checked out, git's fast-forward keeps uncommitted edits, or refuses."""
    folder = await checkout_of(repo, branch)
    if folder is None:
        return await refs.move(mirror.remote, repo, f"refs/heads/{branch}", old, new)
    git = _git_in(folder)
    await mirror.keep(new)
    await git(
        "fetch",
        "--quiet",
        "--no-tags",
        "--no-write-fetch-head",
        "--no-recurse-submodules",
        "--no-auto-gc",
        mirror.path,
        f"refs/bases/{new}",
    )
    changes = await trees.changes(git, old, new)
    added = [item.path for item in changes if item.old_blob is None]
    edited = await git.paths("diff", "--name-only", "--no-renames", "-z", old, "--")
    edited += await git.paths("diff", "--cached", "--name-only", "--no-renames", "-z", old, "--")
    # In a sparse checkout, a file that is absent was never there.
    edited += [line[2:] for line in await git.paths("ls-files", "-z", "-t") if line.startswith("S ")]
    edited += [path for path in added if os.path.lexists(folder / path)]
    mark = await _in_git_folder(git, _MARK)
    if await refs.tip_of(repo, branch) != old:
        raise Refused(f"{branch} moved while the merge was being checked; try again", "branch_moved")
    await confirm_ownership()
    draft = mark.with_suffix(".draft")
    draft.write_text(
        _Merge(
            old=old, new=new, edited=[ascii(path) for path in set(edited) & {item.path for item in changes}]
        ).model_dump_json()
    )
    draft.replace(mark)
    result = await git.run("merge", "--ff-only", "--quiet", "--no-autostash", "--no-overwrite-ignore", new)
    refused = "Aborting" in result.stderr or "index.lock" in result.stderr
    if result.code and not refused:
        await _undo(folder, mark, branch)
    mark.unlink(missing_ok=True)
    if result.code and await refs.tip_of(repo, branch) != old:
        raise Refused(f"{branch} moved while it was being merged into; try again", "branch_moved")
    if result.code:
        raise Refused(f"{folder} was left as it is: {result.stderr}", "checkout_in_the_way")
    return None


async def undo_cut_off_merge(repo: str, branch: str) -> None:
    """Take back what a fast-forward wrote before it was killed, so that it does not pass for local changes."""
    folder = await checkout_of(repo, branch)
    if folder is None or not folder.is_dir():
        return
    mark = await _in_git_folder(_git_in(folder), _MARK)
    if not mark.exists():
        return
    merge = _Merge.model_validate_json(mark.read_bytes())
    deadline = time.monotonic() + _PATIENCE
    while await asyncio.to_thread(_is_merging, merge.new, folder):
        if time.monotonic() > deadline:
            raise Refused(
                f"git is still busy with an earlier merge in {folder}; try again", "checkout_in_the_way"
            )
        await asyncio.sleep(0.2)
    await confirm_ownership()
    await _undo(folder, mark, branch)
    mark.unlink()


async def _undo(folder: Path, mark: Path, branch: str) -> None:
    git = _git_in(folder)
    merge = _Merge.model_validate_json(mark.read_bytes())
    names = ("index", "HEAD", "ORIG_HEAD", f"refs/heads/{branch}")
    locks = [await _in_git_folder(git, f"{name}.lock") for name in names]
    for lock in locks:
        if not await asyncio.to_thread(_is_held, lock, folder):
            lock.unlink(missing_ok=True)
    if await git.text("rev-parse", "HEAD") != merge.old:
        return
    edited = set(merge.edited)
    changes = [
        item for item in await trees.changes(git, merge.old, merge.new) if ascii(item.path) not in edited
    ]
    written = [item for item in changes if await _is_the_merges(git, folder, item)]
    if not written:
        return
    for item in written:
        if item.old_blob is None:
            with contextlib.suppress(OSError):
                (folder / item.path).unlink()
    paths = ("--pathspec-from-file=-", "--pathspec-file-nul")
    literal = git.using(GIT_LITERAL_PATHSPECS="1")
    await literal("reset", "--quiet", merge.old, *paths, stdin=nul_separated(item.path for item in written))
    kept = nul_separated(item.path for item in written if item.old_blob)
    await git("checkout-index", "--force", "-u", "-z", "--stdin", stdin=kept)


async def _is_the_merges(git: Git, folder: Path, item: trees.Item) -> bool:
    """Tell whether a path is gone, or has all or the start of its new content. Anything else is a person's."""
    file = folder / item.path
    if file.is_symlink():
        return item.mode == trees.SYMLINK and os.readlink(file) == await git.text(
            "cat-file", "blob", item.blob
        )
    if not file.is_file():
        return item.mode != trees.GITLINK
    if item.mode == trees.ABSENT:
        return False
    size = file.stat().st_size
    start = await git.run("cat-file", "--filters", f"--path={item.path}", item.blob, limit=size)
    return start.stdout == await asyncio.to_thread(file.read_bytes)


def _git_in(folder: Path) -> Git:
    # Without hooks: a repository may track them, and the agent may just have written one.
    return Git.as_user(folder).configured({"core.hooksPath": os.devnull})


async def _in_git_folder(git: Git, name: str) -> Path:
    return Path(await git.text("rev-parse", "--path-format=absolute", "--git-path", name))


def _is_merging(commit: str, folder: Path) -> bool:
    return _any_git_in(folder, lambda git: {"merge", commit} <= set(git.cmdline()))


def _is_held(lock: Path, folder: Path) -> bool:
    """Git keeps a lock open, except while `commit` waits for an editor. An editor's own idle gits hold none."""
    return lock.exists() and _any_git_in(
        folder,
        lambda git: "commit" in git.cmdline() or any(one.path == str(lock) for one in git.open_files()),
    )


def _any_git_in(folder: Path, condition: Callable[[psutil.Process], bool]) -> bool:
    for process in psutil.process_iter(["name"]):
        with contextlib.suppress(psutil.Error):
            if process.info["name"] == "git" and process.cwd() == str(folder) and condition(process):
                return True
    return False
