"""The user's repository, and Towpath's own copy of the commits that runs start from."""

import contextlib
import hashlib
import os
import re
import shutil
import uuid
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from pathlib import Path

from towpath.activities.git.command import Git
from towpath.activities.locks import locked
from towpath.contracts.base import digest
from towpath.contracts.definition import Author
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.names import is_url
from towpath.contracts.text import preview, suggest

_CONFIG = """\
[core]
\trepositoryformatversion = 0
\tbare = true
\tfsync = objects,pack-metadata,reference
\tfsyncMethod = batch
\tquotePath = false
\tautocrlf = false
\tsafecrlf = false
\thooksPath = /dev/null
[gc]
\tauto = 0
[maintenance]
\tauto = false
[fetch]
\tunpackLimit = 1
"""


_TOWPATH = Author(name="Towpath", email="towpath@localhost", date=datetime(2000, 1, 1, tzinfo=UTC))

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_EMPTY = b"""\
tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904
author Towpath <towpath@localhost> 946684800 +0000
committer Towpath <towpath@localhost> 946684800 +0000

empty
"""
EMPTY_COMMIT = hashlib.sha1(b"commit %d\0%b" % (len(_EMPTY), _EMPTY), usedforsecurity=False).hexdigest()
"""The base of files that come from no repository. Any host can make it."""


def signed(git: Git, author: Author = _TOWPATH) -> Git:
    fields = {"NAME": author.name, "EMAIL": author.email, "DATE": f"@{int(author.date.timestamp())} +0000"}
    return git.using(
        None, **{f"GIT_{who}_{key}": fields[key] for who in ("AUTHOR", "COMMITTER") for key in fields}
    )


async def refs_of(repo: str, *patterns: str, git: Git | None = None) -> dict[str, str]:
    reply = await (git or Git.as_user()).attempt("ls-remote", "--", repo, *patterns)
    if reply.code:
        shown = re.sub(r"://[^/]*@", "://", repo)
        raise InvalidInput(f"cannot read {shown}: {reply.complaint}", "not_a_repository")
    return {line.split("\t")[1]: line[:40] for line in os.fsdecode(reply.out).splitlines()}


def make_repository(path: Path, files: dict[str, str]) -> None:
    """A bare repository that appears whole or not at all."""
    if path.exists():
        return
    draft = path.with_name(f"draft-{uuid.uuid4().hex}")
    for folder in ("objects/info", "objects/pack", "refs", "info"):
        (draft / folder).mkdir(parents=True)
    for name, content in {"HEAD": "ref: refs/heads/none\n", "config": _CONFIG, **files}.items():
        with open(draft / name, "w") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    try:
        draft.rename(path)
    except OSError:
        shutil.rmtree(draft)
        if not path.exists():
            raise


async def locate(repo: str) -> str:
    """A URL as it is, or the root of a local repository."""
    if is_url(repo):
        return repo
    if not os.path.isabs(repo) or not os.path.isdir(repo):
        raise InvalidInput(
            f"{preview(repo, 300)} is no folder that the worker can see; give an absolute path or a URL",
            "not_a_repository",
        )
    git = Git.as_user(Path(repo))
    kind = await git.attempt("rev-parse", "--is-inside-work-tree", "--show-object-format")
    if kind.code:
        reason = "" if "not a git repository" in kind.complaint else f" ({kind.complaint})"
        raise InvalidInput(f"{repo} is not a git repository{reason}", "not_a_repository")
    if b"sha1" not in kind.out:
        raise InvalidInput(f"{repo} uses SHA-256 object names, which Towpath does not support")
    return await git.text("rev-parse", "--show-toplevel" if b"true" in kind.out else "--absolute-git-dir")


def is_checkout(repo: str) -> bool:
    return not is_url(repo) and (Path(repo) / ".git").exists()


async def is_dirty(repo: str) -> bool:
    status = (
        "-c",
        "core.fsmonitor=false",
        "status",
        "--porcelain",
        "--",
        ".",
        ":!towpath.yaml",
        ":!.towpath",
    )
    return is_checkout(repo) and bool((await Git.as_user(Path(repo)).attempt(*status, most=1)).out)


async def identity(repo: str) -> tuple[str, str]:
    git = Git.as_user(Path("/" if is_url(repo) else repo))
    name, email = [
        (await git.attempt("config", f"user.{key}")).out.decode(errors="replace") for key in ("name", "email")
    ]
    return name.strip() or "Towpath", email.strip() or "towpath@localhost"


