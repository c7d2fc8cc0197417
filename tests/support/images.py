"""A small image made from this machine's own programs, in a podman store of the test's own."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

NAME = "localhost/towpath-test:1"
PROGRAMS = "bash sh cat curl env getconf head id ls make mkdir rm setsid sleep tail touch wc perl tr"


@contextlib.contextmanager
def own_podman(folder):
    """Give the variables under which podman keeps its images in the folder, and clear up after it."""
    # With a longer path for its state, podman cannot clean up after a container, and each takes 20 s to end.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as state:
        files = {
            "CONTAINERS_STORAGE_CONF": f'[storage]\ndriver = "vfs"\nrunroot = "{state}/run"\n'
            f'graphroot = "{folder}/store"\nrootless_storage_path = "{folder}/store"\n',
            # A network of its own for a build would need /dev/net/tun, which an ordinary user may lack.
            "CONTAINERS_CONF": '[containers]\nnetns = "host"\n'
            '[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n',
        }
        for name, text in files.items():
            (folder / name).write_text(text)
        settings = {"XDG_RUNTIME_DIR": state} | {name: str(folder / name) for name in files}
        try:
            yield settings
        finally:
            podman(settings, "rmi", "--all", "--force")
            # This ends the process with which podman keeps its namespaces.
            podman(settings, "system", "migrate")


def podman(settings, *arguments):
    own = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    done = subprocess.run(["podman", *arguments], env=own | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def build(folder, settings):
    root = folder / "context/root"
    for name in PROGRAMS.split():
        program = shutil.which(name, path=os.defpath)
        needs = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
        for source, target in [
            (program, f"/bin/{name}"),
            *((one, one) for one in re.findall(r"/\S+", needs)),
        ]:
            Path(f"{root}{target}").parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, f"{root}{target}")
    (root / "only-in-the-image").touch()
    (root.parent / "Dockerfile").write_text("FROM scratch\nCOPY root /\nENV PATH=/bin\n")
    podman(settings, "build", "--tag", NAME, str(root.parent))
