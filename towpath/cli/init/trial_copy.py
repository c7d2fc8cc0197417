"""Trying commands on clones of a repository's HEAD, with the check runner that a run would use."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from towpath.activities.checks.runner import Clone, clone_of
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace import conda
from towpath.activities.workspace.directories import Directories
from towpath.activities.workspace.dot_git import Head
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.git.worktree import remove_tree
from towpath.activities.workspace.grants import check_allowed
from towpath.activities.workspace.machine import Machine
from towpath.activities.workspace.sandbox.command import CommandOutcome, Ran
from towpath.activities.workspace.sandbox.protocol import require_working
from towpath.activities.workspace.source import pin_source
from towpath.cli.init.passed import Passed, Timed
from towpath.cli.init.progress import Progress
from towpath.contracts.base import digest
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.run.commands import CheckCommand
from towpath.contracts.run.workspace import Member, Source, workspace_of
from towpath.contracts.text import listing, preview
from towpath.store.facts import Facts
from towpath.workers.settings import Settings
from towpath.workers.worker import make_machine

TIMEOUT = 1800
_IDLE = 600


class TrialCopy:
    def __init__(self, machine: Machine, source: Source, passed: Passed | None, image: str | None) -> None:
        self.machine = machine
        self.source = source
        self.passed = passed
        self.image = image

    async def files(self) -> Path:
        """Give a folder that has HEAD's files, and in which no command runs."""
        directories = Directories(self.machine, "files", "", self.source, Environment())
        async with directories.open("agent", workspace_of(self.source.origin)) as checkout:
            return checkout.directory.worktree.folder

    @contextlib.asynccontextmanager
    async def trial(self, label: str, environment: Environment) -> AsyncIterator["Trial"]:
        machine = self.machine
        environment = environment.but(image=environment.image or self.image)
        check_allowed(machine.settings, environment, False)
        mirror = machine.snapshots(self.source).mirror
        require_working(await machine.sandbox_for(mirror.git, self.source.base, environment.image))
        async with contextlib.AsyncExitStack() as cleanup:
            yield Trial(self, label, environment, cleanup)


class Trial:
    """Commands that are tried one after another on one clone. It is made when one has not been seen to pass."""

    def __init__(
        self, copy: TrialCopy, label: str, environment: Environment, cleanup: contextlib.AsyncExitStack
    ) -> None:
        self._copy = copy
        self._label = label
        self._environment = environment
        self._cleanup = cleanup
        self._progress = Progress(label)
        self._clone: Clone | None = None
        self._builds_owed: list[str] = []

    async def set_up(self) -> list[Ran]:
        """Run `setup` as far as its first failure."""
        if self._recall("") is not None:
            return [Ran(one, CommandOutcome("exited", 0, "")) for one in self._environment.setup]
        setup = (await self._cloned()).setup
        if setup and setup[-1].passed:
            self._remember("", Timed(ran=setup[-1]))
        return setup

    async def check(self, command: str, known: list[str] | None = None, is_build: bool = False) -> Timed:
        earlier = self._recall(command)
        if earlier:
            self._progress.say(f"Passed before: {preview(command, 200)}")
            self._builds_owed += [command] if is_build else []
            return earlier
        while self._builds_owed:
            await self._run(self._builds_owed.pop(0), None)
        trial = await self._run(command, known)
        if trial.ran.passed:
            self._remember(command, trial)
        return trial

    async def output_of(self, command: str) -> str | None:
        """Give what a command prints, if it passes."""
        ran = (await self._run(command, None)).ran
        return ran.outcome.output if ran.passed else None

    async def _run(self, command: str, known: list[str] | None) -> Timed:
        clone = await self._cloned()
        timeouts = Timeouts(self._copy.machine.clock, TIMEOUT, _IDLE)
        with self._progress.running(command):
            ran = await clone.check(CheckCommand(command=command), False, timeouts, known)
        self._progress.ended(ran)
        return Timed(ran=ran, seconds=self._progress.seconds)

    async def _cloned(self) -> Clone:
        if self._clone is None:
            machine, source = self._copy.machine, self._copy.source
            environment = self._environment
            if environment.toolchains:
                with self._progress.running(f"Getting {listing(environment.toolchains)} from conda-forge"):
                    environment = await conda.with_builds(machine.settings, environment)
                    await conda.installed(machine.settings, environment)
            directories = Directories(
                machine, self._label, "", source, environment, on_output=self._progress.on_output
            )
            self._cleanup.enter_context(directories.thrown_away())
            setup = environment.setup
            with self._progress.running(*setup) if setup else contextlib.nullcontext():
                cloning = clone_of(directories, source.origin, Head("work", source.base))
                self._clone = await self._cleanup.enter_async_context(cloning)
            if self._clone.setup:
                self._progress.ended(self._clone.setup[-1])
        return self._clone

    def _key(self, command: str) -> str:
        return digest(self._copy.source.base, self._environment.model_dump(mode="json"), command)

    def _recall(self, command: str) -> Timed | None:
        return self._copy.passed.get(self._key(command)) if self._copy.passed else None

    def _remember(self, command: str, trial: Timed) -> None:
        if self._copy.passed:
            self._copy.passed.add(self._key(command), trial)


@contextlib.asynccontextmanager
async def trial_copy(
    settings: Settings, root: Path, passed: Passed | None = None, image: str | None = None
) -> AsyncIterator[TrialCopy]:
    scratch = Path(tempfile.mkdtemp(prefix="towpath-init-")).resolve()
    try:
        machine = await make_machine(settings, scratch, None)
        (scratch / "repositories").mkdir()
        mirror = Mirror(scratch, str(root))
        member = Member(repo=str(root), base=await mirror.pin(None), branch=await mirror.branch(None))
        yield TrialCopy(machine, await pin_source(machine, [member], [], Facts("init"), []), passed, image)
    finally:
        await asyncio.to_thread(remove_tree, scratch)
