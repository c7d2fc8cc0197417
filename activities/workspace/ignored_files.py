"""Files outside the snapshot: what setup and shell steps build, and what agents leave behind."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator, Callable, Iterable
from pathlib import Path, PurePosixPath

from towpath import catalog
from towpath.activities.workspace.directory_cache import Directory
from towpath.activities.workspace.git.trees import is_under
from towpath.activities.workspace.git.worktree import Worktree
from towpath.activities.workspace.patterns import matcher
from towpath.activities.workspace.runner import Runner
from towpath.contracts.names import SPEC_FOLDER

WRITTEN = "written"
"""The name of a directory's list of the ignored files that an agent wrote with a file tool."""
_ACCOUNTED = "accounted"
_MOST_LISTED = 100_000


def copy_files(source: Worktree, target: Worktree, paths: list[str]) -> None:
    """Copy files and folders between directories. No link is followed, on either side."""
    for path in (path.rstrip("/") for path in paths):
        # A file that cannot be copied, such as a socket, is one that a fresh directory would lack too.
        with contextlib.suppress(OSError):
            original = source.inside(path)
            copy = target.inside(path)
            if original is None or copy is None:
                continue
            target.remove([path])
            copy.parent.mkdir(parents=True, exist_ok=True)
            if original.is_dir() and not original.is_symlink():
                shutil.copytree(original, copy, symlinks=True)
            else:
                shutil.copy2(original, copy, follow_symlinks=False)


def remove_files(worktree: Worktree, paths: list[str]) -> None:
    """Remove files, and the folders that this leaves empty."""
    worktree.remove([path.rstrip("/") for path in paths])
    folders = {str(folder) for path in paths for folder in PurePosixPath(path).parents[:-1]}
    for folder in filter(None, map(worktree.inside, sorted(folders, reverse=True))):
        with contextlib.suppress(OSError):
            folder.rmdir()


def versions(worktree: Worktree, paths: list[str]) -> dict[str, tuple[int, int]]:
    """Give each file a value that changes when the file is written."""
    found = {}
    for path in paths:
        with contextlib.suppress(OSError):
            info = os.lstat(f"{worktree.folder}/{path}")
            found[path] = (info.st_ctime_ns, info.st_size)
    return found


async def remove_installed(directory: Directory) -> None:
    """Remove what `setup` made. Some tools refuse the remains of a folder, as uv does those of a `.venv`."""
    worktree = directory.worktree
    state = directory.state
    installed = set(directory.read_paths("installed"))
    if installed:
        # The snapshot may have taken some of those files in since.
        await asyncio.to_thread(
            remove_files, worktree, [path for path in await worktree.ignored() if path in installed]
        )
    whole = [path for path in await worktree.untracked("--directory", "--ignored") if path in state.made]
    files = await worktree.ignored() if state.built else []
    # What a shell step built into such a folder is for later steps.
    stale = [path for path in whole if not any(file.startswith(path) for file in files)]
    await asyncio.to_thread(remove_files, worktree, stale)


def account_for(directory: Directory, paths: Iterable[str]) -> None:
    """Note ignored files whose origin is known, so that they are never taken for an agent's work."""
    directory.write_paths(_ACCOUNTED, {*directory.read_paths(_ACCOUNTED), *paths})


@contextlib.asynccontextmanager
async def accounting(runner: Runner) -> AsyncIterator[None]:
    """Account for the ignored files that appear in an agent's directory meanwhile."""
    if runner.purpose != "agent":
        yield
        return
    before = await outside_caches(runner)
    yield
    account_for(runner.directory, set(await outside_caches(runner)) - set(before))


async def unaccounted(runner: Runner) -> list[str]:
    found = await outside_caches(runner)
    return sorted(set(found) - set(runner.directory.read_paths(_ACCOUNTED))) if found else []


async def outside_caches(runner: Runner) -> list[str]:
    """List the ignored files that are in no known cache or folder of build output."""
    worktree = runner.directory.worktree
    tops = await worktree.untracked("--ignored", "--directory")
    if not tops:
        return []
    table = catalog.table("cache")
    is_cache = matcher([*table["patterns"], *table["tools"], *runner.environment.cache])
    is_build_folder = _build_folders(worktree.folder, runner.directory.read_paths(WRITTEN))

    def walk() -> list[str]:
        found: set[str] = set()
        waiting = tops.copy()
        while waiting and len(found) < _MOST_LISTED:
            path = waiting.pop()
            if is_cache(path) or is_build_folder(path) or is_under(path.rstrip("/"), SPEC_FOLDER):
                continue
            if not path.endswith("/"):
                found.add(path)
                continue
            with contextlib.suppress(OSError), os.scandir(worktree.folder / path) as entries:
                names = [one.name + "/" * one.is_dir(follow_symlinks=False) for one in entries]
                if not set(names).intersection(table["marks"]):
                    waiting += [path + name for name in names]
        return sorted(found)

    return await asyncio.to_thread(walk)


def _build_folders(root: Path, written: list[str]) -> Callable[[str], bool]:
    """A folder such as `build/` is output only at the top of a package. `src/build/` may well be source."""
    table = catalog.table("cache")

    def is_build_folder(path: str) -> bool:
        folder = PurePosixPath(path)
        if not path.endswith("/") or folder.name not in table["outputs"]:
            return False
        if any(file.startswith(path) for file in written):
            return False
        return len(folder.parts) == 1 or any(
            (root / folder.parent / name).exists() for name in table["manifests"]
        )

    return is_build_folder
