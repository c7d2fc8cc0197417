"""Moving a ref in the user's repository, only ever from where it was seen."""

import asyncio
import re

from towpath.activities.runtime.ownership import confirm_ownership
from towpath.activities.workspace.git.user_repo import refs_of
from towpath.contracts.errors import Refused, TowpathError
from towpath.git import Git

_PAUSES = (0.2, 1, 3, 0)
_OPTIONS = ("--quiet", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")


async def tip_of(repo: str, branch: str, git: Git | None = None) -> str | None:
    return (await refs_of(repo, f"refs/heads/{branch}", git=git)).get(f"refs/heads/{branch}")


async def move(git: Git, repo: str, ref: str, old: str | None, new: str | None) -> None:
    """Move a ref from `old` to `new` by compare-and-swap. None means no ref. A ref already at `new` is a success."""
    name = ref.removeprefix("refs/heads/")
    shown = re.sub(r"://[^/]*@", "://", repo)
    said = ""
    for pause in _PAUSES:
        await confirm_ownership()
        result = await git.run(
            "push", *_OPTIONS, f"--force-with-lease={ref}:{old or ''}", "--", repo, f"{new or ''}:{ref}"
        )
        if result.code == 0:
            return
        result.raise_if_outage()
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
        said = result.stderr
        if "declined" in said:
            break
        await asyncio.sleep(pause)
    raise Refused(
        f"{shown} did not take {name}; the work is kept, so try again once that is fixed: {said}",
        "push_rejected",
    )


async def try_push(git: Git, repo: str, ref: str, commit: str) -> str | None:
    """Say why the repository takes no push from this worker, if it takes none. Nothing is changed."""
    result = await git.run("push", *_OPTIONS, "--dry-run", "--force", "--", repo, f"{commit}:{ref}")
    result.raise_if_outage()
    return result.stderr if result.code else None
