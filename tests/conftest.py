import gc
import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import github_schemas, images, programs
from tests.support.github import GitHub
from tests.support.outside import Outside
from tests.support.stack import QuickStack
from tests.support.world import World
from towpath.testing import ScriptedModel, git

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=80,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

for name in [
    name for name in os.environ if name.startswith(("ANTHROPIC_", "TEMPORAL_", "OPENAI_", "GEMINI_"))
]:
    del os.environ[name]

ENGINES = Path(__file__).with_name("support")
TRACKER = {"command": [sys.executable, str(ENGINES / "tracker_server.py")], "pass_env": ["TRACKER_TOKEN"]}
# As other MCP clients write a server.
CAMERA = {"command": sys.executable, "args": [str(ENGINES / "camera_server.py")], "env": {"WIDTH": "3000"}}
OUTSIDE = {
    "TOWPATH_ENGINES": json.dumps(
        {
            "claude-code": {"executable": str(programs.executable("claude"))},
            "codex": {"executable": str(programs.executable("codex"))},
            "gemini": {"executable": str(programs.executable("gemini"))},
            "own-model": {
                "executable": sys.executable,
                "arguments": ["-c", (ENGINES / "own_model_agent.py").read_text()],
            },
            "idler": {
                "dialect": "codex",
                "protocols": ["openai"],
                "connection": "openai",
                "executable": "echo",
            }
            | {"arguments": ['{"type": "turn.completed"}']},
        }
    ),
    "TOWPATH_MCP_SERVERS": json.dumps({"tracker": TRACKER, "camera": CAMERA, "gone": {"command": ["false"]}}),
    "TRACKER_TOKEN": "tracker-s3cr3t",
    "TOWPATH_CREDENTIALS": "~/credentials",
}
LOCAL = {"protocol": "openai", "url": "{url}/v1", "key_env": "LOCAL_KEY"}
WORKER = OUTSIDE | {
    "TOWPATH_CONNECTIONS": json.dumps(
        {
            "local": LOCAL | {"context_window": 200_000},
            "unsized": LOCAL,
            "blind": LOCAL | {"context_window": 200_000, "reads_images": False},
        }
    ),
    "LOCAL_KEY": ScriptedModel.key,
    "TOWPATH_PROVIDER_RETRIES": "3",
    "TOWPATH_PASS_ENV": "REGISTRY_TOKEN",
    "REGISTRY_TOKEN": "s3cr3t-registry-token",
    "UNLISTED_SECRET": "nobody-may-see-this",
    "TOWPATH_MODELS": '{"priced": {"price": {"input": 2, "output": 10}}, '
    '"small-window": {"price": {"input": 1, "output": 1}, "context_window": 20000}}',
    "ANTHROPIC_BEDROCK_BASE_URL": "{url}",
    "AWS_BEARER_TOKEN_BEDROCK": ScriptedModel.key,
    "TOWPATH_FILTERS": "lfs,strip",
    "TOWPATH_PULL_POLL": "0.3",
    "TOWPATH_DELIVERY_MODES": '{"intern": "dry-run"}',
    "TOWPATH_ACTIVITIES": "billing/*",
    "AWS_REGION": "us-east-1",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if not (item.nodeid.startswith("tests/unit/") or item.get_closest_marker("journey")):
            item.add_marker("slow")
    # The longest tests have a timeout of their own. They go first, so that no core is left alone with one at the end.
    items.sort(key=lambda item: not item.get_closest_marker("timeout"))


def pytest_collection_finish():
    """The providers' SDKs make a great many objects on import, which each collection would visit again."""
    gc.freeze()


@pytest.fixture(scope="session")
def github_server():
    with GitHub() as server:
        yield server


@pytest.fixture(scope="session")
def towpath_stack(tmp_path_factory, github_server):
    with ScriptedModel() as model:
        environment = {name: value.replace("{url}", model.url) for name, value in WORKER.items()}
        environment["PATH"] = programs.path_with(programs.NODE, programs.GIT_LFS)
        environment["TOWPATH_FORGES"] = json.dumps({GitHub.host: github_server.url})
        with QuickStack(tmp_path_factory.mktemp("stack"), model, environment) as stack:
            yield stack


@pytest.fixture
def world(towpath_stack, scripted_model, towpath_client, tmp_path):
    yield World(towpath_stack, towpath_client, tmp_path)
    assert scripted_model.refused == []


@pytest.fixture
def github(world, github_server):
    """The checkout's origin is on the loopback GitHub, and the worker's git helper has the token."""
    bare = world.folder / "app.git"
    git(world.folder, "clone", "--bare", str(world.commit({"a.txt": "one\n"})), str(bare))
    git(world.repo, "remote", "add", "origin", github_server.repo)
    config = Path(world.stack.environment["HOME"], ".gitconfig")
    github_server.serve(bare)
    github_server.give_token(config, github_server.token)
    yield github_server
    for pull in github_server.pulls:
        pull["state"] = "closed"
    config.unlink()
    github_schemas.check(list(github_server.traffic))


@pytest.fixture(scope="session")
def _breakable_stack(tmp_path_factory):
    config = [
        "limit.historyCount.suggestContinueAsNew=150",
        # A history is deleted only once these have caught up.
        'history.transferProcessorUpdateAckInterval="1s"',
        'history.visibilityProcessorUpdateAckInterval="1s"',
    ]
    environment = OUTSIDE | {
        "TOWPATH_TEMPORAL_CONFIG": ",".join(config),
        "PATH": programs.path_with(programs.NODE),
    }
    with (
        ScriptedModel() as model,
        QuickStack(tmp_path_factory.mktemp("breakable"), model, environment) as stack,
    ):
        yield stack


@pytest.fixture
async def breakable(_breakable_stack, tmp_path):
    """A world whose processes a test may kill, and whose worker's variables it may change."""
    stack, environment = _breakable_stack, dict(_breakable_stack.environment)
    stack.model.reset()
    async with await stack.connect() as client:
        world = World(stack, client, tmp_path)
        stack.environment = dict(environment)
        await world.up()
        yield world
        stack.environment = environment
        await world.up()
    assert stack.model.refused == []


@pytest.fixture
def outside():
    with Outside() as server:
        yield server


@pytest.fixture(scope="session")
def podman_store(tmp_path_factory):
    """The variables for a podman that has the test image."""
    folder = tmp_path_factory.mktemp("podman")
    with images.own_podman(folder) as settings:
        images.build(folder, settings)
        yield settings
