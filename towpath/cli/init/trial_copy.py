"""A copy of a repository's HEAD, on which commands are tried in the sandbox as a run would run them."""

import asyncio
import contextlib
import shutil
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from pathlib import Path

from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.git.command import Git
from towpath.activities.workspace.git.worktree import remove_tree
from towpath.activities.workspace.grants import check_allowed, secrets_of
from towpath.activities.workspace.machine import Machine
from towpath.activities.workspace.sandbox.command import CommandSpec
from towpath.activities.workspace.sandbox.protocol import require_working
from towpath.activities.workspace.session import Session
from towpath.cli.output import tell
from towpath.contracts.base import digest
from towpath.contracts.errors import InvalidInput
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.roles import Network, Permissions
from towpath.contracts.text import listing, preview

_TIMEOUT = 1800
_IDLE = 600
_NOT_FOUND = 127


@dataclass(frozen=True)
class Trial:
    command: str
    passed: bool
    output: str
    ending: str = ""
    """How it failed."""
    lacks_program: bool = False


class TrialCopy:
    def __init__(self, machine: Machine, root: Path, scratch: Path) -> None:
        self._machine = machine
        self._root = root
        self._scratch = scratch
        self.folder = scratch / "copy"
        # Commands can write to the copy's own .git, so git never reads that one out here.
        self._git = Git.sealed(scratch / "git").using(self.folder, GIT_WORK_TREE=self.folder)

    async def renew(self) -> None:
        for folder in (self.folder, self._scratch / "git"):
            await asyncio.to_thread(remove_tree, folder)
        await Git.as_user(self._root)("clone", "--quiet", "--no-hardlinks", "--", self._root, self.folder)
        await asyncio.to_thread(shutil.copytree, self.folder / ".git", self._scratch / "git")

    async def set_up(self, environment: Environment) -> list[Trial]:
        """Run `setup` on a new copy, as far as its first failure."""
        await self.renew()
        trials = []
        async with self.session(
            environment, self._machine.network_for_setup(environment.setup_network)
        ) as session:
            for command in environment.setup:
                trials.append(await self._run(session, command))
                if not trials[-1].passed:
                    break
        await self._undo_edits()
        return trials

    async def check(self, session: Session, command: str) -> Trial:
        trial = await self._run(session, command)
        edited = await self._undo_edits()
        if edited and trial.passed:
            tell(f"  It changes {listing(edited, 3)}, which a check must not do.")
            return replace(trial, passed=False, ending=f"it changes {listing(edited, 3)}")
        return trial

    @contextlib.asynccontextmanager
    async def session(self, environment: Environment, network: Network = False) -> AsyncIterator[Session]:
        settings = self._machine.settings
        check_allowed(settings, environment, False)
        base = await self._git.text("rev-parse", "HEAD")
        sandbox = await self._machine.sandbox_for(self._git, base, environment.image)
        require_working(sandbox)
        homes = {name: self._scratch / digest(name) for name in environment.kept_in_home}
        for folder in homes.values():
            folder.mkdir(exist_ok=True)
        template = CommandSpec(
            "",
            self.folder,
            Permissions(access="write", network=network),
            hidden=[self._root],
            homes=homes,
            scratch=Path(tempfile.mkdtemp(dir=self._scratch)),
            secrets=secrets_of(settings, environment),
        )
        session = Session(self._machine, sandbox, template, environment.processes)
        try:
            yield session
        finally:
            await session.close()

    async def _run(self, session: Session, command: str) -> Trial:
        tell(f"Trying on a copy of HEAD: {preview(command, 200)}")
        ran = await session.run(command, Timeouts(self._machine.clock, _TIMEOUT, _IDLE))
        ending = "" if ran.passed else ran.describe()
        if ending:
            tell(f"  It failed: {ending}.")
        return Trial(command, ran.passed, ran.output, ending, ran.exit_code == _NOT_FOUND)

    async def _undo_edits(self) -> list[str]:
        edited = await self._git.paths("diff", "--name-only", "-z", "--ignore-submodules", "HEAD")
        if edited:
            await self._git("reset", "--quiet", "--hard")
        return edited


@contextlib.asynccontextmanager
async def trial_copy(machine: Machine, root: Path) -> AsyncIterator[TrialCopy]:
    if (await Git.as_user(root).run("rev-parse", "--verify", "HEAD")).code:
        raise InvalidInput(f"{root} has no commits; make one first", "no_commits")
    scratch = Path(tempfile.mkdtemp(prefix="towpath-init-")).resolve()
    try:
        copy = TrialCopy(machine, root, scratch)
        await copy.renew()
        yield copy
    finally:
        await asyncio.to_thread(remove_tree, scratch)
