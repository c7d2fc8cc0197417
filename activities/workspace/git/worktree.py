"""A folder of files and its index: taking snapshots of it, and putting one back."""

import asyncio
import contextlib
import os
import re
import shutil
import stat
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from towpath.activities.runtime.beneath import Beneath
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.snapshots import Snapshots
from towpath.activities.workspace.git.user_repo import UNBORN_HEAD
from towpath.contracts import limits
from towpath.contracts.names import SPEC_FOLDER
from towpath.contracts.run.workspace import Snapshot
from towpath.git import GitError, nul_separated
from towpath.store.facts import Facts

_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_FEW = 100
_A_TICK = 2_000_000_000
"""Nanoseconds after which a write is sure to give a file another time, in the whole seconds that git compares."""
_PLACEHOLDER = ".towpath-placeholder"
_SPLIT_INDEX = {"core.splitIndex": "true", "splitIndex.sharedIndexExpire": "1.minute.ago"}
"""The bulk of the index is in a second file, so that a small change to a large tree is a small write."""
_SMALL_INDEX = 64 * limits.KIB


@dataclass(frozen=True)
class Capture:
    snapshot: Snapshot
    denied: list[str] = field(default_factory=list)
    """The changed paths that were undone."""
    too_large: str = ""
    """Why nothing was kept, if so."""


