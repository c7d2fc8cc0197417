"""A workspace checked out in a directory: running setup and commands there, and snapshotting their changes."""

import asyncio
import os
import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from towpath.activities.runtime.context import WorkerContext
from towpath.activities.runtime.ownership import await_ownership
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace import dot_git, ignored_files
from towpath.activities.workspace.directory_cache import Directory, PathList, Purpose
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.left_out import LeftOut, left_out
from towpath.activities.workspace.git.trees import is_under
from towpath.activities.workspace.kept import Kept
from towpath.activities.workspace.live_log import LiveLog, Log
from towpath.activities.workspace.package_scope import within
from towpath.activities.workspace.patterns import matcher
from towpath.activities.workspace.sandbox.protocol import CommandOutcome, CommandSpec
from towpath.activities.workspace.secret_scan import SecretScan
from towpath.contracts.base import digest
from towpath.contracts.errors import Refused
from towpath.contracts.names import SPEC_FOLDER, is_url
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.roles import Permissions
from towpath.contracts.run.workspace import Snapshot, Source, Workspace, workspace_of
from towpath.contracts.text import clip, listing
from towpath.store.facts import Facts

_SETUP_TIMEOUT = 3600
_SETUP_IDLE = 900
_WATCHED = 20
_NEVER_PASSED = ("ANTHROPIC_", "OPENAI_", "GEMINI_", "TOWPATH_", "TEMPORAL_")


def may_write(permissions: Permissions, path: str) -> bool:
    return (permissions.artifacts if is_under(path, SPEC_FOLDER) else permissions.access) == "write"


def check_allowed(settings: WorkerSettings, environment: Environment, network: bool) -> None:
    """Refuse a variable or network access that the worker's operator has not granted."""
    refused = [
        name
        for name in environment.pass_env
        if name not in settings.pass_env or name.startswith(_NEVER_PASSED) or name in settings.key_variables
    ]
    if refused:
        raise Refused(
            f"pass_env asks for {listing(refused)}, which the worker does not allow; its operator lists "
            "variables in TOWPATH_PASS_ENV, and those of Towpath, Temporal and the model providers are never passed",
            "not_allowed",
        )
    if network and settings.network != "roles":
        raise Refused(
            f"a step asks for the network, but the worker has TOWPATH_NETWORK={settings.network}",
            "not_allowed",
        )


def secrets_of(settings: WorkerSettings, environment: Environment) -> dict[str, str]:
    return {
        name: os.environ[name]
        for name in environment.pass_env
        if name in os.environ and name in settings.pass_env
    }


