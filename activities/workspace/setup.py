"""Running the project's `setup` in a directory, or taking its result from an earlier run."""

import contextlib
import os
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from towpath.activities.runtime.ownership import await_ownership
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace import ignored_files
from towpath.activities.workspace.live_log import LiveLog, Log
from towpath.activities.workspace.machine_trouble import raise_if_disk_is_full
from towpath.activities.workspace.own_git import OwnGit
from towpath.activities.workspace.runner import Runner
from towpath.activities.workspace.sandbox.command import CommandOutcome, Ran
from towpath.activities.workspace.sandbox.protocol import Sandbox
from towpath.activities.workspace.saved_setups import SavedSetups
from towpath.activities.workspace.session import Session
from towpath.activities.workspace.strict_shell import strict
from towpath.contracts.base import digest
from towpath.contracts.errors import Refused
from towpath.contracts.text import clip

_TIMEOUT = 3600
_IDLE = 900
_WATCHED = 20
_VERSION_FILES = [".python-version", ".nvmrc", ".node-version", ".tool-versions", "mise.toml", ".mise.toml"]


@dataclass
class Setup:
    runner: Runner
    log: Log

    async def ensure(self) -> str | None:
        try:
            sandbox = await self.runner.sandbox()
        except Refused as refusal:
            return refusal.message
        commands = self.runner.environment.setup
        if not commands:
            return None
        directory = self.runner.directory
        worktree = directory.worktree
        state = directory.state
        pathspecs = self._pathspecs()
        files = await worktree.git.text("ls-files", "--stage", "--", *pathspecs) if pathspecs else ""
        inputs = digest(commands, files, *filter(None, [self.runner.environment.image]))
        if inputs == state.setup and all(os.path.lexists(worktree.folder / path) for path in state.made):
            return None
        if self.runner.is_for_steps:
            # A package that is no longer asked for must be gone.
            await ignored_files.remove_installed(directory)
            before = set(await worktree.ignored())
            failure = await self._install(sandbox, inputs)
            directory.write_paths("installed", set(await worktree.ignored()) - before)
        else:
            async with ignored_files.accounting(self.runner):
                failure = await self._install(sandbox, inputs)
        state.setup = "" if failure else inputs
        return failure

    async def from_nothing(self) -> list[Ran]:
        """Run the commands in a new clone, as far as the first that fails. No earlier run's result is used."""
        runner = self.runner
        try:
            sandbox = await runner.sandbox()
        except Refused as refusal:
            return [Ran("the project's image", CommandOutcome("exited", 1, refusal.message))]
        # Even on the base, the caches may hold what an agent's code has put there.
        ran, _ = await self._run(sandbox, runner.homes(), is_trusted=False)
        return ran

    async def _learn(self, hosts: list[str]) -> None:
        store = self.runner.machine.store
        if store and self.runner.environment.learns_registries:
            await store.setup_hosts.add(self.runner.setup_id, hosts)

    def _pathspecs(self) -> list[str]:
        """Select the files of `setup_inputs`, those that the setup commands name, and those that choose a toolchain."""
        environment = self.runner.environment
        folder = self.runner.directory.worktree.folder
        words = {posixpath.normpath(word) for word in re.findall(r"[\w./-]+", " ".join(environment.setup))}
        named = [word for word in sorted(words) if word.split("/")[0] not in ("", "..")]
        named += _VERSION_FILES
        pathspecs = [f":(glob){pattern}" for pattern in environment.setup_inputs]
        return pathspecs + [f":(literal){word}" for word in named if os.path.isfile(folder / word)]

    async def _install(self, sandbox: Sandbox, inputs: str) -> str | None:
        runner = self.runner
        worktree = runner.directory.worktree
        state = runner.directory.state
        empty = await worktree.untracked("--directory")
        ignored = await worktree.untracked("--directory", "--ignored")
        before = set(ignored) - set(state.made)
        # Only here is it certain that nothing of an agent's has a say in what `setup` does.
        on_base = state.snapshot.tree == runner.source.origin.tree and not (state.used or before)
        is_trusted = on_base and runner.source.trusted_base is None
        saved = SavedSetups(runner, sandbox, inputs)
        shares = on_base and not ignored and saved.can_serve()
        failure = None
        hosts = await saved.restore() if shares else None
        to_save = shares and hosts is None
        async with saved.empty_caches() if to_save else contextlib.nullcontext(runner.homes()) as homes:
            if hosts is None:
                ran, hosts = await self._run(sandbox, homes, is_trusted)
                failure = describe_failure(ran)
            else:
                await self.log("setup was taken from an earlier run with the same inputs")
            own_git = OwnGit(runner.directory)
            untracked = await worktree.adopt_as_cache(empty)
            own_git.hide([path for path in untracked if path.endswith("/")])
            own_git.set_aside([path for path in untracked if not path.endswith("/")])
            await worktree.restore(state.snapshot)
            if to_save and not failure:
                await saved.save(hosts)
        if is_trusted and not failure:
            await self._learn(hosts)
        made = [path for path in await worktree.untracked("--directory", "--ignored") if path not in before]
        watched = (path for path in made if path.isprintable() and "__pycache__" not in path)
        state.made = sorted(watched, key=len)[:_WATCHED]
        return failure

    async def _run(
        self, sandbox: Sandbox, homes: dict[str, Path], is_trusted: bool
    ) -> tuple[list[Ran], list[str]]:
        """Give the commands that ran, and the hosts that the base's own setup used."""
        runner = self.runner
        environment = runner.environment
        machine = runner.machine
        network = machine.network_for_setup(environment.setup_network)
        known = await runner.learned_hosts()
        if network and environment.confines_later_setup and not is_trusted:
            network = "packages"
        watched = is_trusted and environment.learns_registries and network is True
        session = Session(
            machine, sandbox, runner.template(network, homes), hosts=known or (), watched=watched
        )
        ran = []
        async with contextlib.AsyncExitStack() as cleanup:
            cleanup.push_async_callback(session.close)
            for command in environment.setup:
                live = LiveLog(self.log, command, session.template.secrets)
                await await_ownership()
                async with live.writing(to_the_end=True):
                    outcome = await session.run(
                        strict(command), Timeouts(machine.clock, _TIMEOUT, _IDLE), on_output=live.add
                    )
                raise_if_disk_is_full(runner.directory.root, outcome.output)
                ran.append(Ran(command, outcome))
                if not outcome.passed:
                    return ran, []
        return ran, sorted(session.proxy.used) if watched and session.proxy else []


def describe_failure(setup: list[Ran]) -> str | None:
    if not setup or setup[-1].passed:
        return None
    command, outcome = setup[-1].command, setup[-1].outcome
    return f"$ {command}\n{clip(outcome.output, 8000)}\n[{outcome.describe()}]"
