"""A workspace checked out in a directory: running commands there, and snapshotting their changes."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from towpath.activities.runtime.ownership import await_ownership, await_ownership_if_late
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace import dot_git, ignored_files
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.left_out import LeftOut, left_out
from towpath.activities.workspace.git.trees import is_under
from towpath.activities.workspace.grants import secrets_of
from towpath.activities.workspace.kept import Kept
from towpath.activities.workspace.live_log import LiveLog, Log
from towpath.activities.workspace.machine_trouble import raise_if_disk_is_full
from towpath.activities.workspace.own_git import OwnGit
from towpath.activities.workspace.package_scope import within
from towpath.activities.workspace.patterns import matcher
from towpath.activities.workspace.runner import Runner
from towpath.activities.workspace.sandbox.command import CommandOutcome
from towpath.activities.workspace.sandbox.mounts import OBJECTS
from towpath.activities.workspace.secret_scan import SecretScan
from towpath.activities.workspace.session import Session
from towpath.activities.workspace.setup import Setup
from towpath.contracts.names import SPEC_FOLDER
from towpath.contracts.roles import Network, Permissions
from towpath.contracts.run.workspace import Workspace, workspace_of
from towpath.language.strict_shell import strict
from towpath.store.facts import Facts


def may_write(permissions: Permissions, path: str) -> bool:
    return (permissions.artifacts if is_under(path, SPEC_FOLDER) else permissions.access) == "write"


@dataclass(frozen=True)
class Checkout(Runner):
    log: Log

    @property
    def workspace(self) -> Workspace:
        return workspace_of(self.directory.state.snapshot)

    async def set_up(self) -> str | None:
        """Get the image, and run `setup` unless it is current here. If either fails, gives what it printed."""
        return await Setup(self, self.log).ensure()

    async def start_processes(self, network: Network) -> tuple[list[str], str | None]:
        """Start those of the project's processes that are not up. Gives notes for an agent, and any failure."""
        session = await self.session(network)
        names = await session.processes_to_start()
        if not names:
            return [], None
        worktree = self.directory.worktree
        empty = await worktree.untracked("--directory")
        await await_ownership()
        # What the agent's own jobs write meanwhile must not be taken for the processes' files.
        async with ignored_files.accounting(self):
            with session.leaving_frozen(session.background):
                notes, failure = await session.start_processes(names)
            # The files that they need, such as a database's, are no part of the change.
            OwnGit(self.directory).hide(await worktree.adopt_as_cache(empty))
        await self.undo()
        if failure:
            await self.log(failure)
        return notes, failure

    async def run(
        self,
        command: str,
        permissions: Permissions,
        timeouts: Timeouts,
        variables: dict[str, str] | None = None,
        scoped: bool = False,
        serve: bool = False,
        prelude: str = "",
        named: str = "",
        **more: Any,
    ) -> CommandOutcome:
        """Run a command, if `scoped` inside the run's package. `keep` or `undo` must follow.

        With `serve`, what it leaves running stays up for later attempts. `named` is what the log calls it.
        """
        session = await self.session(permissions.network)
        live = LiveLog(self.log, named or command, session.template.secrets)
        command = prelude + (strict(command) if self.is_for_steps else command)
        if scoped and self.environment.scope:
            command = f"cd {shlex.quote('./' + self.environment.scope)} || exit; {command}"
        more |= {"permissions": self.widened(permissions), "variables": variables or {}}
        with timeouts.paused():
            is_contained = self.machine.sandbox.confined and permissions.network is not True
            await (await_ownership_if_late() if is_contained else await_ownership())
        if not self.is_for_steps:
            outcome = await session.run(command, timeouts, **more)
        else:
            async with live.writing(to_the_end=False):
                if serve and self.machine.settings.background:
                    outcome = await self._serve(session, command, timeouts, **more)
                else:
                    outcome = await session.run(command, timeouts, on_output=live.add, **more)
        raise_if_disk_is_full(self.directory.root, outcome.output)
        return outcome

    def widened(self, permissions: Permissions) -> Permissions:
        """A copy is thrown away, so a read-only role's commands may write there. `keep` undoes it."""
        return permissions.but(access="write") if self.purpose == "copy" else permissions

    async def _serve(self, session: Session, command: str, timeouts: Timeouts, **more: Any) -> CommandOutcome:
        worktree = self.directory.worktree
        empty = await worktree.untracked("--directory")
        outcome = await session.serve(command, timeouts, **more)
        if session.background and self.occupant:
            self.occupant.lasts = self.occupant.serves = True
            OwnGit(self.directory).hide(await worktree.adopt_as_cache(empty))
        return outcome

    async def keep(
        self,
        permissions: Permissions,
        facts: Facts,
        only: str = "",
        protect: Sequence[str] = (),
        among: Collection[str] | None = None,
    ) -> Kept:
        """Snapshot the changes that may be kept, and undo the others.

        `only` is the one file that was written. With `among`, no other file's change is kept.
        """
        worktree = self.directory.worktree
        state = self.directory.state
        before = state.snapshot
        in_scope = await within(worktree, self.environment.scope)
        is_protected = matcher(protect)
        scan = SecretScan(self.machine.settings, worktree.snapshots, self.environment.allow_credentials)
        scan.forbid_masks(secrets_of(self.machine.settings, self.environment))
        secrets: dict[str, str] = {}

        def allowed(path: str) -> bool:
            if among is not None and path not in among:
                return False
            return may_write(permissions, path) and in_scope(path) and not is_protected(path)

        async def screen(paths: list[str]) -> dict[str, str]:
            secrets.update(await scan.in_files(worktree.folder, paths))
            return secrets

        own_git = OwnGit(self.directory)
        if only:
            own_git.release([only])
        forced = [] if only else await own_git.files_to_add(allowed)
        capture = await worktree.capture(before, allowed, screen, facts, only, forced)
        state.snapshot = capture.snapshot
        written = [
            item.path
            for item in await trees.changes(worktree.snapshots.git, before.tree, state.snapshot.tree)
        ]
        await self._untrack(
            [path for path in await own_git.files_to_remove(set(written)) if allowed(path)], facts
        )
        state.followed = state.snapshot.tree
        denied = [path for path in capture.denied if path not in secrets]
        return Kept(
            protected=[path for path in denied if is_protected(path)],
            denied=[path for path in denied if not is_protected(path)],
            secrets={scan.masked(path): secrets[path] for path in capture.denied if path in secrets},
            too_large=capture.too_large,
            written=written,
            left_out=await self._left_out(written),
        )

    async def _untrack(self, paths: list[str], facts: Facts) -> None:
        """Take files out of the snapshot as `git rm --cached` does, which leaves them on the disk."""
        if not paths:
            return
        worktree = self.directory.worktree
        state = self.directory.state
        state.snapshot = await worktree.untrack(paths, state.snapshot, facts)
        OwnGit(self.directory).set_aside(
            await worktree.adopt_as_cache(await worktree.untracked("--directory"))
        )
        changes = await trees.changes(worktree.snapshots.git, self.source.origin.tree, state.snapshot.tree)
        ignored_files.account_for(self.directory, {item.path for item in changes}.intersection(paths))

    async def _left_out(self, written: list[str]) -> LeftOut:
        """Find what was just written, and cannot be delivered."""
        paths = {path for path in written if not is_under(path, SPEC_FOLDER)}
        if not paths:
            return {}
        snapshots = self.directory.worktree.snapshots
        tree = self.directory.state.snapshot.tree
        changes = await trees.changes(snapshots.git, self.source.origin.tree, tree)
        return await left_out(snapshots, tree, [item for item in changes if item.path in paths])

    async def write_dot_git(self, head: dot_git.Head | None = None) -> None:
        worktree = self.directory.worktree
        objects = self.machine.sandbox.objects_path(worktree.snapshots.mirror.path / "objects")
        if self.environment.image:
            objects = OBJECTS
        await dot_git.write_dot_git(worktree, objects, head)
        self.directory.state.index = dot_git.index_version(worktree)

    async def undo(self) -> None:
        await self.directory.worktree.restore(self.directory.state.snapshot)
