"""A workspace checked out in a directory: running setup and commands there, and snapshotting their changes."""

import contextlib
import os
import shlex
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from towpath import catalog
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.directory_cache import Directory
from towpath.activities.workspace.git.trees import is_under
from towpath.activities.workspace.package_scope import within
from towpath.activities.workspace.sandbox.protocol import CommandOutcome, CommandSpec
from towpath.contracts.base import digest
from towpath.contracts.errors import Refused
from towpath.contracts.names import SPEC_FOLDER, is_url
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.roles import Permissions
from towpath.contracts.run.workspace import Source, Workspace, snapshot_of, workspace_of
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

    @property
    def workspace(self) -> Workspace:
        return workspace_of(self.directory.snapshot)

    async def set_up(self) -> str | None:
        """Run `setup` unless it is current here. If it fails, gives what it printed."""
        worktree = self.directory.worktree
        environment = self.environment
        if not environment.setup:
            return None
        globs = [f":(glob){pattern}" for pattern in environment.setup_inputs]
        inputs = digest(
            environment.setup, await worktree.git.text("ls-files", "--stage", "--", *globs) if globs else ""
        )
        if inputs == self.directory.setup and all(
            os.path.lexists(worktree.folder / path) for path in self.directory.made
        ):
            return None
        failure = None
        empty = await worktree.untracked("--directory")
        before = set(await worktree.untracked("--directory", "--ignored")) - set(self.directory.made)
        permissions = Permissions(access="write", network=self.worker.settings.network != "none")
        for command in environment.setup:
            outcome = await self._run(
                command, permissions, Timeouts(self.worker.clock, _SETUP_TIMEOUT, _SETUP_IDLE), {}
            )
            if not outcome.passed:
                failure = f"$ {command}\n{clip(outcome.output, 8000)}\n[{outcome.describe()}]"
                break
        await worktree.adopt_as_cache(empty)
        await worktree.restore(self.directory.snapshot)
        made = [path for path in await worktree.untracked("--directory", "--ignored") if path not in before]
        self.directory.made = sorted(
            (path for path in made if path.isprintable() and "__pycache__" not in path), key=len
        )[:_WATCHED]
        self.directory.setup = "" if failure else inputs
        return failure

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
        if scoped and self.environment.scope:
            command = f"cd {shlex.quote('./' + self.environment.scope)} || exit\n{command}"
        return await self._run(command, permissions, timeouts, variables or {}, **more)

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
        return await self.worker.sandbox.run(spec, timeouts)

    async def keep(self, permissions: Permissions, facts: Facts, only: str = "") -> list[str]:
        """Snapshot the changes, and give notes on those that were undone instead."""
        directory = self.directory
        in_scope = await within(directory.worktree, self.environment.scope)
        capture = await directory.worktree.capture(
            directory.snapshot, lambda path: may_write(permissions, path) and in_scope(path), facts, only
        )
        directory.snapshot = capture.snapshot
        notes = [catalog.note("undone", paths=listing(capture.denied))] if capture.denied else []
        if capture.too_large:
            return [*notes, catalog.note("too_large", reason=capture.too_large)]
        return notes

    async def undo(self) -> None:
        await self.directory.worktree.restore(self.directory.snapshot)

    def _homes(self) -> dict[str, Path]:
        names = [name[2:].strip("/") for name in self.environment.cache if name.startswith("~/")]
        root = self.worker.settings.home / "caches" / digest(self.source.family)[:16]
        homes = {name: root / digest(name)[:16] for name in names if name and ".." not in name.split("/")}
        for folder in homes.values():
            folder.mkdir(parents=True, exist_ok=True)
        return homes


@contextlib.asynccontextmanager
async def open_checkout(
    worker: WorkerContext,
    run: str,
    attempt: str,
    source: Source,
    environment: Environment,
    workspace: Workspace,
) -> AsyncIterator[Checkout]:
    snapshots = worker.snapshots(source)
    objects = worker.sandbox.objects_path(snapshots.mirror.path / "objects")
    async with worker.directories.hold(
        run, attempt, snapshots, snapshot_of(workspace), environment.cache, objects
    ) as held:
        yield Checkout(worker, held, source, environment)
