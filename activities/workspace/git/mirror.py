"""Towpath's own copy of the commits that runs start from."""

import contextlib
import os
import re
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from filelock import AsyncFileLock

from towpath.activities.workspace.git.user_repo import (
    EMPTY_COMMIT,
    EMPTY_COMMIT_BODY,
    make_repository,
    refs_of,
)
from towpath.contracts.base import digest
from towpath.contracts.errors import ForgeUnavailable, InvalidInput, Refused
from towpath.contracts.names import is_url
from towpath.contracts.text import preview, suggest
from towpath.git import Git

_FETCH_OPTIONS = (
    "--quiet",
    "--no-tags",
    "--update-shallow",
    "--no-recurse-submodules",
    "--no-write-fetch-head",
)


class Mirror:
    """Holds base commits with their history. It has its own objects, so pruning the source cannot break it."""

    def __init__(self, home: Path, repo: str, only: str | None = None) -> None:
        """A mirror for `only` one commit is a repository apart, which never gets a later one."""
        self.repo = repo
        self.path = (
            home
            / "repositories"
            / (f"only-{digest(repo, only)[:16]}.git" if only else f"{digest(repo)[:16]}.git")
        )
        self.git = Git.sealed(self.path)
        self.remote = Git.as_user().using(GIT_DIR=self.path)

    def holds(self, commit: str) -> bool:
        return (self.path / f"refs/bases/{commit}").exists()

    async def keep(self, commit: str) -> None:
        """Take a commit that was made here as if it had been fetched."""
        async with self._writing():
            await self.git("update-ref", f"refs/bases/{commit}", commit)

    async def branch(self, base: str | None) -> str | None:
        """The branch that `base` names, if it names one. `origin/main` names `main`."""
        if base and base != "HEAD":
            name = base.removeprefix("refs/heads/")
            if f"refs/heads/{name}" in await refs_of(self.repo, f"refs/heads/{name}"):
                return name
            if is_url(self.repo):
                return None
            whole = await Git.as_user(Path(self.repo)).run(
                "rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", base
            )
            tracked = re.fullmatch(r"refs/remotes/[^/]+/(\S+)\n", os.fsdecode(whole.stdout))
            return tracked[1] if tracked else None
        head = await Git.as_user().run("ls-remote", "--symref", "--", self.repo, "HEAD")
        found = re.match(r"ref: refs/heads/(\S+)", os.fsdecode(head.stdout))
        return found[1] if found else None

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
        refs = await refs_of(self.repo, name, f"{name}^{{}}", was_reached=self.path.exists())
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
        ref = f"refs/bases/{commit}"
        source = source or self.repo
        if self.holds(commit):
            return
        async with self._writing():
            if commit == EMPTY_COMMIT:
                await self.git("mktree")
                await self.git(
                    "update-ref",
                    ref,
                    await self.git.text(
                        "hash-object", "-w", "-t", "commit", "--stdin", stdin=EMPTY_COMMIT_BODY
                    ),
                )
            if self.holds(commit) or not (stderr := await self._fetch(source, f"+{commit}:{ref}")):
                return
            # A partial clone has the files of its checkout, but not those of its history.
            if "promisor" in stderr or "lazy fetch" in stderr:
                if not await self._fetch(source, f"+{commit}:{ref}", "--depth=1"):
                    return
                raise Refused(
                    f"{source} is a partial clone that lacks files of {commit[:10]}; give its URL",
                    "fetch_failed",
                )
            # An old server gives only what a ref names.
            await self._fetch(source, "+refs/heads/*:refs/seen/*")
            if (await self.git.run("rev-list", "--objects", "--quiet", commit, "--not", "--all")).code:
                raise Refused(f"cannot fetch {commit[:10]} from {source}: {stderr}", "fetch_failed")
            await self.git("update-ref", ref, commit)

    async def tags(self, commit: str) -> dict[str, str]:
        """Give the repository's tags in the commit's history, by ref. One that cannot be had is left out."""
        try:
            listed = await refs_of(self.repo, "refs/tags/*")
        except (InvalidInput, ForgeUnavailable):
            return {}
        if not listed:
            return {}
        history = set((await self.git.text("rev-list", commit)).split())
        tags = {
            ref: name
            for ref, name in listed.items()
            if not ref.endswith("^{}") and listed.get(f"{ref}^{{}}", name) in history
        }
        if await self._missing(tags.values()):
            # An annotated tag is an object of its own.
            wanted = "".join(
                f"+{ref}:refs/seen-tags/{name}\n" for ref, name in tags.items() if name not in history
            )
            async with self._writing():
                await self.remote.run(
                    "fetch", *_FETCH_OPTIONS, "--stdin", "--", self.repo, stdin=os.fsencode(wanted)
                )
        missing = await self._missing(tags.values())
        return {ref: name for ref, name in tags.items() if name not in missing}

    async def _missing(self, objects: Iterable[str]) -> set[str]:
        answers = await self.git.text("cat-file", "--batch-check", stdin="\n".join(objects).encode())
        return {line.split()[0] for line in answers.splitlines() if line.split()[1] == "missing"}

    async def _fetch(self, source: str, refspec: str, *more: str) -> str:
        result = await self.remote.run("fetch", *_FETCH_OPTIONS, *more, "--", source, refspec)
        result.raise_if_outage()
        return (result.stderr or "git failed") if result.code else ""

    @contextlib.asynccontextmanager
    async def _writing(self) -> AsyncIterator[None]:
        """Hold the mirror's lock. Any lock file of git's that is found under it was left by a crash."""
        # Trying the lock never blocks. In an executor, a cancelled try could take it and never free it.
        async with AsyncFileLock(self.path.with_suffix(".lock"), run_in_executor=False):
            make_repository(self.path, {})
            for stale in (*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")):
                stale.unlink(missing_ok=True)
            yield


async def _commit(git: Git, name: str) -> str | None:
    result = await git.run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    found = result.stdout.decode().strip()
    return found if result.code == 0 and re.fullmatch("[0-9a-f]{40}", found) else None
