"""The embedded Postgres. It has no TCP port, only a socket in a folder that is closed to other users."""

import contextlib
import os
import pwd
import shutil
import subprocess
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from towpath.contracts.base import digest
from towpath.contracts.errors import Unavailable
from towpath.contracts.text import preview
from towpath.workers.stack import binaries
from towpath.workers.stack.parts import Parts

_LONGEST_SOCKET_FOLDER = 80
_FOR_ROOT = Path("/var/lib/towpath")
_ENVIRONMENT = {"PATH": os.defpath, "LC_ALL": "C"}


@dataclass(frozen=True)
class _Account:
    """Whom it runs as, and where. Postgres refuses to be root."""

    folder: Path
    cache: Path
    prefix: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)

    def make(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.is_symlink() or folder.stat().st_uid not in (os.getuid(), self.options.get("user")):
            raise Unavailable(f"{folder} belongs to someone else; remove it")
        if self.options:
            os.chown(folder, self.options["user"], self.options["group"])
        folder.chmod(0o700)


class Postgres:
    def __init__(self, parts: Parts, cache: Path) -> None:
        self._parts = parts
        self._cache = cache
        self._name = digest(str(parts.folder))[:12]
        self._own = parts.folder / "postgres"

    @property
    def _socket(self) -> Path:
        # For the unprivileged user, `postgres` is a link to a folder that it can reach.
        near = self._own.resolve() / "socket"
        if len(os.fsencode(near)) <= _LONGEST_SOCKET_FOLDER and "," not in str(near):
            return near
        return Path(f"/tmp/towpath-{os.getuid()}-{self._name}")

    @property
    def url(self) -> str:
        return f"postgresql://towpath@/postgres?host={quote(str(self._socket))}&port=5432"

    def start(self) -> None:
        account = self._account()
        data = account.folder / "data"
        for folder in (account.folder, self._socket):
            account.make(folder)
        server = binaries.obtain(self._program(data), account.cache)
        if not data.exists():
            self._create(account, server.with_name("initdb"), data)
        settings = (
            "listen_addresses=",
            f'unix_socket_directories="{self._socket}"',
            "port=5432",
            "max_connections=200",
        )
        argv: list[str | Path] = [
            *account.prefix,
            server,
            "-D",
            data,
            *(part for setting in settings for part in ("-c", setting)),
        ]
        # After a kill, the old server's children may hold its shared memory for a moment.
        for tries_left in reversed(range(10)):
            for stale in (data / "postmaster.pid", self._socket / ".s.PGSQL.5432.lock"):
                stale.unlink(missing_ok=True)
            self._parts.start("postgres", argv, _ENVIRONMENT, **account.options)
            try:
                return self._parts.await_ready("postgres", lambda: _accepts(data))
            except Unavailable:
                if not tries_left:
                    raise
                time.sleep(0.5)

    def _account(self) -> _Account:
        if os.getuid() != 0:
            return _Account(self._own, self._cache)
        nobody = pwd.getpwnam("nobody")
        masked = [
            shutil.which("unshare") or "unshare",
            "-U",
            f"--map-user={nobody.pw_uid}",
            f"--map-group={nobody.pw_gid}",
        ]
        with contextlib.suppress(OSError):
            if (
                not self._own.is_symlink()
                and subprocess.run(
                    [*masked, "test", "-w", self._parts.folder], capture_output=True
                ).returncode
                == 0
            ):
                return _Account(self._own, self._cache, masked)
        if self._own.exists() and not self._own.is_symlink():
            raise Unavailable(
                f"as root, the Postgres in {self._own} needs user namespaces, which no longer work here"
            )
        _FOR_ROOT.mkdir(exist_ok=True)
        _FOR_ROOT.chmod(0o755)
        if not self._own.is_symlink():
            # A new home at an old path must not inherit the old one's data.
            self._own.symlink_to(_FOR_ROOT / f"{self._name}-{os.urandom(4).hex()}")
        user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        return _Account(self._own.resolve(), _FOR_ROOT / "programs", options=user)

    def _program(self, data: Path) -> binaries.Program:
        """Data opens only in the major version that made it."""
        if not data.exists():
            return binaries.POSTGRES
        major = int((data / "PG_VERSION").read_text())
        same = replace(binaries.POSTGRES, least=(major,), below=(major + 1,))
        if same.pinned.startswith(f"=={major}."):
            return same
        return replace(same, pinned=f"{major}.*")

    def _create(self, account: _Account, initdb: Path, data: Path) -> None:
        draft = data.with_name("draft")
        shutil.rmtree(draft, ignore_errors=True)
        argv = [
            *account.prefix,
            str(initdb),
            "-D",
            str(draft),
            "-U",
            "towpath",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--locale=C",
        ]
        made = subprocess.run(
            argv, env=_ENVIRONMENT, cwd="/", capture_output=True, text=True, **account.options
        )
        if made.returncode:
            raise Unavailable(f"initdb failed: {preview(made.stderr, 400)}")
        draft.rename(data)


def _accepts(data: Path) -> bool:
    with contextlib.suppress(OSError):
        return (data / "postmaster.pid").read_text().split()[-1:] == ["ready"]
    return False
