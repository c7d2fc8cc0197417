"""Real pushes and pull requests, on a Gitea from conda-forge."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
from pathlib import Path

import httpx2
import pytest

from tests.support.deliveries import delivered, states
from tests.support.world import World, until
from towpath.testing import LocalStack, ScriptedModel
from towpath.workers.settings import Settings
from towpath.workers.stack.binaries import Program, obtain

GITEA = Program("gitea", "gitea", "1.*", r"version (\d+\.\d+)", (1, 21))
CONFIG = """\
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


@pytest.fixture
def gitea(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder := tmp_path / "gitea").mkdir()
    (folder / "app.ini").write_text(CONFIG.format(port=port))
    # Like Postgres, it will not run as root.
    user = ["unshare", "-U", "--map-user=65534", "--map-group=65534"] if os.getuid() == 0 else []
    argv = [*user, obtain(GITEA, Settings().downloads), "--work-path", folder, "--config", folder / "app.ini"]
    options = {"env": {"PATH": os.environ["PATH"], "HOME": str(folder)}, "text": True}
    subprocess.run([*argv, "migrate"], check=True, capture_output=True, **options)
    account = [
        "--username",
        "acme",
        "--random-password",
        "--email",
        "acme@example.com",
        "--must-change-password=false",
    ]
    subprocess.run([*argv, "admin", "user", "create", *account], check=True, capture_output=True, **options)
    token = subprocess.check_output(
        [*argv, "admin", "user", "generate-access-token", "-u", "acme", "--scopes", "all", "--raw"], **options
    )
    server = subprocess.Popen([*argv, "web"], stdout=subprocess.DEVNULL, **options)
    yield f"127.0.0.1:{port}", token.split()[-1]
    server.terminate()
    server.wait()


@pytest.mark.timeout(600)
async def test_a_pull_request_on_gitea_is_opened_added_to_and_followed_to_merged(tmp_path, gitea):
    host, token = gitea
    api = httpx2.Client(
        base_url=f"http://{host}/api/v1", headers={"authorization": f"token {token}"}, timeout=30
    )

    def created():
        with contextlib.suppress(httpx2.ConnectError):
            return api.post(
                "/user/repos",
                json={"name": "app", "auto_init": True, "private": True, "default_branch": "main"},
            ).is_success

    await until(created)
    with ScriptedModel() as model:
        stack = LocalStack(
            tmp_path,
            model,
            {"TOWPATH_FORGES": json.dumps({host: str(api.base_url)}), "TOWPATH_PULL_POLL": "0.5"},
        )
        helper = f'[credential]\nhelper = "!echo username=acme; echo password={token} #"\n'
        Path(stack.environment["HOME"], ".gitconfig").write_text(helper)
        try:
            await asyncio.to_thread(stack.up)
            world, repo = World(stack, await stack.connect(), tmp_path), f"http://{host}/acme/app.git"
            first = await delivered(world, "echo x > x", repo=repo, deliver="pr")
            assert await states(first) == ["pr_open"], (await first.state()).notices
            second = await delivered(world, "echo y > y", repo=repo, follows=first.id)
            (pull,) = api.get("/repos/acme/app/pulls").json()
            assert (await second.state()).deliveries[0].pull_request.url == pull["html_url"]

            await until(lambda: api.post("/repos/acme/app/pulls/1/merge", json={"Do": "squash"}).is_success)

            async def both_merged():
                return await states(first) + await states(second) == ["merged", "merged"]

            await until(both_merged)
            await (await delivered(world, "cat x y > z", repo=repo)).merge()
            assert api.get("/repos/acme/app/raw/z").text == "x\ny\n"

            # The mirror that pushes has no helper now, so it must be lent the checkout's token.
            world.repo = tmp_path / "checkout"
            subprocess.run(["git", "clone", "-q", repo, world.repo], env=stack.environment, check=True)
            Path(stack.environment["HOME"], ".gitconfig").unlink()
            with (world.repo / ".git/config").open("a") as config:
                config.write(helper)
            assert (await (await delivered(world, "touch w")).pull_request()).summary.endswith("/pulls/2")
        finally:
            stack.down()
