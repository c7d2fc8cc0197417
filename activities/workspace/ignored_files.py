"""Files outside the snapshot: what setup and shell steps build, and what agents leave behind."""

import asyncio
import contextlib
import os
import shutil
from pathlib import PurePosixPath

from towpath.activities.workspace.directory_cache import Directory
from towpath.activities.workspace.git.worktree import Worktree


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
