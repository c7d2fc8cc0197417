"""`python -m tests.support.ordinary_user COMMAND...` runs the command as a user who is not root.

Started by root, it makes up such a user inside a mount namespace, so nothing on the machine changes.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

USER = 61_234
TABLES = {
    "/etc/passwd": "ordinary:x:{user}:{user}::{home}:/bin/bash",
    "/etc/group": "ordinary:x:{user}:",
    "/etc/subuid": "ordinary:600000:65536",
    "/etc/subgid": "ordinary:600000:65536",
}


def mount(*arguments):
    subprocess.run(["mount", *arguments], check=True)


def open_the_way(needed, scratch):
    """Root's home is closed to others, so it is replaced by one that has only the needed folders."""
    inside = [path for path in needed if path.is_relative_to(Path.home()) and path.exists()]
    stand_in = scratch / "root"
    stand_in.mkdir()
    for path in inside:
        place = stand_in / path.relative_to(Path.home())
        place.mkdir(parents=True, exist_ok=True)
        mount("--bind", path, place)
    mount("--rbind", stand_in, Path.home())


def run_as_ordinary(scratch, command):
    home = scratch / "home"
    home.mkdir()
    os.chown(home, USER, USER)
    for name, line in TABLES.items():
        copy = scratch / Path(name).name
        copy.write_text(Path(name).read_text() + line.format(user=USER, home=home) + "\n")
        mount("--bind", copy, name)
    environment = os.environ | {
        "HOME": str(home),
        "TMPDIR": str(home),
        "USER": "ordinary",
        "LOGNAME": "ordinary",
        "PATH": os.pathsep.join([f"{sys.base_prefix}/bin", os.environ["PATH"]]),
    }
    open_the_way([Path(sys.base_prefix), Path.cwd()], scratch)
    return subprocess.run(command, env=environment, user=USER, group=USER, extra_groups=[]).returncode


if __name__ == "__main__":
    if os.getuid():
        os.execvp(sys.argv[1], sys.argv[1:])
    if sys.argv[1] == "--inside":
        sys.exit(run_as_ordinary(Path(sys.argv[2]), sys.argv[3:]))
    with tempfile.TemporaryDirectory(prefix="towpath-") as folder:
        os.chmod(folder, 0o755)
        again = [sys.executable, "-m", "tests.support.ordinary_user", "--inside", folder, *sys.argv[1:]]
        sys.exit(subprocess.run(["unshare", "--mount", *again]).returncode)
