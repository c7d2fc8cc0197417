"""What `setup` built on a base commit, kept as archives so that later runs need not build it again.

No run can change what another gets. An archive is made before any agent has acted, from caches that began empty, and
it is only ever unpacked. It serves only runs whose base descends from the commit that it was made on, so the setup of
a stranger's pull request, or of an agent's branch, reaches nobody who has not taken that code anyway.
"""

import asyncio
import contextlib
import json
import os
import time
import uuid
from collections.abc import AsyncIterator
from pathlib import Path

from towpath.activities.workspace.git.worktree import remove_tree
from towpath.activities.workspace.grants import secrets_of
from towpath.activities.workspace.packages import registries
from towpath.activities.workspace.runner import Runner
from towpath.activities.workspace.sandbox import toolchains
from towpath.activities.workspace.sandbox.protocol import Sandbox
from towpath.contracts.base import digest
from towpath.git import nul_separated

_MOST = 20
_DAY = 86_400


class SavedSetups:
    def __init__(self, runner: Runner, sandbox: Sandbox, inputs: str) -> None:
        settings = runner.machine.settings
        environment = runner.environment
        self._runner = runner
        self._sandbox = sandbox
        self._root = settings.home / "setups"
        self._lifetime = settings.setup_reuse_days * _DAY
        self._key = digest(
            runner.source.repo,
            inputs,
            # A project that names no inputs may depend on any file.
            None if environment.setup_inputs else runner.directory.state.snapshot.tree,
            environment.model_dump(include={"cache", "setup_network"}),
            sorted(runner.homes()),
            [sandbox.description, settings.network, toolchains.environment("", ""), registries.variables()],
            [
                file.name
                for file in (toolchains.dotfiles(settings.home) | registries.dotfiles(settings.home)).values()
            ],
            secrets_of(settings, environment),
        )
        self._filled = runner.caches / digest(self._key, runner.is_for_steps)
        """It exists once the family's caches have what this setup puts there."""

    def can_serve(self) -> bool:
        """With no sandbox, what is built holds its directory's own path."""
        return (
            bool(self._lifetime)
            and self._sandbox.confined
            and (self._filled.exists() or self._caches_are_empty())
        )

    async def restore(self) -> list[str] | None:
        """Unpack an archive that fits, and give the hosts that its setup used. None means that there is none."""
        worktree = self._runner.directory.worktree
        async for saved in self._fitting():
            async with self._draft(self._runner.caches) as draft:
                with contextlib.suppress(OSError):
                    hosts: list[str] = json.loads((saved / "hosts").read_text())
                    # This base may have a link where that one had a folder, and tar would write through it.
                    places = map(worktree.inside, json.loads((saved / "paths").read_text()))
                    if any(place is None or place.is_symlink() for place in places):
                        continue
                    if not self._filled.exists():
                        await _tar(draft, "-xf", saved / "homes")
                    await _tar(worktree.folder, "-xf", saved / "files")
                    self._fill_caches(draft)
                    return hosts
            await asyncio.to_thread(worktree.remove, await self._built())
        return None

    async def restore_caches(self) -> None:
        """Fill empty caches with what the same setup downloaded before, and take none of what it built."""
        if not (self.can_serve() and self._caches_are_empty()):
            return None
        async for saved in self._fitting():
            async with self._draft(self._runner.caches) as draft:
                with contextlib.suppress(OSError):
                    await _tar(draft, "-xf", saved / "homes")
                    return self._fill_caches(draft)

    async def _fitting(self) -> AsyncIterator[Path]:
        source = self._runner.source
        for saved in self._root.glob(f"{self._key}-*"):
            made_on = saved.name.partition("-")[2]
            descends = await self._runner.directory.worktree.git.run(
                "merge-base", "--is-ancestor", made_on, source.base
            )
            # A setup that was confined has not shown which hosts it needs.
            is_weaker = source.trusted_base is None and (saved / "confined").exists()
            if not (descends.code or is_weaker or self._has_expired(saved)):
                yield saved

    @contextlib.asynccontextmanager
    async def empty_caches(self) -> AsyncIterator[dict[str, Path]]:
        """Give caches that nobody else can reach, for a setup that is to be saved."""
        async with self._draft(self._runner.caches) as self._own_caches:
            yield {name: self._own_caches / digest(name) for name in self._runner.homes()}

    async def save(self, hosts: list[str]) -> None:
        """Save the directory's ignored files and the `empty_caches`, which then become the family's."""
        caches = self._own_caches
        async with self._draft(self._root) as draft:
            # A full disk, or another run that saved it first, is no reason to fail.
            with contextlib.suppress(OSError):
                built = await self._built()
                (draft / "paths").write_text(json.dumps(built))
                names = nul_separated(f"./{path}" for path in built)
                await _tar(
                    self._runner.directory.worktree.folder,
                    "-cf",
                    draft / "files",
                    "--null",
                    "-T",
                    "-",
                    stdin=names,
                )
                await _tar(caches, "-cf", draft / "homes", ".")
                (draft / "hosts").write_text(json.dumps(hosts))
                if self._runner.source.trusted_base:
                    (draft / "confined").touch()
                await asyncio.to_thread(self._prune)
                draft.rename(self._root / f"{self._key}-{self._runner.source.base}")
        self._fill_caches(caches)

    async def _built(self) -> list[str]:
        worktree = self._runner.directory.worktree
        paths = {
            *await worktree.untracked("--directory", "--ignored"),
            *await worktree.untracked("--directory"),
        }
        return sorted(path.rstrip("/") for path in paths)

    def _caches_are_empty(self) -> bool:
        return not any(folder.exists() and any(folder.iterdir()) for folder in self._runner.homes().values())

    def _fill_caches(self, draft: Path) -> None:
        for name, folder in self._runner.homes().items():
            # Another of the family's directories may have filled it meanwhile.
            with contextlib.suppress(OSError):
                (draft / digest(name)).rename(folder)
        self._filled.touch()

    def _has_expired(self, saved: Path) -> bool:
        with contextlib.suppress(OSError):
            return time.time() - saved.stat().st_mtime > self._lifetime
        return True

    def _prune(self) -> None:
        newest = sorted(self._root.glob("*-*"), key=os.path.getmtime, reverse=True)
        for saved in {*newest[_MOST - 1 :], *filter(self._has_expired, self._root.iterdir())}:
            remove_tree(saved)

    @contextlib.asynccontextmanager
    async def _draft(self, parent: Path) -> AsyncIterator[Path]:
        draft = parent / uuid.uuid4().hex
        draft.mkdir(parents=True)
        try:
            yield draft
        finally:
            await asyncio.to_thread(remove_tree, draft)


async def _tar(folder: Path, *arguments: str | Path, stdin: bytes = b"") -> None:
    process = await asyncio.create_subprocess_exec(
        "tar", "-p", *arguments, cwd=folder, stdin=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.PIPE
    )
    try:
        _, complaint = await process.communicate(stdin)
    except asyncio.CancelledError:
        process.kill()
        raise
    if process.returncode:
        raise OSError(complaint.decode(errors="replace"))
