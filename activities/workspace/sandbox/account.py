"""The user that commands run as under bubblewrap. It is never root, since servers such as Postgres refuse that."""

import functools
import os
from pathlib import Path

from towpath.activities.workspace.sandbox.given_files import given_file
from towpath.activities.workspace.sandbox.mounts import HOME, Mounts

_USER = os.getuid() or 1000
_GROUP = os.getgid() or 1000
OPTIONS = ("--unshare-user", "--uid", str(_USER), "--gid", str(_GROUP))


def mounts(home: Path) -> Mounts:
    """Some programs, such as Java and ssh, take the home folder from /etc/passwd."""
    return {Path(name): ("--ro-bind", str(given_file(home, text))) for name, text in _tables().items()}


@functools.cache
def _tables() -> dict[str, str]:
    lines = {"/etc/passwd": f"agent:x:{_USER}:{_GROUP}::{HOME}:/bin/bash", "/etc/group": f"agent:x:{_GROUP}:"}
    return {name: f"{line}\n{Path(name).read_text(errors='replace')}" for name, line in lines.items()}
