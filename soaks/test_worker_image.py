"""`deploy/Dockerfile`, built and run by rootless podman over a Debian that is made here: `make containers`."""

import asyncio
import contextlib
import os
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support import images
from tests.support.cast import bash
from tests.support.world import World, until
from towpath.testing import LocalStack, ScriptedModel, say

ROOT = Path(__file__).parents[1]
BASE, WORKER = "localhost/towpath-base", "localhost/towpath-worker"
OWN_CERTIFICATES = "/usr/local/share/ca-certificates"
# As in compose.yaml. The worker's user stands for this one, so that it can reach Postgres's socket and the repository.
OPTIONS = [
    *("--cap-drop=ALL", "--security-opt=seccomp=unconfined", "--security-opt=unmask=ALL"),
    *("--security-opt=no-new-privileges", "--userns=keep-id:uid=10001,gid=10001", "--network=host"),
]


@pytest.fixture
def podman(tmp_path):
    with images.own_podman(tmp_path) as settings:
        yield lambda *arguments: images.podman(settings, *map(str, arguments))


def make_base(archive):
    """Make a Debian with Python, which trusts the certificates that this machine trusts."""
    hooks = [f"sync-in {OWN_CERTIFICATES} {OWN_CERTIFICATES}", 'chroot "$1" update-ca-certificates']
    argv = ["mmdebstrap", "--quiet", "--variant=apt", "--include=python3-venv,ca-certificates"]
    argv += [f"--customize-hook={hook}" for hook in hooks]
    subprocess.run([*argv, "bookworm", archive], env=os.environ | {"TMPDIR": "/tmp"}, check=True)


@pytest.mark.timeout(1800)
async def test_the_image_builds_and_its_worker_delivers_a_run_from_the_sandbox(tmp_path, podman):
    make_base(tmp_path / "base.tar")
    podman("import", tmp_path / "base.tar", BASE)
    build = ["build", "--format=docker", "--network=host", "--layers=false", f"--build-arg=BASE={BASE}"]
    podman(*build, f"--tag={WORKER}", f"--file={ROOT / 'deploy/Dockerfile'}", ROOT)
    with ScriptedModel() as model, contextlib.ExitStack() as cleanup:
        stack = LocalStack(tmp_path / "stack", model)
        cleanup.callback(stack.down)
        await asyncio.to_thread(stack.up, False)
        async with await stack.connect() as client:
            (tmp_path / "world").mkdir()
            world = World(stack, client, tmp_path / "world")
            world.project()
            database = stack.endpoints.database_url
            variables = {
                "TEMPORAL_ADDRESS": stack.endpoints.temporal_address,
                "TOWPATH_DATABASE_URL": database,
                "TOWPATH_HEALTH_ADDRESS": "127.0.0.1:8080",
                "TOWPATH_METRICS_ADDRESS": "",
                "ANTHROPIC_BASE_URL": model.url,
                "ANTHROPIC_API_KEY": model.key,
            }
            folders = [*parse_qs(urlsplit(database).query)["host"], world.repo]
            options = [f"--env={name}={value}" for name, value in variables.items()]
            options += [f"--volume={folder}:{folder}" for folder in folders]
            podman("run", "--detach", "--name=worker", *OPTIONS, *options, WORKER)

            def is_healthy():
                with contextlib.suppress(AssertionError):
                    return podman("healthcheck", "run", "worker") == ""

            await until(is_healthy, 120)
            model.on("", bash("pwd > seen; env | grep -c ANTHROPIC >> seen"), say("Done."))
            state = await world.finish("fix", checks=["test -f seen"])
            assert world.delivered(state, "seen") == "/workspace\n0"
            podman("stop", "--time=60", "worker")
            assert podman("inspect", "--format={{.State.ExitCode}}", "worker") == "0\n"
