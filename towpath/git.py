"""Running git, either sealed off from all configuration or as the worker's user has set it up."""

import asyncio
import contextlib
import os
import re
import signal
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Self

from cachetools import LRUCache

from towpath.contracts import limits
from towpath.contracts.base import digest
from towpath.contracts.errors import ForgeUnavailable, TowpathError
from towpath.contracts.text import preview

_LOCATING = re.compile(
    r"GIT_(DIR|WORK_TREE|INDEX_FILE|.*OBJECT_DIRECTOR.*|COMMON_DIR|NAMESPACE|.*PATHSPECS|TRACE.*)"
)
_FAILING = re.compile(r"(?:returned error:|HTTP) (5\d\d|429)\b")
_UNREACHABLE = re.compile(
    r"(?:unable to access|RPC failed).*(Failed to connect|Could not resolve host|Recv failure|Empty reply|timed out)"
)
_NOT_FOR_HOOKS = ("ANTHROPIC_", "OPENAI_", "GEMINI_", "TEMPORAL_", "TOWPATH_")
_SEALED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "HOME": os.devnull,
    "LC_ALL": "C.UTF-8",
}


class GitError(TowpathError):
    codes = ("git_failed",)


@dataclass(frozen=True)
class GitResult:
    code: int
    stdout: bytes
    stderr: str
    cut: bool = False

    def raise_if_outage(self, was_reached: bool = True) -> None:
        """A server that has never been reached may only be misspelled."""
        found = _FAILING.search(self.stderr) or (was_reached and _UNREACHABLE.search(self.stderr))
        if self.code and found:
            raise ForgeUnavailable(f"the git server is down ({found[1]})")


_ANSWERS: LRUCache[tuple[object, ...], GitResult] = LRUCache(
    32 * limits.MIB, getsizeof=lambda result: len(result.stdout) + limits.KIB
)


