"""Directories as a cache of workspaces. One that was not released cleanly is never used again."""

import asyncio
import contextlib
import shutil
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from filelock import FileLock
from pydantic import ValidationError

from towpath import catalog
from towpath.activities.runtime.file_locks import try_lock
from towpath.activities.workspace.git.snapshots import Snapshots
from towpath.activities.workspace.git.worktree import Worktree, remove_tree
from towpath.contracts.base import Model, digest
from towpath.contracts.names import SPEC_FOLDER
from towpath.contracts.run.attempt_ids import branch_in
from towpath.contracts.run.workspace import Snapshot

_AGENT_CONFIG = """\
[core]
\trepositoryformatversion = 0
[user]
\tname = Towpath agent
\temail = agent@localhost
[gc]
\tauto = 0
"""


class _Released(Model):
    snapshot: Snapshot
    setup: str
    made: list[str]
    boot: str
    """The machine's boot id. Files are not synced to disk, so a directory is not trusted after a restart."""


@dataclass
class Directory:
    id: str
    worktree: Worktree
    snapshot: Snapshot
    """The snapshot that the files are at. Whoever changes the files must update it."""
    setup: str = ""
    """The hash of the inputs with which `setup` last succeeded here."""
    made: list[str] = field(default_factory=list)
    """Some of the paths that `setup` created. If one disappears, `setup` runs again."""


class DirectoryCache:
    def __init__(self, root: Path) -> None:
        self._root = root
        boot_id = Path("/proc/sys/kernel/random/boot_id")
        self._boot = boot_id.read_text() if boot_id.exists() else str(psutil.boot_time())

    @contextlib.asynccontextmanager
    async def hold(
        self, run: str, attempt: str, snapshots: Snapshots, snapshot: Snapshot, cache: list[str], objects: str
    ) -> AsyncIterator[Directory]:
        """Lock a directory and bring it to the snapshot.

        `objects` is where commands will see the base's git objects.
        """
        root, lock, released = self._take(self._slot(run, attempt))
        try:
            directory = Directory(root.name, Worktree(snapshots, root), snapshot)
            if released:
                directory.setup = released.setup
                directory.made = released.made
            if released is None:
                await snapshots.ensure(snapshot)
                own = [pattern for pattern in cache if not pattern.startswith("~/")]
                await directory.worktree.create(snapshot, [*catalog.table("cache")["patterns"], *own])
                await _give_git(directory.worktree, objects)
            elif released.snapshot != snapshot:
                await snapshots.ensure(snapshot)
                await directory.worktree.restore(snapshot)
            yield directory
            mark = _Released(
                snapshot=directory.snapshot, setup=directory.setup, made=directory.made, boot=self._boot
            )
            (root / "released").write_text(mark.model_dump_json())
        except BaseException:
            self._discard(root)
            raise
        finally:
            lock.release()

    def drop(self, run: str, attempt: str | None = None) -> None:
        """Free a run's directories, or those of one branch."""
        folder = self._slot(run, attempt) if attempt else self._slot(run, "").parent
        for root in list(folder.glob("*" if attempt else "*/*")):
            lock = self._claim(root)
            if lock:
                self._discard(root)
                lock.release()
        for empty in (*folder.glob("*"), folder):
            with contextlib.suppress(OSError):
                empty.rmdir()

    def in_use(self, folder: Path) -> bool:
        """Whether an activity holds one of a run's directories."""
        locks = [try_lock(lock) for lock in folder.glob("*/*/lock")]
        for lock in filter(None, locks):
            lock.release()
        return not all(locks)

    def _slot(self, run: str, attempt: str) -> Path:
        """Give the folder for the attempt's directories.

        Each branch of a map has its own, since branches run at once.
        """
        return self._root / digest(run)[:16] / digest(branch_in(attempt))[:8]

    def _take(self, slot: Path) -> tuple[Path, FileLock, _Released | None]:
        for root in list(slot.glob("*")):
            lock = self._claim(root)
            if lock:
                with contextlib.suppress(FileNotFoundError, ValidationError):
                    released = _Released.model_validate_json((root / "released").read_bytes())
                    # With the mark gone, a crash from here on leaves a directory that nobody will trust.
                    (root / "released").unlink()
                    if released.boot == self._boot:
                        return root, lock, released
                self._discard(root)
                lock.release()
        # It is locked before it appears in the slot, where anyone may find it.
        draft = self._root / "drafts" / uuid.uuid4().hex[:12]
        draft.mkdir(parents=True)
        lock = try_lock(draft / "lock")
        assert lock
        slot.mkdir(parents=True, exist_ok=True)
        return draft.rename(slot / draft.name), lock, None

    def _claim(self, root: Path) -> FileLock | None:
        return try_lock(root / "lock") if root.is_dir() else None

    def _discard(self, root: Path) -> None:
        trash = self._root / "trash"
        trash.mkdir(exist_ok=True)
        with contextlib.suppress(OSError):
            root.rename(trash / uuid.uuid4().hex)
        for old in trash.iterdir():
            asyncio.get_running_loop().run_in_executor(None, remove_tree, old)


async def _give_git(worktree: Worktree, objects: str) -> None:
    """A repository for the agent's own use. The host never reads it again."""
    git = worktree.folder / ".git"
    snapshots = worktree.snapshots
    for folder in ("objects/info", "refs/heads", "info"):
        (git / folder).mkdir(parents=True)
    (git / "HEAD").write_text("ref: refs/heads/work\n")
    (git / "refs/heads/work").write_text(f"{snapshots.source.base}\n")
    (git / "config").write_text(_AGENT_CONFIG)
    (git / "objects/info/alternates").write_text(f"{objects}\n")
    (git / "info/exclude").write_bytes(worktree.excludes() + f"/{SPEC_FOLDER}/\n".encode())
    with contextlib.suppress(FileNotFoundError):
        shutil.copy(snapshots.mirror.path / "shallow", git / "shallow")
    await snapshots.mirror.git.using(GIT_INDEX_FILE=git / "index")("read-tree", snapshots.source.base)
