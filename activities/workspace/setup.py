"""Running the project's `setup` in a directory, or taking its result from an earlier run."""

import contextlib
import os
import posixpath
import re
from dataclasses import dataclass, replace
from pathlib import Path

from towpath import catalog
from towpath.activities.runtime.ownership import await_ownership
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace import ignored_files
from towpath.activities.workspace.live_log import LiveLog, Log
from towpath.activities.workspace.machine_trouble import raise_if_disk_is_full
from towpath.activities.workspace.own_git import OwnGit
from towpath.activities.workspace.runner import Runner
from towpath.activities.workspace.sandbox.command import CommandOutcome, CommandSpec, Ran
from towpath.activities.workspace.sandbox.protocol import Sandbox
from towpath.activities.workspace.saved_setups import SavedSetups
from towpath.activities.workspace.secret_scan import is_harmless
from towpath.activities.workspace.session import Session
from towpath.contracts.base import digest
from towpath.contracts.errors import Refused
from towpath.contracts.text import clip, listing
from towpath.language.strict_shell import strict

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
        if not self.runner.environment.setup:
            return None
        directory = self.runner.directory
        worktree = directory.worktree
        state = directory.state
        inputs = await self._inputs()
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
            return [Ran("the project's image and toolchains", CommandOutcome("exited", 1, refusal.message))]
        await SavedSetups(runner, sandbox, await self._inputs()).restore_caches()
        return await self._run(
            sandbox, runner.homes(), runner.has_peoples_files and not runner.caches_are_tainted
        )

    async def learn_hosts(self) -> None:
        """Run the commands on people's files with empty caches, only to find out which hosts they use."""
        runner = self.runner
        homes = {name: runner.directory.root / "homes" / digest(name) for name in runner.homes()}
        await self._run(await runner.sandbox(), homes, is_trusted=runner.has_peoples_files)

    async def _learn(self, hosts: list[str]) -> None:
        if self.runner.machine.store:
            await self.runner.machine.store.setup_hosts.add(self.runner.setup_id, hosts)

    async def _inputs(self) -> str:
        environment = self.runner.environment
        pathspecs = self._pathspecs()
        git = self.runner.directory.worktree.git
        files = await git.text("ls-files", "--stage", "--", *pathspecs) if pathspecs else ""
        tools = [environment.image, environment.builds and environment.builds.packages]
        return digest(environment.setup, files, *filter(None, tools))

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
        saved = SavedSetups(runner, sandbox, inputs)
        shares = not (state.used or ignored) and saved.can_serve()
        failure = None
        hosts = await saved.restore() if shares else None
        to_save = shares and on_base and hosts is None
        is_trusted = on_base and runner.has_peoples_files and (to_save or not runner.caches_are_tainted)
        async with saved.empty_caches() if to_save else contextlib.nullcontext(runner.homes()) as homes:
            if hosts is None:
                failure = describe_failure(await self._run(sandbox, homes, is_trusted))
            else:
                await self._learn(hosts)
                await self.log("setup was taken from an earlier run with the same inputs")
            own_git = OwnGit(runner.directory)
            untracked = await worktree.adopt_as_cache(empty)
            own_git.hide([path for path in untracked if path.endswith("/")])
            own_git.set_aside([path for path in untracked if not path.endswith("/")])
            await worktree.restore(state.snapshot)
            if to_save and not failure:
                await saved.save(await runner.learned_hosts() or [])
        made = [path for path in await worktree.untracked("--directory", "--ignored") if path not in before]
        watched = (path for path in made if path.isprintable() and "__pycache__" not in path)
        state.made = sorted(watched, key=len)[:_WATCHED]
        return failure

    async def _run(self, sandbox: Sandbox, homes: dict[str, Path], is_trusted: bool) -> list[Ran]:
        """Run the commands as far as the first that fails. `is_trusted` says that all they can see is people's."""
        runner = self.runner
        environment = runner.environment
        machine = runner.machine
        most = await runner.template(machine.network_for_setup(environment.setup_network), homes)
        template = most if is_trusted else self._confined(most)
        if not is_trusted:
            runner.taint_caches()
        watched = is_trusted and machine.store is not None and template.permissions.network is True
        session = Session(
            machine, sandbox, template, hosts=await runner.learned_hosts() or (), watched=watched
        )
        ran: list[Ran] = []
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
                if not outcome.passed:
                    why = _what_it_lacked(most, template)
                    return [*ran, Ran(command, replace(outcome, output=outcome.output + why))]
                ran.append(Ran(command, outcome))
        if is_trusted:
            await self._learn(sorted(session.proxy.used) if watched and session.proxy else [])
        return ran

    def _confined(self, most: CommandSpec) -> CommandSpec:
        """Take away all that whoever wrote the files was not granted. A read-only role's copy has no grant."""
        granted = self.runner.purpose != "copy" and self.runner.environment.granted
        if granted is True:
            return most
        permissions = most.permissions.but(network="packages" if most.permissions.network else False)
        harmless = {name: value for name, value in most.secrets.items() if is_harmless(name, value)}
        return replace(most, permissions=permissions, secrets=most.secrets if granted else harmless)


def _what_it_lacked(most: CommandSpec, given: CommandSpec) -> str:
    lacked = [f"${name}" for name in most.secrets if name not in given.secrets]
    if given.permissions != most.permissions:
        lacked.insert(0, "any network but the package registries")
    return f"\n{catalog.note('setup_confined', lacked=listing(lacked))}" if lacked else ""


def describe_failure(setup: list[Ran]) -> str | None:
    if not setup or setup[-1].passed:
        return None
    command, outcome = setup[-1].command, setup[-1].outcome
    return f"$ {command}\n{clip(outcome.output, 8000)}\n[{outcome.describe()}]"