class Mirror:
    """Holds base commits with their history. It borrows nothing, so pruning the source cannot hurt it."""

    def __init__(self, home: Path, repo: str) -> None:
        self.repo = repo
        self.path = home / "repositories" / f"{digest(repo)[:16]}.git"
        self.git = Git.sealed(self.path)
        self.remote = Git.as_user().using(GIT_DIR=self.path)

    def holds(self, commit: str) -> bool:
        return (self.path / f"refs/bases/{commit}").exists()

    async def keep(self, commit: str) -> None:
        """Take a commit that was made here as if it had been fetched."""
        async with self._writing():
            await self.git("update-ref", f"refs/bases/{commit}", commit)

    async def branch(self, base: str | None) -> str | None:
        """The branch that `base` names, if it names one."""
        if base and base != "HEAD":
            name = base.removeprefix("refs/heads/")
            return name if f"refs/heads/{name}" in await refs_of(self.repo, f"refs/heads/{name}") else None
        head = await Git.as_user().attempt("ls-remote", "--symref", "--", self.repo, "HEAD")
        return found[1] if (found := re.match(r"ref: refs/heads/(\S+)", os.fsdecode(head.out))) else None

    async def pin(self, base: str | None) -> str:
        """The commit that `base` names now, fetched."""
        name = base or "HEAD"
        commit = await (self._find_remote(name) if is_url(self.repo) else self._find_local(name))
        if commit is None:
            branches = [ref.removeprefix("refs/heads/") for ref in await refs_of(self.repo, "refs/heads/*")]
            if not branches:
                raise InvalidInput(f"{self.repo} has no commits; make one first", "no_commits")
            message = (
                f'{self.repo} has no commit "{preview(name)}" to use as the base; {suggest(name, branches)}'
            )
            raise InvalidInput(message, "unknown_base")
        await self.fetch(commit)
        return commit

    async def _find_local(self, name: str) -> str | None:
        return await _commit(Git.as_user(Path(self.repo)), name)

    async def _find_remote(self, name: str) -> str | None:
        refs = await refs_of(self.repo, name, f"{name}^{{}}")
        for ref in (
            f"{name}^{{}}",
            name,
            f"refs/heads/{name}",
            f"refs/tags/{name}^{{}}",
            f"refs/tags/{name}",
        ):
            if ref in refs:
                return refs[ref]
        if not re.fullmatch("[0-9a-f]{4,40}", name):
            return None
        async with self._writing():
            await self._fetch(self.repo, "+refs/heads/*:refs/seen/*")
            if len(name) == 40:
                await self._fetch(self.repo, name)
        return await _commit(self.git, name)

    async def fetch(self, commit: str, source: str | None = None) -> None:
        ref, source = f"refs/bases/{commit}", source or self.repo
        if self.holds(commit):
            return
        async with self._writing():
            if commit == EMPTY_COMMIT:
                await self.git("mktree")
                await self.git(
                    "update-ref",
                    ref,
                    await self.git.text("hash-object", "-w", "-t", "commit", "--stdin", feed=_EMPTY),
                )
            if self.holds(commit) or not (complaint := await self._fetch(source, f"+{commit}:{ref}")):
                return
            # A partial clone has the files of its checkout, but not those of its history.
            if "promisor" in complaint or "lazy fetch" in complaint:
                if not await self._fetch(source, f"+{commit}:{ref}", "--depth=1"):
                    return
                raise Refused(
                    f"{source} is a partial clone that lacks files of {commit[:10]}; give its URL",
                    "fetch_failed",
                )
            # An old server gives only what a ref names.
            await self._fetch(source, "+refs/heads/*:refs/seen/*")
            if (await self.git.attempt("rev-list", "--objects", "--quiet", commit, "--not", "--all")).code:
                raise Refused(f"cannot fetch {commit[:10]} from {source}: {complaint}", "fetch_failed")
            await self.git("update-ref", ref, commit)

    async def _fetch(self, source: str, refspec: str, *more: str) -> str:
        options = (
            "--quiet",
            "--no-tags",
            "--update-shallow",
            "--no-recurse-submodules",
            "--no-write-fetch-head",
        )
        reply = await self.remote.attempt("fetch", *options, *more, "--", source, refspec)
        return (reply.complaint or "git failed") if reply.code else ""

    @contextlib.asynccontextmanager
    async def _writing(self) -> AsyncIterator[None]:
        async with locked(self.path.with_suffix(".lock")):
            make_repository(self.path, {})
            for stale in (*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")):
                stale.unlink(missing_ok=True)
            yield


async def _commit(git: Git, name: str) -> str | None:
    reply = await git.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    found = reply.out.decode().strip()
    return found if reply.code == 0 and re.fullmatch("[0-9a-f]{40}", found) else None
