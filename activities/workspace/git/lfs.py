"""Moving the content of LFS files between a repository and the worker's mirror."""

import re
from pathlib import Path

from towpath.activities.runtime.ownership import confirm_ownership
from towpath.activities.workspace.git.mirror import Mirror
from towpath.contracts import limits
from towpath.contracts.errors import Refused
from towpath.contracts.names import is_url
from towpath.git import Git

_POINTER = "^oid sha256:[0-9a-f]{64}$"
_AT_ONCE = 500


async def fetch(mirror: Mirror, repo: str, commit: str) -> str | None:
    """Fetch the content of a commit's LFS files. Gives the reason if some of it could not be had."""
    result = await (await _at_server(mirror.remote, repo, commit)).run("lfs", "fetch", _url(repo), commit)
    return (result.stderr or "git-lfs failed") if result.code else None


async def fits_a_snapshot(mirror: Mirror, commit: str) -> bool:
    pointers = await mirror.git.run("grep", "-ahE", "-A1", _POINTER, commit)
    sizes = [int(size) for size in re.findall(rb"(?m)^size (\d+)$", pointers.stdout)]
    return sum(sizes) <= limits.SNAPSHOT_BYTES and max(sizes, default=0) <= limits.SNAPSHOT_FILE


async def push(git: Git, mirror: Mirror, repo: str, base: str, commit: str) -> None:
    """Upload the content that the commit adds. This goes first, so that no pushed pointer dangles."""
    diff = await git("diff-tree", "-r", "-p", "--text", "--no-textconv", f"-G{_POINTER}", base, commit)
    added = set(re.findall(r"(?m)^\+oid sha256:([0-9a-f]{64})$", diff.decode(errors="replace")))
    store = mirror.path / "lfs/objects"
    # A pointer that was only copied has its content in the repository already.
    ours = sorted(oid for oid in added if (store / oid[:2] / oid[2:4] / oid).exists())
    git = await _at_server(git, repo, base)
    for start in range(0, len(ours), _AT_ONCE):
        await confirm_ownership()
        result = await git.run("lfs", "push", "--object-id", _url(repo), *ours[start : start + _AT_ONCE])
        if result.code:
            raise Refused(
                f"the LFS files were not taken; the work is kept, so try again once that is fixed: {result.stderr}",
                "push_rejected",
            )


def _url(repo: str) -> str:
    return repo if is_url(repo) else Path(repo).as_uri()


async def _at_server(git: Git, repo: str, commit: str) -> Git:
    """Use the server that the commit's `.lfsconfig` names. A local repository has a store of its own."""
    named = await git.run("config", f"--blob={commit}:.lfsconfig", "lfs.url")
    url = named.stdout.decode(errors="replace").strip()
    return git.configured({"lfs.url": url}) if is_url(repo) and url.startswith("https://") else git
