"""Directories as a cache of workspaces. One that was not released cleanly is never used again."""

import asyncio
import contextlib
import os
import uuid
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal
from weakref import WeakValueDictionary

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from towpath import catalog
from towpath.activities.runtime.boot import boot_id
from towpath.activities.runtime.file_locks import try_lock
from towpath.activities.workspace.git.snapshots import Snapshots
from towpath.activities.workspace.git.worktree import Worktree, remove_tree
from towpath.activities.workspace.occupants import MARK, Occupants
from towpath.activities.workspace.sandbox.bubblewrap import Bubblewrap
from towpath.activities.workspace.sandbox.protocol import Sandbox
from towpath.contracts.base import digest
from towpath.contracts.run.attempt_ids import branch_in, name_of
from towpath.contracts.run.workspace import Snapshot
from towpath.git import nul_separated

Purpose = Literal["agent", "shell", "clone", "copy"]
"""Whom a directory is for: agents; shell steps; one round of checks; or one read-only attempt."""


@dataclass
class DirectoryState:
    """What is known of a directory between activities."""

    snapshot: Snapshot
    """The snapshot that the files are at. Whoever changes the files must update it."""
    boot: str
    """The machine's boot id. Files are not synced to disk, so a directory is not trusted after a restart."""
    setup: str = ""
    """The hash of the inputs with which `setup` last succeeded here."""
    made: list[str] = field(default_factory=list)
    """Some of the paths that `setup` created. If one disappears, `setup` runs again."""
    index: int = 0
    """The version of `.git/index` that the snapshot last followed."""
    followed: str = ""
    """The tree that the snapshot had then."""
    built: bool = False
    """Whether a shell step has built ignored files here."""
    used: bool = False
    """Whether any command but `setup` has run here."""


_STATE = TypeAdapter(DirectoryState)


@dataclass(frozen=True)
class Directory:
    id: str
    worktree: Worktree
    state: DirectoryState
    is_new: bool

    @property
    def root(self) -> Path:
        return self.worktree.folder.parent

    def read_paths(self, name: str) -> list[str]:
        """Read a list of paths that is kept beside the files, where no command can change it."""
        with contextlib.suppress(FileNotFoundError):
            return os.fsdecode(self.worktree.folder.with_name(name).read_bytes()).split("\0")[:-1]
        return []

    def write_paths(self, name: str, paths: Iterable[str]) -> None:
        self.worktree.folder.with_name(name).write_bytes(nul_separated(paths))