class Worktree:
    def __init__(self, snapshots: Snapshots, root: Path, jail: Callable[[], list[str]] = list) -> None:
        self.snapshots = snapshots
        self.folder = root / "tree"
        self._excludes = root / "excludes"
        self._stamp = root / "stamp"
        self._young = root / "young"
        self._opened = time.time_ns()
        self._git_dir = root / "git"
        self.git = snapshots.git.using(
            self.folder, GIT_DIR=self._git_dir, GIT_WORK_TREE=self.folder
        ).configured({"core.excludesFile": str(self._excludes)} | _SPLIT_INDEX)
        self.git = replace(self.git, jail=jail)

    def distrust_times(self) -> None:
        """Files may have been written while nobody held the directory."""
        self._opened = 0

    async def create(self, snapshot: Snapshot, ignored: list[str]) -> None:
        self.folder.mkdir()
        # As for any linked worktree, git finds all but the index in the repository that `commondir` names.
        # That path is relative, so that a home can be moved.
        self._git_dir.mkdir()
        (self._git_dir / "HEAD").write_text(UNBORN_HEAD)
        (self._git_dir / "commondir").write_text(
            os.path.relpath(self.snapshots.path.resolve(), self._git_dir.resolve())
        )
        self._excludes.write_text("".join(f"{pattern}\n" for pattern in ignored))
        await self.git("read-tree", "--reset", "-u", snapshot.tree)
        # Git itself reads again a file that is no older than its index, and these have the time of their writing.
        self._young.touch()
        self._stamp.touch()

    async def set_aside(self, place: Path, patterns: list[str]) -> list[str]:
        """Move the folder away, so that `create` can begin again. Gives its untracked paths that match a pattern."""
        matching = []
        if patterns:
            excludes = [f"--exclude={pattern}" for pattern in patterns]
            matching = await self.git.paths(
                "ls-files", "-z", "--others", "--ignored", "--directory", *excludes
            )
        self.folder.rename(place)
        self._young.unlink(missing_ok=True)
        await asyncio.to_thread(remove_tree, self._git_dir)
        return [path.rstrip("/") for path in matching]

    def take_from(self, other: Path, paths: list[str]) -> None:
        """Move these paths here from another folder, unless the snapshot has something in their way."""
        for path in paths:
            target = self.inside(path)
            if target and not os.path.lexists(target):
                with contextlib.suppress(OSError):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    (other / path).rename(target)

    async def capture(
        self,
        parent: Snapshot,
        may_write: Callable[[str], bool],
        screen: Callable[[list[str]], Awaitable[Collection[str]]],
        facts: Facts,
        only: str = "",
        forced: Sequence[str] = (),
    ) -> Capture:
        """Snapshot the changes that are allowed, and undo the rest.

        `screen` is given the files that could be kept, and names those whose content forbids it. `only` is the
        one file that was written, if that is known. `forced` are ignored files to keep all the same.
        """
        alone = only and may_write(only) and await self._is_plain(only)
        changed, new, recent = ([], [], [only]) if alone else await self._survey_apart()
        tracked = sorted({*changed, *recent})
        new += forced
        kept = {path for path in (*tracked, *new) if may_write(path)}
        sizes = await asyncio.to_thread(self._sizes, sorted(kept))
        reason = _excess(sizes)
        if reason:
            await self.restore(parent)
            return Capture(parent, too_large=reason)
        kept -= set(await screen(list(sizes)))
        snapshot = parent
        if kept:
            present = {path: size for path, size in sizes.items() if path in kept}
            # Git hashes again what it knows to have changed. Anything else must first leave the index.
            await self._stage(sorted(kept - (present.keys() & {*changed, *new})), present)
            snapshot = await self.snapshots.commit(await self.git.text("write-tree"), parent, facts)
        await self._note_young(path for path in sizes if path in kept)
        denied = await self._differing([path for path in tracked if path not in kept])
        denied += [path for path in new if path not in kept]
        if denied:
            await self.restore(snapshot)
        self._stamp.touch()
        return Capture(snapshot, denied)

    async def edited(self) -> list[str]:
        """The snapshot's files that differ now. `restore` must follow if there are any."""
        return await self._differing((await self._survey())[0])

    async def accept_edits(self, snapshot: Snapshot) -> Snapshot:
        """Give the snapshot with its files as they are now. The result's tree is on this worker only."""
        if not await self.edited():
            return snapshot
        self._stamp.touch()
        return snapshot.but(tree=await self.git.text("write-tree"))

    async def restore(self, snapshot: Snapshot) -> None:
        self._young.unlink(missing_ok=True)
        # Putting an ignore file back can bring more strays to light, so it goes on until none is left.
        for tries in range(8):
            tracked, new = await self._survey()
            if tries and not tracked and not new:
                return
            await self._unstage(tracked)
            await asyncio.to_thread(self.remove, [*tracked, *new])
            await self.git("read-tree", "--reset", "-u", snapshot.tree)
            # File times are coarse: the stamp must fall after those of the files just written.
            await asyncio.sleep(0.02)
            self._stamp.touch()
        raise GitError("the workspace's files keep changing while it is being restored")

    async def untracked(self, *options: str) -> list[str]:
        return await self.git.paths("ls-files", "-z", "--others", "--exclude-standard", *options)

    async def ignored(self) -> list[str]:
        """List every ignored file that the snapshot does not have."""
        return await self.untracked("--ignored")

    async def adopt_as_cache(self, empty: list[str]) -> list[str]:
        """Ignore from now on all that is not in the snapshot, and list those files and folders.

        The folders in `empty` are never ignored as a whole.
        """
        files = await self.untracked()
        untracked = []
        for path in await self.untracked("--directory"):
            inside = [file for file in files if file.startswith(path)] if path.endswith("/") else [path]
            # A small folder, such as fixtures under a new `tests/`, may yet get files that must be kept.
            untracked += inside if path in empty or len(inside) <= _FEW else [path]
        untracked = [path for path in untracked if path != ".towpath/"]
        self.exclude(map(pattern_for, untracked))
        return untracked

    async def untrack(self, paths: list[str], parent: Snapshot, facts: Facts) -> Snapshot:
        """Take files out of the snapshot, and leave them in the folder."""
        self._young.unlink(missing_ok=True)
        await self._unstage(paths)
        return await self.snapshots.commit(await self.git.text("write-tree"), parent, facts)

    def exclude(self, patterns: Iterable[str]) -> None:
        with self._excludes.open("ab") as file:
            file.write(os.fsencode("".join(f"{pattern}\n" for pattern in patterns)))

    def include(self, patterns: Collection[str]) -> None:
        """Undo `exclude`."""
        lines = os.fsdecode(self.excludes()).split("\n")
        self._excludes.write_bytes(os.fsencode("\n".join(line for line in lines if line not in patterns)))

    def excludes(self) -> bytes:
        return self._excludes.read_bytes()

    def take_excludes(self, other: "Worktree") -> None:
        self._excludes.write_bytes(other.excludes())

    async def _is_plain(self, path: str) -> bool:
        """Whether git sees this file, and writing it can have changed no other, nor which others git sees."""
        if path.rpartition("/")[2] == ".gitignore" or (self.folder / path).lstat().st_nlink > 1:
            return False
        return await self.untracked("--cached", "--", f":(literal){path}") == [path]

    async def _survey(self) -> tuple[list[str], list[str]]:
        """Tracked paths that may have changed, and new ones."""
        changed, new, recent = await self._survey_apart()
        return sorted({*changed, *recent}), new

    async def _survey_apart(self) -> tuple[list[str], list[str], list[str]]:
        try:
            return await asyncio.gather(self._changed(), self._new(), self._recent())
        except (PermissionError, _Unreadable):
            await asyncio.to_thread(make_accessible, self.folder)
            return await asyncio.gather(self._changed(), self._new(), self._recent())

    async def _list(self, *arguments: str) -> list[str]:
        result = await self.git.run(*arguments)
        if result.code or "Permission denied" in result.stderr:
            raise _Unreadable(f"git {arguments[0]} failed: {result.stderr}")
        return os.fsdecode(result.stdout).split("\0")[:-1]

    async def _changed(self) -> list[str]:
        return await self._list("diff-files", "-z", "--name-only")

    async def _new(self) -> list[str]:
        others = ("ls-files", "-z", "--others")
        placeholders: list[str] = []
        while True:
            found = await self._list(*others, "--exclude-standard")
            if os.path.lexists(self.folder / SPEC_FOLDER):
                found += await self._list(*others, "--", SPEC_FOLDER)
            # Git lists a nested repository as a folder, and looks inside only if the index has an entry there.
            nested = [path + _PLACEHOLDER for path in found if path.endswith("/")]
            if not set(nested) - set(placeholders):
                await self._unstage(placeholders)
                return sorted({path for path in found if not path.endswith("/")})
            placeholders += nested
            await trees.stage(self.git, [trees.Item("100644", _EMPTY_BLOB, path) for path in nested])

    async def _recent(self) -> list[str]:
        """List files touched since the last snapshot. Git compares whole seconds, so it misses a same-size rewrite."""
        since = self._stamp.stat().st_ctime_ns
        if self._opened - since > _A_TICK:
            return []
        return await asyncio.to_thread(self._touched, await self._young_files(), since)

    async def _young_files(self) -> list[str]:
        """List the files that git may have seen in the very second of a later write. It notices any other's change."""
        with contextlib.suppress(FileNotFoundError):
            return os.fsdecode(self._young.read_bytes()).split("\0")[:-1]
        return [path for path in await self.git.paths("ls-files", "-z") if not path.endswith(_PLACEHOLDER)]

    async def _note_young(self, staged: Iterable[str]) -> None:
        """Keep the list of those, so that the next survey need not look at every file a second time."""
        candidates = list({*await self._young_files(), *staged})
        young = await asyncio.to_thread(self._touched, candidates, time.time_ns() - _A_TICK)
        self._young.write_bytes(nul_separated(path for path in young if os.path.lexists(self.folder / path)))

    def _touched(self, paths: list[str], since: int) -> list[str]:
        touched = []
        root = f"{self.folder}/"
        for path in paths:
            try:
                if os.lstat(root + path).st_ctime_ns >= since:
                    touched.append(path)
            except OSError:
                touched.append(path)
        return touched

    async def _differing(self, suspects: list[str]) -> list[str]:
        if not suspects:
            return []
        self._young.unlink(missing_ok=True)
        before = await self.git.text("write-tree")
        sizes = await asyncio.to_thread(self._sizes, suspects)
        await self._stage(
            suspects, {path: size for path, size in sizes.items() if size <= limits.SNAPSHOT_FILE}
        )
        return [
            item.path for item in await trees.changes(self.git, before, await self.git.text("write-tree"))
        ]

    async def _stage(self, paths: list[str], present: dict[str, int]) -> None:
        await self._unstage(paths)
        if present:
            # Git moves new entries to the bulk by itself, but never changed ones.
            fold = ["--split-index"] if (self._git_dir / "index").stat().st_size > _SMALL_INDEX else []
            await self.git(
                "update-index", *fold, "--add", "--replace", "-z", "--stdin", stdin=nul_separated(present)
            )

    async def _unstage(self, paths: list[str]) -> None:
        if paths:
            await self.git("update-index", "--force-remove", "-z", "--stdin", stdin=nul_separated(paths))

    def inside(self, path: str) -> Path | None:
        """The path, unless a link on the way to it leads elsewhere."""
        full = self.folder / path
        return full if os.path.realpath(full.parent) == str(full.parent) else None

    def _sizes(self, paths: list[str]) -> dict[str, int]:
        sizes = {}
        for path in paths:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                full = self.inside(path)
                if full is None:
                    continue
                info = full.lstat()
                if stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode):
                    sizes[path] = info.st_size
                    if not info.st_mode & stat.S_IRUSR:
                        Beneath(self.folder, path).chmod(info.st_mode | stat.S_IRUSR)
        return sizes

    def remove(self, paths: list[str]) -> None:
        for path in paths:
            file = Beneath(self.folder, path)
            try:
                file.remove()
            except PermissionError:
                make_accessible(self.folder)
                file.remove()


