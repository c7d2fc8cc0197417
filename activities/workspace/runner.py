"""Giving the commands in one directory their sandbox and their session."""

import asyncio
import os
import posixpath
import shlex
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from towpath import catalog
from towpath.activities.workspace import conda
from towpath.activities.workspace.directory_cache import Directory, Purpose
from towpath.activities.workspace.git.trees import is_under
from towpath.activities.workspace.git.worktree import remove_tree
from towpath.activities.workspace.grants import check_allowed, secrets_of
from towpath.activities.workspace.machine import Machine
from towpath.activities.workspace.occupants import Occupant
from towpath.activities.workspace.sandbox import mounts
from towpath.activities.workspace.sandbox.command import CommandSpec
from towpath.activities.workspace.sandbox.protocol import Sandbox
from towpath.activities.workspace.session import Session
from towpath.contracts.base import digest
from towpath.contracts.names import is_url
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.roles import Network, Permissions
from towpath.contracts.run.workspace import Source

_OWN_PROGRAMS = (".venv/bin", "venv/bin", "node_modules/.bin")


@dataclass(frozen=True)
class Runner:
    machine: Machine
    run_id: str
    attempt: str
    directory: Directory
    source: Source
    environment: Environment
    purpose: Purpose

    @property
    def is_for_steps(self) -> bool:
        """Whether the commands here are a pipeline's own, and not an agent's."""
        return self.purpose in ("shell", "clone")

    @property
    def occupant(self) -> Occupant | None:
        """The attempt's session here, if one is open."""
        here = self.machine.directories.occupants.of(self.directory.root)
        return next((one for one in here if one.attempt == self.attempt), None)

    @property
    def setup_id(self) -> str:
        return digest(self.source.trusted_base or self.source.base, self.environment.setup)

    async def sandbox(self) -> Sandbox:
        git = self.directory.worktree.snapshots.mirror.git
        await conda.installed(self.machine.settings, self.environment)
        return await self.machine.sandbox_for(git, self.source.environment_base, self.environment.image)

    async def session(self, network: Network) -> Session:
        """Give the attempt's session, with the project's processes not started yet."""
        check_allowed(self.machine.settings, self.environment, network)
        self.directory.state.used = True
        if not (self.is_for_steps and self.has_peoples_files):
            self.taint_caches()
        occupants = self.machine.directories.occupants
        servers = [
            one.session for one in occupants.servers(self.run_id, self.attempt) if one is not self.occupant
        ]
        server = servers[-1] if servers else None
        own = self.occupant
        template = await self.template(network, self.homes(), await self._own_programs())
        if own and own.session.network == network and own.session.server is server:
            own.session.template = replace(own.session.template, prelude=template.prelude)
            return own.session
        await occupants.end(lambda one: one is own)
        template = replace(template, scratch=await self._scratch())
        session = Session(
            self.machine,
            await self.sandbox(),
            template,
            self.environment.processes,
            hosts=await self.learned_hosts() or () if network == "packages" else (),
            server=server,
        )
        occupants.add(
            Occupant(self.run_id, self.attempt, self.directory.root, session, lasts=not self.is_for_steps)
        )
        return session

    async def learned_hosts(self) -> list[str] | None:
        if not (self.machine.store and self.environment.setup):
            return None
        return await self.machine.store.setup_hosts.of(self.setup_id)

    async def _own_programs(self) -> list[str]:
        """List the folders in which `setup` has put the project's programs. No commit can put its own there."""
        worktree = self.directory.worktree
        # A project in a subfolder has its manifests there.
        subfolders = (posixpath.dirname(one.partition("*")[0]) for one in self.environment.setup_inputs)
        roots = dict.fromkeys([self.environment.scope, "", *subfolders])
        folders = [posixpath.join(root, name) for root in roots for name in _OWN_PROGRAMS]
        found = [
            one for one in folders if worktree.inside(f"{one}/any") and os.path.isdir(worktree.folder / one)
        ]
        if found and self.is_for_steps:
            tracked = await worktree.git.paths("ls-files", "-z", "--", *(f":(literal){one}" for one in found))
            found = [one for one in found if not any(is_under(path, one) for path in tracked)]
        inside = (
            mounts.WORKSPACE
            if self.environment.image
            else self.machine.sandbox.workspace_path(worktree.folder)
        )
        return [f"{inside}/{one}" for one in found]

    async def template(
        self, network: Network, homes: dict[str, Path], programs: Sequence[str] = ()
    ) -> CommandSpec:
        worktree = self.directory.worktree
        toolchains = await conda.installed(self.machine.settings, self.environment)
        for folder in homes.values():
            folder.mkdir(parents=True, exist_ok=True)
        return CommandSpec(
            command="",
            folder=worktree.folder,
            permissions=Permissions(access="write", network=network),
            objects=worktree.snapshots.mirror.path / "objects",
            hidden=[Path(part.repo) for part in self.source.parts if not is_url(part.repo)],
            homes=homes,
            shown=[toolchains] if toolchains else [],
            prelude=_prelude(programs, toolchains),
            secrets=secrets_of(self.machine.settings, self.environment),
        )

    @property
    def caches(self) -> Path:
        return self.machine.folder / "caches" / digest(self.source.family)[:16]

    @property
    def has_peoples_files(self) -> bool:
        return (
            self.source.trusted_base is None and self.directory.state.snapshot.tree == self.source.origin.tree
        )

    @property
    def caches_are_tainted(self) -> bool:
        """Whether code that people did not write has run with these caches, and may have put its own in them."""
        return self._taint.exists()

    def taint_caches(self) -> None:
        self.caches.mkdir(parents=True, exist_ok=True)
        self._taint.touch()

    @property
    def _taint(self) -> Path:
        return self.caches / ("tainted-checks" if self.is_for_steps else "tainted")

    def homes(self) -> dict[str, Path]:
        """Give the folders of a command's home that last: the project's `cache`, and the download caches."""
        names = self.environment.kept_in_home
        if self.environment.setup:
            downloads = catalog.table("cache")["downloads"]
            names += [
                one
                for one in downloads
                if not any(is_under(one, name) or is_under(name, one) for name in names)
            ]
        # Checks have caches of their own, so that nothing which an agent puts in one can reach them.
        owner = ["checks"] if self.is_for_steps else []
        return {name: self.caches / digest(name, *owner)[:16] for name in names}

    async def _scratch(self) -> Path:
        """An agent's /tmp lasts through its attempt, and each session of checks has a new one."""
        folder = self.directory.root / "scratch"
        own = folder / (uuid.uuid4().hex if self.is_for_steps else digest(self.attempt))
        in_use = [
            one.session.template.scratch for one in self.machine.directories.occupants.of(self.directory.root)
        ]
        for old in list(folder.glob("*")):
            if old not in (own, *in_use):
                await asyncio.to_thread(remove_tree, old)
        return own


def _prelude(programs: Sequence[str], toolchains: Path | None) -> str:
    first = list(map(shlex.quote, programs))
    others = ""
    if toolchains:
        # What `setup` installs under the home, such as the project's own version of npm, comes before these.
        first += ['"$HOME/.local/bin"', shlex.quote(f"{toolchains}/bin")]
        if (toolchains / "bin/go").exists():
            # conda-forge's Go is built to call a compiler of conda-forge's.
            others += (
                "unset GOROOT; export CC=cc CXX=c++; command -v cc > /dev/null || export CGO_ENABLED=0; "
            )
        if (toolchains / "lib/jvm").exists():
            others += f"export JAVA_HOME={shlex.quote(f'{toolchains}/lib/jvm')}; "
    return f"{others}PATH={':'.join(first)}:$PATH; " if first else ""
