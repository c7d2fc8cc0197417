"""Signing commits as the worker's git user has it configured, with an SSH or a GPG key."""

import asyncio
from pathlib import Path

from towpath.activities.run.context import RunContext
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.git.user_repo import EMPTY_TREE, signed
from towpath.contracts.errors import Refused
from towpath.contracts.names import is_url
from towpath.contracts.pipeline.definition import Author
from towpath.git import Git

_PATIENCE = 30


async def is_wanted(repo: str) -> bool:
    return (await _users_git(repo).run("config", "--type=bool", "commit.gpgsign")).stdout == b"true\n"


async def try_out(mirror: Mirror, author: Author) -> None:
    await _sign(mirror, mirror.remote, author, [EMPTY_TREE], b"A trial\n")


async def make_commit(run: RunContext, git: Git, tree: str, parents: list[str], message: bytes) -> str:
    """Commit as the run's author, signed if that is wanted. The same arguments always give the same commit."""
    author = run.definition.author
    arguments = [*(word for parent in parents for word in ("-p", parent)), tree]
    unsigned = await signed(git, author).text("commit-tree", *arguments, stdin=message)
    if not run.definition.commit.sign:
        return unsigned
    store = run.worker.store.deliveries
    body = await store.signed(run.id, unsigned)
    if body is None:
        mirror = run.snapshots.mirror
        objects = await git.text("rev-parse", "--path-format=absolute", "--git-path", "objects")
        commit = await _sign(
            mirror, mirror.remote.using(GIT_OBJECT_DIRECTORY=objects), author, arguments, message
        )
        body = await store.save_signed(run.id, unsigned, await git("cat-file", "commit", commit))
    return await git.text("hash-object", "-w", "-t", "commit", "--stdin", stdin=body)


async def _sign(mirror: Mirror, git: Git, author: Author, arguments: list[str], message: bytes) -> str:
    users = _users_git(mirror.repo)
    found = await users.run("config", "-z", "--get-regexp", r"^(gpg\.|user\.signingkey$)")
    settings = dict(line.partition("\n")[::2] for line in found.stdout.decode().split("\0") if line)
    signer = signed(git.configured(settings), author).using(users.cwd)
    try:
        async with asyncio.timeout(_PATIENCE):
            result = await signer.run("commit-tree", "-S", *arguments, stdin=message)
    except TimeoutError:
        raise _failure(f"no answer in {_PATIENCE} s, perhaps for want of a passphrase") from None
    if result.code:
        raise _failure(result.stderr)
    return result.stdout.decode().strip()


def _failure(reason: str) -> Refused:
    return Refused(
        f"commit.gpgsign is set, and the worker cannot sign ({reason}); put the key in its ssh-agent or gpg-agent",
        "signing_failed",
    )


def _users_git(repo: str) -> Git:
    return Git.as_user(Path("/" if is_url(repo) else repo))
