"""A program's own record of its conversation: a folder of JSON lines, which is saved with each turn."""

import asyncio
import contextlib
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from towpath.contracts import limits
from towpath.contracts.base import Model, digest_bytes
from towpath.store.facts import Facts, FactStore

_CHUNK = 64 * limits.KIB
_LOOKS = 60
_RESULT_SIGNS = (b'"tool_result"', b'_output"')


class SavedSession(Model):
    files: dict[str, list[str]]
    """The hashes of each file's chunks. The files only grow, so one turn adds few new chunks."""
    model: str
    told: int
    """How many messages of the attempt's conversation the program has had."""
    in_mid_turn: bool
    """Whether it ends with a tool's result, to which the model has yet to reply."""


class SessionFolder:
    def __init__(self, path: Path, main: str, model: str, mask: Callable[[bytes], bytes]) -> None:
        self.path = path
        self._main = main
        self._model = model
        self._mask = mask
        self._stored: set[str] = set()

    async def restore(self, store: FactStore, saved: SavedSession) -> None:
        for name, chunks in saved.files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(b"".join([await store.blob(chunk) for chunk in chunks]))
            self._stored.update(chunks)

    async def has_result(self, call: str) -> bool:
        """Tell whether that tool result is the main conversation's. Claude Code writes it after its request."""
        for _ in range(_LOOKS):
            files = await asyncio.to_thread(self._read)
            holders = [name for name, content in files.items() if _has_result(content, call)]
            if holders:
                return self._main_among(files) in holders
            await asyncio.sleep(0.05)
        return False

    async def save(self, facts: Facts, told: int, in_mid_turn: bool) -> str | None:
        """Give the hash of the session as it is now, or None if the program has written none."""
        contents = await asyncio.to_thread(self._read)
        if self._main_among(contents) is None:
            return None
        files: dict[str, list[str]] = {}
        for name, content in contents.items():
            masked = self._mask(content)
            for start in range(0, len(masked), _CHUNK):
                chunk = masked[start : start + _CHUNK]
                known = digest_bytes(chunk)
                files.setdefault(name, []).append(known if known in self._stored else facts.blob(chunk))
                self._stored.add(known)
        return facts.blob(SavedSession(files=files, model=self._model, told=told, in_mid_turn=in_mid_turn))

    def _main_among(self, files: dict[str, bytes]) -> str | None:
        depth = self._main.count("/")
        return min(
            (name for name in files if name.count("/") == depth and Path(name).match(self._main)),
            default=None,
        )

    def _read(self) -> dict[str, bytes]:
        """Give the whole lines of each file. Past the limit on size, there is no session."""
        files = {}
        room = limits.PROGRAM_SESSION
        for name, descriptor in self._open_all():
            with open(descriptor, "rb") as file:
                content = file.read(room + 1) if stat.S_ISREG(os.fstat(descriptor).st_mode) else b""
            room -= len(content)
            if room < 0:
                return {}
            if b"\n" in content:
                files[name] = content[: content.rindex(b"\n") + 1]
        return files

    def _open_all(self) -> Iterator[tuple[str, int]]:
        """The program's commands can write here, so no link is followed."""
        for parent, _, names, folder in os.fwalk(self.path):
            for name in names:
                path = str(Path(parent, name).relative_to(self.path))
                if name.endswith(".jsonl") and path.isprintable():
                    with contextlib.suppress(OSError):
                        yield path, os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)


def _has_result(content: bytes, call: str) -> bool:
    start = content.find(call.encode())
    lines = content[content.rfind(b"\n", 0, start) + 1 :].splitlines() if start >= 0 else []
    return any(call.encode() in line and any(sign in line for sign in _RESULT_SIGNS) for line in lines)
