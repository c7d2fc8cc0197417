"""Moving a ref in the user's repository, only ever from where it was seen."""

import asyncio
import re
from pathlib import Path

from towpath.activities.workspace.git.command import Git
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.git.user_repo import refs_of
from towpath.contracts.errors import Refused, TowpathError
from towpath.contracts.names import is_url

_PAUSES = (0.2, 1, 3, 0)
_OPTIONS = ("--quiet", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")


async def tip_of(repo: str, branch: str, git: Git | None = None) -> str | None:
    return (await refs_of(repo, f"refs/heads/{branch}", git=git)).get(f"refs/heads/{branch}")


async def move(git: Git, repo: str, ref: str, old: str | None, new: str | None) -> None:
    """Move a ref from `old` to `new` by compare-and-swap. None means no ref. A ref already at `new` is a success."""
    name = ref.removeprefix("refs/heads/")
    shown = re.sub(r"://[^/]*@", "://", repo)
    for pause in _PAUSES:
        result = await git.run(
            "push", *_OPTIONS, f"--force-with-lease={ref}:{old or ''}", "--", repo, f"{new or ''}:{ref}"
        )
        if result.code == 0:
            return
        try:
            there = (await refs_of(repo, ref, git=git)).get(ref)
        except TowpathError:
            there = old
        if there == new:
            return
        if there != old:
            where = f"at {there[:10]}" if there else "gone"
            raise Refused(
                f"{name} in {shown} is {where}, not where it was expected; nothing was changed",
                "branch_moved",
            )
        if "declined" in result.stderr:
            break
        await asyncio.sleep(pause)
    raise Refused(
        f"{shown} did not take {name}; the work is kept, so try again once that is fixed: {result.stderr}",
        "push_rejected",
    )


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
        return await move(mirror.remote, repo, f"refs/heads/{branch}", old, new)
    carrier = f"refs/towpath/incoming/{new}"
    await move(mirror.remote, repo, carrier, None, new)
    try:
        if await tip_of(repo, branch) != old:
            raise Refused(f"{branch} moved while the merge was being checked; try again", "branch_moved")
        # Without hooks: a repository may track them, and the agent may just have written one.
        options = ("--ff-only", "--quiet", "--no-autostash", "--no-overwrite-ignore")
        result = await Git.as_user(folder).run("-c", "core.hooksPath=/dev/null", "merge", *options, new)
        if result.code:
            raise Refused(f"{folder} was left as it is: {result.stderr}", "checkout_in_the_way")
    finally:
        await move(mirror.remote, repo, carrier, new, None)
    return None
