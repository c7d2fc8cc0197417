"""Trying commands on clones of a repository's HEAD, with the check runner that a run would use."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from towpath.activities.checks.runner import Clone, clone_of
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.directories import Directories
from towpath.activities.workspace.dot_git import Head
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.git.worktree import remove_tree
from towpath.activities.workspace.grants import check_allowed
from towpath.activities.workspace.machine import Machine
from towpath.activities.workspace.sandbox.command import Ran
from towpath.activities.workspace.sandbox.protocol import require_working
from towpath.activities.workspace.source import pin_source
from towpath.cli.output import tell
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.run.commands import CheckCommand
from towpath.contracts.run.workspace import Member, Source, workspace_of
from towpath.contracts.text import listing, preview
from towpath.store.facts import Facts
from towpath.workers.settings import Settings
from towpath.workers.worker import make_machine

_TIMEOUT = 1800
_IDLE = 600


class TrialCopy:
    def __init__(self, machine: Machine, source: Source) -> None:
        self._machine = machine
        self._source = source

    async def files(self) -> Path:
        """Give a folder that has HEAD's files, and in which no command runs."""
        directories = Directories(self._machine, "files", "", self._source, Environment())
        async with directories.open("agent", workspace_of(self._source.origin)) as checkout:
            return checkout.directory.worktree.folder

    @contextlib.asynccontextmanager
    async def clone(self, environment: Environment) -> AsyncIterator[Clone]:
        """Make a new clone, and run `setup` there as far as its first failure."""
        machine = self._machine
        source = self._source
        check_allowed(machine.settings, environment, False)
        mirror = machine.snapshots(source).mirror
        require_working(await machine.sandbox_for(mirror.git, source.base, environment.image))
        for command in environment.setup:
            _announce(command)
        with Directories(machine, "trial", "", source, environment).thrown_away() as directories:
            async with clone_of(directories, source.origin, Head("work", source.base)) as clone:
                for ran in clone.setup:
                    _tell_if_failed(ran)
                yield clone

    async def check(self, clone: Clone, command: str, known: list[str] | None = None) -> Ran:
        _announce(command)
        ran = await clone.check(
            CheckCommand(command=command), False, Timeouts(self._machine.clock, _TIMEOUT, _IDLE), known
        )
        _tell_if_failed(ran)
        return ran


def _announce(command: str) -> None:
    tell(f"Trying on a copy of HEAD: {preview(command, 200)}")


def _tell_if_failed(ran: Ran) -> None:
    if ran.edited:
        tell(f"  It changes {listing(ran.edited, 3)}, which a check must not do.")
    elif not ran.passed:
        tell(f"  It failed: {ran.ending}.")


@contextlib.asynccontextmanager
async def trial_copy(settings: Settings, root: Path) -> AsyncIterator[TrialCopy]:
    scratch = Path(tempfile.mkdtemp(prefix="towpath-init-")).resolve()
    try:
        machine = await make_machine(settings, scratch, None)
        (scratch / "repositories").mkdir()
        mirror = Mirror(scratch, str(root))
        member = Member(repo=str(root), base=await mirror.pin(None), branch=await mirror.branch(None))
        yield TrialCopy(machine, await pin_source(machine, [member], [], Facts("init"), []))
    finally:
        await asyncio.to_thread(remove_tree, scratch)
