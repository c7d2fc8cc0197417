"""Files that are opened from the workspace's own descriptor, one name at a time, with no link followed.

Looking at a path and then opening it is not enough. Background jobs are stopped while the worker has their directory,
but one can set a timer that wakes it, and swap a folder for a link between the look and the open.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedRandom
from pathlib import Path

_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass(frozen=True)
class Beneath:
    root: Path
    path: str
    """Relative to `root`, with no `..` in it. An `OSError` is raised wherever a link is on the way."""

    def status(self) -> os.stat_result | None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self._parent() as (parent, name):
            return os.stat(name, dir_fd=parent, follow_symlinks=False)
        return None

    def is_regular(self) -> bool:
        with contextlib.suppress(OSError):
            status = self.status()
            return status is not None and stat.S_ISREG(status.st_mode)
        return False

    def open(self, mode: str = "rb") -> BufferedRandom:
        """Open a regular file. To write one, its folders are made."""
        with self._parent(make=mode != "rb") as (parent, name):

            def opener(name: str, flags: int) -> int:
                # Without O_NONBLOCK, a named pipe would keep the worker waiting for ever.
                return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=parent)

            stream: BufferedRandom = open(name, mode, opener=opener)  # type: ignore[assignment]  # noqa: SIM115
        if not stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
            stream.close()
            raise OSError(0, "That is not a regular file")
        return stream

    def read(self, limit: int) -> bytes:
        with self.open() as stream:
            return stream.read(limit)

    def write(self, data: bytes) -> None:
        """Write the file in place, which keeps its mode. A read-only file is made writable for the moment."""
        status = self.status()
        is_locked = status is not None and not status.st_mode & stat.S_IWUSR
        if status and is_locked:
            self.chmod(status.st_mode | stat.S_IWUSR)
        with self.open("wb") as stream:
            stream.write(data)
        if status and is_locked:
            self.chmod(status.st_mode)

    def chmod(self, mode: int) -> None:
        with self._parent() as (parent, name), contextlib.suppress(NotImplementedError, ValueError):
            # Python raises one of those two if the name is a link.
            os.chmod(name, stat.S_IMODE(mode), dir_fd=parent, follow_symlinks=False)

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self._parent() as (parent, name):
            if stat.S_ISDIR(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode):
                shutil.rmtree(name, dir_fd=parent)
            else:
                os.unlink(name, dir_fd=parent)

    @contextlib.contextmanager
    def _parent(self, make: bool = False) -> Iterator[tuple[int, str]]:
        *folders, name = self.path.rstrip("/").split("/")
        assert ".." not in (*folders, name)
        descriptor = os.open(self.root, _FOLDER)
        try:
            for folder in folders:
                if make:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(folder, dir_fd=descriptor)
                inner = os.open(folder, _FOLDER, dir_fd=descriptor)
                os.close(descriptor)
                descriptor = inner
            yield descriptor, name or "."
        finally:
            os.close(descriptor)