def pattern_for(path: str) -> str:
    """Give the ignore pattern that matches this one path."""
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?")


class _Unreadable(GitError):
    pass


def _excess(sizes: dict[str, int]) -> str:
    advice = "ignore it in .gitignore, or put it under /tmp"
    large = [path for path, size in sizes.items() if size > limits.SNAPSHOT_FILE]
    if large:
        return f"{large[0]} is over {limits.SNAPSHOT_FILE // limits.MIB} MiB; {advice}"
    if len(sizes) > limits.SNAPSHOT_FILES or sum(sizes.values()) > limits.SNAPSHOT_BYTES:
        limit = f"{limits.SNAPSHOT_FILES:,} files or {limits.SNAPSHOT_BYTES // limits.MIB} MiB"
        return f"one step may change at most {limit}; if it is generated, {advice}"
    return ""


def make_accessible(folder: Path) -> None:
    """Give the owner access to every folder again, since a command may have taken it away."""
    with contextlib.suppress(OSError):
        folder.chmod(folder.stat().st_mode | stat.S_IRWXU)
    for parent, folders, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in folders):
            with contextlib.suppress(OSError):
                Beneath(folder, str(inner.relative_to(folder))).chmod(inner.lstat().st_mode | stat.S_IRWXU)


def remove_tree(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        make_accessible(folder)
        shutil.rmtree(folder, ignore_errors=True)