class DirectoryCache:
    def __init__(self, root: Path, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self.occupants = Occupants()
        self._root = root
        self._being_removed: set[Path] = set()
        self._copying: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def hold(
        self, slot: Path, attempt: str, snapshots: Snapshots, snapshot: Snapshot, cache: list[str], anew: bool
    ) -> AsyncIterator[Directory]:
        """Lock one of the slot's directories, and bring it to the snapshot.

        With `anew` it is checked out from nothing, and of its earlier files only those that `cache` matches stay.
        """
        root, lock, known = self._take(slot)
        try:
            async with self.occupants.frozen(root, attempt):
                worktree = Worktree(snapshots, root, partial(self._jail, root, snapshots))
                own = [pattern for pattern in cache if not pattern.startswith("~/")]
                if known and not anew:
                    state = known
                    await self._bring_to(snapshot, worktree, state)
                else:
                    state = DirectoryState(snapshot, boot_id())
                    await snapshots.ensure(snapshot)
                    await self._check_out(snapshot, worktree, own)
                yield Directory(root.name, worktree, state, is_new=state is not known)
            (root / "released").write_bytes(_STATE.dump_json(state))
        except BaseException:
            self.discard(root)
            raise
        finally:
            lock.release()

    def _jail(self, root: Path, snapshots: Snapshots) -> list[str]:
        """A stopped job can wake itself and swap a folder for a link, so git is kept from all that it could lead to."""
        is_occupied = any(one.session.has_processes for one in self.occupants.of(root))
        if not (is_occupied and isinstance(self._sandbox, Bubblewrap)) or self._sandbox.problem:
            return []
        return self._sandbox.jail(root / "tree", [root, snapshots.path, snapshots.mirror.path])

    async def _check_out(self, snapshot: Snapshot, worktree: Worktree, cache: list[str]) -> None:
        """The directory keeps its path, because with no sandbox a cache may have that path written in it."""
        earlier = worktree.folder.with_name("earlier")
        carried = await worktree.set_aside(earlier, cache) if worktree.folder.exists() else []
        ignored = [*catalog.table("cache")["patterns"], *worktree.snapshots.source.ignored, *cache]
        # The tags may take a round trip to the repository, so they are fetched meanwhile.
        await asyncio.gather(worktree.create(snapshot, ignored), worktree.snapshots.tags())
        await asyncio.to_thread(worktree.take_from, earlier, carried)
        if earlier.exists():
            self.discard(earlier)

    async def _bring_to(self, snapshot: Snapshot, worktree: Worktree, state: DirectoryState) -> None:
        """What jobs wrote since the last snapshot is undone, unless their agent is still at work and will keep it."""
        root = worktree.folder.parent
        occupants = self.occupants.of(root)
        has_strays = False
        if (root / MARK).exists():
            worktree.distrust_times()
            has_strays = all(one.serves for one in occupants)
        if state.snapshot != snapshot:
            await worktree.snapshots.ensure(snapshot)
        if has_strays or state.snapshot.tree != snapshot.tree:
            await worktree.restore(snapshot)
        state.snapshot = snapshot
        if not occupants:
            (root / MARK).unlink(missing_ok=True)

    def slot(self, run: str, attempt: str, purpose: Purpose) -> Path:
        """Give the folder for the attempt's directories. Each branch of a map has its own, as they run at once."""
        suffix = {
            "agent": "",
            # An open run of 0.2.0 has its shell steps' files under this name.
            "shell": "-checks",
            "clone": "-clone",
            "copy": f"-copy-{digest(attempt)[:8]}",
        }[purpose]
        return self._root / digest(run)[:16] / f"{digest(branch_in(attempt))[:8]}{suffix}"

    def helper_slot(self, run: str, parent: str, helper: str) -> Path:
        """A role that is asked again gets the copy that it had."""
        own = self.slot(run, parent, "copy")
        return own.with_name(f"{own.name}-{digest(name_of(helper))[:8]}")

    def copying(self, slot: Path) -> asyncio.Lock:
        return self._copying.setdefault(slot, asyncio.Lock())

    def drop_copies(self, run: str, attempt: str) -> None:
        """Free the copies of an attempt and of its helpers."""
        slot = self.slot(run, attempt, "copy")
        for one in list(slot.parent.glob(f"{slot.name}*")):
            self.drop_slot(one)

    def drop(self, run: str, attempt: str | None = None) -> None:
        """Free a run's directories, or those of the attempt's branch."""
        slot = self.slot(run, attempt or "", "agent")
        for other in list(slot.parent.glob(f"{slot.name}*" if attempt else "*")):
            self.drop_slot(other)
        with contextlib.suppress(OSError):
            slot.parent.rmdir()

    def drop_slot(self, slot: Path) -> None:
        for root in list(slot.glob("*")):
            lock = self._claim(root)
            if lock:
                self.discard(root)
                lock.release()
        with contextlib.suppress(OSError):
            slot.rmdir()

    def has_any(self, run: str) -> bool:
        return (self._root / digest(run)[:16]).exists()

    def in_use(self, folder: Path) -> bool:
        """Whether an activity holds one of a run's directories."""
        locks = [try_lock(lock) for lock in folder.glob("*/*/lock")]
        for lock in filter(None, locks):
            lock.release()
        return not all(locks)

    def _take(self, slot: Path) -> tuple[Path, FileLock, DirectoryState | None]:
        for root in sorted(slot.glob("*"), key=lambda root: not self.occupants.of(root)):
            lock = self._claim(root)
            if lock:
                with contextlib.suppress(FileNotFoundError, ValidationError):
                    released = _STATE.validate_json((root / "released").read_bytes())
                    # With the mark gone, a crash from here on leaves a directory that nobody will trust.
                    (root / "released").unlink()
                    if released.boot == boot_id():
                        return root, lock, released
                self.discard(root)
                lock.release()
        # It is locked before it appears in the slot, where anyone may find it.
        draft = self._root / "drafts" / uuid.uuid4().hex[:12]
        draft.mkdir(parents=True)
        lock = try_lock(draft / "lock")
        assert lock
        slot.mkdir(parents=True, exist_ok=True)
        return draft.rename(slot / draft.name), lock, None

    def _claim(self, root: Path) -> FileLock | None:
        lock = try_lock(root / "lock") if root.is_dir() else None
        if lock and (root / MARK).exists() and not self.occupants.of(root):
            vacancy = try_lock(root / MARK)
            # Otherwise another worker with this home has jobs there, which only it can freeze.
            (vacancy or lock).release()
            return lock if vacancy else None
        return lock

    def discard(self, root: Path) -> None:
        trash = self._root / "trash"
        trash.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(OSError):
            root.rename(trash / uuid.uuid4().hex)
        # What a killed worker left there goes too.
        found = set(trash.iterdir())
        for old in found - self._being_removed:
            asyncio.get_running_loop().run_in_executor(None, remove_tree, old)
        self._being_removed = found