@dataclass(frozen=True)
class Checkout:
    worker: WorkerContext
    directory: Directory
    source: Source
    environment: Environment
    purpose: Purpose
    log: Log

    @property
    def workspace(self) -> Workspace:
        return workspace_of(self.directory.state.snapshot)

    @property
    def _is_for_checks(self) -> bool:
        return self.purpose in ("checks", "spare")

    async def set_up(self) -> str | None:
        """Run `setup` unless it is current here. If it fails, gives what it printed."""
        if not self.environment.setup:
            return None
        worktree = self.directory.worktree
        state = self.directory.state
        pathspecs = self._setup_pathspecs()
        files = await worktree.git.text("ls-files", "--stage", "--", *pathspecs) if pathspecs else ""
        inputs = digest(self.environment.setup, files)
        if inputs == state.setup and all(os.path.lexists(worktree.folder / path) for path in state.made):
            return None
        if self._is_for_checks:
            # A package that is no longer asked for must be gone, as it would be from a fresh clone.
            await self._remove("installed")
            before = set(await worktree.ignored())
            failure = await self._run_setup()
            self.directory.write_paths("installed", set(await worktree.ignored()) - before)
        else:
            failure = await self._run_setup()
        state.setup = "" if failure else inputs
        return failure

    async def _run_setup(self) -> str | None:
        worktree = self.directory.worktree
        state = self.directory.state
        failure = None
        empty = await worktree.untracked("--directory")
        before = set(await worktree.untracked("--directory", "--ignored")) - set(state.made)
        permissions = Permissions(access="write", network=self.worker.settings.network != "none")
        for command in self.environment.setup:
            live = self._live_log(command)
            async with live.writing(to_the_end=True):
                timeouts = Timeouts(self.worker.clock, _SETUP_TIMEOUT, _SETUP_IDLE)
                outcome = await self._run(command, permissions, timeouts, {}, on_output=live.add)
            if not outcome.passed:
                failure = f"$ {command}\n{clip(outcome.output, 8000)}\n[{outcome.describe()}]"
                break
        await worktree.adopt_as_cache(empty)
        await worktree.restore(state.snapshot)
        made = [path for path in await worktree.untracked("--directory", "--ignored") if path not in before]
        watched = (path for path in made if path.isprintable() and "__pycache__" not in path)
        state.made = sorted(watched, key=len)[:_WATCHED]
        return failure

    def _setup_pathspecs(self) -> list[str]:
        """Select the files of `setup_inputs`, and those that the setup commands name."""
        folder = self.directory.worktree.folder
        words = {
            posixpath.normpath(word) for word in re.findall(r"[\w./-]+", " ".join(self.environment.setup))
        }
        named = [word for word in sorted(words) if word.split("/")[0] not in ("", "..")]
        pathspecs = [f":(glob){pattern}" for pattern in self.environment.setup_inputs]
        return pathspecs + [f":(literal){word}" for word in named if os.path.isfile(folder / word)]

    async def suits(self, other: Snapshot) -> bool:
        """Tell whether all that was built here would be the same for another snapshot."""
        state = self.directory.state
        pathspecs = self._setup_pathspecs() if self.environment.setup else []
        if state.built or not pathspecs:
            return not state.built
        git = self.directory.worktree.git
        return not await git("diff-tree", "-r", state.snapshot.tree, other.tree, "--", *pathspecs)

    async def run(
        self,
        command: str,
        permissions: Permissions,
        timeouts: Timeouts,
        variables: dict[str, str] | None = None,
        scoped: bool = False,
        **more: Any,
    ) -> CommandOutcome:
        """Run a command, if `scoped` inside the run's package. `keep` or `undo` must follow."""
        check_allowed(self.worker.settings, self.environment, permissions.network)
        if self.purpose == "copy":
            # The copy is thrown away, so a read-only role's commands may write there. `keep` undoes it.
            permissions = permissions.but(access="write")
        live = self._live_log(command)
        if scoped and self.environment.scope:
            command = f"cd {shlex.quote('./' + self.environment.scope)} || exit\n{command}"
        if not self._is_for_checks:
            return await self._run(command, permissions, timeouts, variables or {}, **more)
        async with live.writing(to_the_end=False):
            return await self._run(
                command, permissions, timeouts, variables or {}, on_output=live.add, **more
            )

    def _live_log(self, command: str) -> LiveLog:
        return LiveLog(self.log, command, secrets_of(self.worker.settings, self.environment))

    async def _run(
        self,
        command: str,
        permissions: Permissions,
        timeouts: Timeouts,
        variables: dict[str, str],
        **more: Any,
    ) -> CommandOutcome:
        worktree = self.directory.worktree
        spec = CommandSpec(
            command=command,
            folder=worktree.folder,
            permissions=permissions,
            objects=worktree.snapshots.mirror.path / "objects",
            hidden=[Path(part.repo) for part in self.source.parts if not is_url(part.repo)],
            homes=self._homes(),
            variables=variables,
            secrets=secrets_of(self.worker.settings, self.environment),
            **more,
        )
        with timeouts.paused():
            await await_ownership()
        return await self.worker.sandbox.run(spec, timeouts)

    async def keep(
        self, permissions: Permissions, facts: Facts, only: str = "", protect: Sequence[str] = ()
    ) -> Kept:
        """Snapshot the changes that may be kept, and undo the others. `only` is the one file that was written."""
        worktree = self.directory.worktree
        state = self.directory.state
        before = state.snapshot
        in_scope = await within(worktree, self.environment.scope)
        is_protected = matcher(protect)
        scan = SecretScan(self.worker.settings, worktree.snapshots, self.environment.allow_credentials)
        secrets: dict[str, str] = {}

        def allowed(path: str) -> bool:
            return may_write(permissions, path) and in_scope(path) and not is_protected(path)

        async def screen(paths: list[str]) -> dict[str, str]:
            secrets.update(await scan.in_files(worktree.folder, paths))
            return secrets

        forced = [] if only else await self._forced()
        capture = await worktree.capture(before, allowed, screen, facts, only, forced)
        state.snapshot = capture.snapshot
        denied = [path for path in capture.denied if path not in secrets]
        return Kept(
            protected=[path for path in denied if is_protected(path)],
            denied=[path for path in denied if not is_protected(path)],
            secrets={scan.masked(path): secrets[path] for path in capture.denied if path in secrets},
            too_large=capture.too_large,
            left_out=await self._left_out(before),
        )

    async def _forced(self) -> list[str]:
        version = dot_git.index_version(self.directory.worktree)
        if version in (0, self.directory.state.index):
            return []
        self.directory.state.index = version
        return await dot_git.forced_files(self.directory.worktree)

    async def _left_out(self, before: Snapshot) -> LeftOut:
        """Find what was just written, and cannot be delivered."""
        snapshots = self.directory.worktree.snapshots
        tree = self.directory.state.snapshot.tree
        if tree == before.tree:
            return {}
        now, all_changes = await asyncio.gather(
            trees.changes(snapshots.git, before.tree, tree),
            trees.changes(snapshots.git, self.source.origin.tree, tree),
        )
        written = {item.path for item in now if not is_under(item.path, SPEC_FOLDER)}
        return await left_out(snapshots, tree, [item for item in all_changes if item.path in written])

    async def write_dot_git(self, head: dot_git.Head | None = None) -> None:
        worktree = self.directory.worktree
        objects = self.worker.sandbox.objects_path(worktree.snapshots.mirror.path / "objects")
        await dot_git.write_dot_git(worktree, objects, head)
        self.directory.state.index = dot_git.index_version(worktree)
        self.directory.state.committed = head is not None

    async def drop_leftovers(self) -> None:
        """Remove what checks left behind for other files than these, so that no later check rests on it."""
        state = self.directory.state
        if state.checked_tree != state.snapshot.tree:
            await self._remove("leftovers")

    async def _remove(self, name: PathList) -> None:
        """Remove the files on that list, apart from any that the snapshot has taken in since."""
        directory = self.directory
        listed = set(directory.read_paths(name))
        if listed:
            stale = [path for path in await directory.worktree.ignored() if path in listed]
            await asyncio.to_thread(ignored_files.remove_files, directory.worktree, stale)
            directory.write_paths(name, [])

    async def undo(self) -> None:
        await self.directory.worktree.restore(self.directory.state.snapshot)

    def _homes(self) -> dict[str, Path]:
        names = [name[2:].strip("/") for name in self.environment.cache if name.startswith("~/")]
        root = self.worker.settings.home / "caches" / digest(self.source.family)[:16]
        # Checks have caches of their own, so that nothing which an agent puts in one can reach them.
        owner = ["checks"] if self._is_for_checks else []
        homes = {
            name: root / digest(name, *owner)[:16] for name in names if name and ".." not in name.split("/")
        }
        for folder in homes.values():
            folder.mkdir(parents=True, exist_ok=True)
        return homes
