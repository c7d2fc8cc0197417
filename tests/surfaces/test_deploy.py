"""What `deploy/` promises, as far as that takes no container engine."""

import re
import socket
import tomllib
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import towpath
from towpath.testing import call

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def test_the_image_has_every_extra_that_a_worker_can_use():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    (installed,) = re.findall(r"/source\[(.*)\]", (DEPLOY / "Dockerfile").read_text())
    assert set(installed.split(",")) == extras.keys() - {"testing"}


async def test_with_its_settings_neither_setup_nor_an_agent_reaches_temporal(breakable):
    world, yaml = breakable, YAML(typ="safe")
    compose = yaml.load(DEPLOY / "compose.yaml")["services"]["worker"]["environment"]
    kubernetes = next(yaml.load_all(DEPLOY / "kubernetes/worker.yaml"))["data"]
    assert compose["TOWPATH_NETWORK"] == kubernetes["TOWPATH_NETWORK"]
    # Another port than the embedded Temporal's, which has a guard of its own.
    with socket.create_server(("127.0.0.1", 0)) as server:
        await world.reconfigure(TOWPATH_NETWORK=compose["TOWPATH_NETWORK"])
        address = f"127.0.0.1/{server.getsockname()[1]}"
        attempt = f"(echo >/dev/tcp/{address}) 2>/dev/null && echo reached || echo closed"
        world.project({".gitignore": "tried"}, setup=[f"{attempt} > tried"])
        (said,) = await world.use(
            call("bash", command=f"cat tried; {attempt}"),
            pipeline=world.role("access: write, network: packages"),
        )
        assert said.startswith("closed\nclosed\n")
        with pytest.raises(towpath.Refused):
            await world.start(world.role("network: true"))