@dataclass(frozen=True)
class Git:
    environment: Mapping[str, str] = field(default_factory=dict)
    cwd: Path | None = None
    remembers: bool = False
    has_terminal: bool = False
    jail: Callable[[], list[str]] = list
    """Gives the words before `git` that keep it within some folders, if it has to be kept there just now."""

    @classmethod
    def sealed(cls, git_dir: Path) -> Self:
        """Make a git that reads nobody's configuration, so that no hook, filter or helper can run."""
        return cls(
            {"PATH": os.environ.get("PATH", os.defpath), **_SEALED, "GIT_DIR": str(git_dir)}, Path("/")
        )

    @classmethod
    def as_user(cls, cwd: Path = Path("/")) -> Self:
        """Make a git with the user's credential helpers and URL rewrites, which never prompts."""
        own = {
            name: value
            for name, value in os.environ.items()
            if not (_LOCATING.fullmatch(name) or name.startswith(_NOT_FOR_HOOKS))
        }
        quiet = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
        stalls = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "120"}
        git = cls(stalls | own | quiet, cwd)
        site, token = github_token()
        return git.with_token(site, token) if token else git

    @classmethod
    def as_caller(cls, cwd: Path) -> Self:
        """Make a git for a person's own command, which may ask for a password at their terminal."""
        own = {name: value for name, value in os.environ.items() if not _LOCATING.fullmatch(name)}
        return cls(own, cwd, has_terminal=True)

    def with_token(self, site: str, token: str) -> Self:
        """Have git use the token for one site, if its own credential helpers have nothing for that.

        Those are asked from within ours, because git would hand any helper beside it the token to store.
        """
        variable = f"TOWPATH_FORGE_TOKEN_{digest(site)[:8]}"
        theirs = (
            f"GIT_CONFIG_COUNT={self.environment.get('GIT_CONFIG_COUNT', 0)} git credential fill 2>/dev/null"
        )
        ours = f'printf "username=x-access-token\\npassword=%s\\n" "${variable}"'
        key = f"credential.{site}.helper"
        helper = f'!f() {{ test "$1" != get || {theirs} || {ours}; }}; f'
        return self.configured({key: ""}).configured({key: helper}).using(None, **{variable: token})

    def using(self, cwd: Path | None = None, **environment: str | Path) -> Self:
        added = {name: str(value) for name, value in environment.items()}
        return replace(self, environment={**self.environment, **added}, cwd=cwd or self.cwd)

    def unjailed(self) -> Self:
        return replace(self, jail=list)

    def configured(self, settings: Mapping[str, str]) -> Self:
        """Add configuration. It travels in the environment, so it never shows on a command line."""
        count = int(self.environment.get("GIT_CONFIG_COUNT", 0))
        added = {"GIT_CONFIG_COUNT": str(count + len(settings))}
        for index, (key, value) in enumerate(settings.items(), count):
            added |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return self.using(None, **added)

    def remembering(self, *revisions: str) -> Self:
        """Give a git that remembers its answer to a question about these revisions, if all are object ids.

        The answer must rest on nothing but those objects and the arguments. It does not prove that they still exist.
        """
        return replace(self, remembers=all(re.fullmatch("[0-9a-f]{40}", one) for one in revisions))

    async def run(
        self,
        *arguments: str | Path,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
        limit: int | None = None,
    ) -> GitResult:
        """Run git and give its result, whatever its exit code. The output is cut off at `limit` bytes.

        Input and output that may be large are given as files.
        """
        if not self.remembers:
            return await self._spawn(arguments, stdin, stdout, limit)
        assert not (stdin or stdout)
        question = (self.environment.get("GIT_DIR"), self.cwd, arguments, limit)
        result = _ANSWERS.get(question) or await self._spawn(arguments, stdin, stdout, limit)
        # With 1, `grep` says that it found nothing.
        if result.code in (0, 1) and not result.stderr and _ANSWERS.getsizeof(result) < _ANSWERS.maxsize:
            _ANSWERS[question] = result
        return result

    async def _spawn(
        self,
        arguments: Iterable[str | Path],
        stdin: bytes | IO[bytes],
        stdout: IO[bytes] | None,
        limit: int | None,
    ) -> GitResult:
        given = stdin if isinstance(stdin, bytes) else None
        source: int | IO[bytes] = asyncio.subprocess.PIPE if given else asyncio.subprocess.DEVNULL
        if not isinstance(stdin, bytes):
            source = stdin
        process = await asyncio.create_subprocess_exec(
            *(*self.jail(), "git", *arguments),
            env=self.environment,
            cwd=self.cwd,
            stdin=source,
            stdout=stdout or asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            # In a session of its own it has no terminal to prompt at, and a Ctrl-C leaves no lock behind.
            start_new_session=not self.has_terminal,
        )
        try:
            output, stderr = await (
                process.communicate(given or None) if limit is None else _read(process, limit)
            )
        finally:
            _end(process)
        output = output or b""
        cut = limit is not None and len(output) > limit
        said = re.sub(r"://[^/\s]*@", "://", stderr.decode(errors="replace"))
        return GitResult(0 if cut else process.returncode or 0, output[:limit], preview(said, 600), cut)

    async def __call__(
        self, *arguments: str | Path, stdin: bytes | IO[bytes] = b"", stdout: IO[bytes] | None = None
    ) -> bytes:
        result = await self.run(*arguments, stdin=stdin, stdout=stdout)
        if result.code:
            raise GitError(f"git {arguments[0]} failed: {result.stderr}")
        return result.stdout

    async def text(self, *arguments: str | Path, stdin: bytes = b"") -> str:
        return os.fsdecode(await self(*arguments, stdin=stdin)).strip()

    async def paths(self, *arguments: str | Path, stdin: bytes = b"") -> list[str]:
        return os.fsdecode(await self(*arguments, stdin=stdin)).split("\0")[:-1]

    async def has(self, name: str) -> bool:
        return (await self.run("cat-file", "-e", name)).code == 0


def github_token() -> tuple[str, str | None]:
    """Give the site that the environment's GitHub token is for, and the token."""
    site = os.environ.get("GITHUB_SERVER_URL") or "https://github.com"
    return site.rstrip("/"), os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN")


def nul_separated(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


async def _read(process: asyncio.subprocess.Process, limit: int) -> tuple[bytes, bytes]:
    assert process.stdout and process.stderr
    stderr = asyncio.create_task(process.stderr.read())
    try:
        stdout = await process.stdout.readexactly(limit + 1)
        _end(process)
        await process.stdout.read()
    except asyncio.IncompleteReadError as short:
        stdout = short.partial
    await process.wait()
    return stdout, await stderr


def _end(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            is_leader = os.getpgid(process.pid) == process.pid
            (os.killpg if is_leader else os.kill)(process.pid, signal.SIGTERM)
