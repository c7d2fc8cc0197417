import asyncio
import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.support.world import CODE, Gate, until
from towpath.testing import call, git, say

WRITE = call("write_file", path="a.txt", content="two\n")


@pytest.mark.journey
async def test_a_run_from_start_to_branch_with_each_exit_code(world):
    world.commit({"a.txt": "one\n"})
    world.model.on("", gate := Gate(WRITE), say("done \x1b[2J"))
    name, pipeline = world.folder.name, world.pipeline(CODE, "{id: gate, kind: approval}")
    start = ("run", pipeline, "--task", "t", "--id", name)
    assert (await world.cli(*start, "--detach", "--json", cwd=world.repo))["status"] == "running"
    assert (await world.cli("wait", name, "--timeout", "0.2", "--json", code=4))["status"] == "running"
    gate.open()

    paused = (await world.cli(*start, "--repo", world.repo, code=3)).stdout
    (wait,) = [one for one in (await world.cli("inbox", "--json"))["waiting"] if one["run"] == name]
    assert f"towpath approve {name} --wait-id {wait['id']}" in paused and f"/workflows/{name}" in paused
    assert (await world.cli("approve", name, "--json", code=2))["error"]["code"] == "usage"
    await world.cli("approve", name, "--wait-id", wait["id"], "--by", "ada")

    state = await world.cli("wait", name, "--json")
    assert state["deliveries"][0]["branch"] == f"towpath/{name}" and state["error"] is None
    assert name in (await world.cli("list")).stdout
    logs = (await world.cli("logs", name, "-f")).stdout
    assert "approve by ada" in logs and "\x1b" not in logs and r"done \x1b[2J" in logs
    subprocess.run(
        ["git", "apply"], input=(await world.cli("diff", name)).stdout, text=True, cwd=world.repo, check=True
    )
    assert (world.repo / "a.txt").read_text() == "two\n"

    fork = await world.cli("fork", name, "--at", "code", "--turn", "1", "--json")
    assert fork["waiting"][0]["kind"] == "paused" and fork["id"] in (await world.cli("show", name)).stdout
    await world.cli("cancel", fork["id"])
    assert "towpath fork" in (await world.cli("wait", fork["id"], code=1)).stdout


async def test_a_refusal_is_one_line_or_one_document(world):
    said = await world.cli("run", "fix", "--repo", world.folder, "--task", "t", code=2)
    assert (said.stdout, said.stderr) == ("", f"towpath: {world.folder} is not a git repository\n")
    assert (await world.cli("show", "nobody", "--json", code=2))["error"]["code"] == "not_found"
    # The discard port on loopback, where nothing listens.
    unreachable = world.stack.environment | {"TEMPORAL_ADDRESS": "127.0.0.1:9"}
    assert (
        "cannot reach Temporal"
        in (await world.cli("list", "--json", code=2, env=unreachable))["error"]["message"]
    )


async def test_at_a_terminal_a_run_shows_progress_and_ctrl_c_detaches(world):
    world.commit({"a.txt": "one\n"})
    world.model.on("", call("bash", command="sleep 2"), gate := Gate(say("done")))
    ours, theirs = pty.openpty()
    argv = [sys.executable, "-m", "towpath", "run", "agent:coder", "--task", "t", "--id", world.folder.name]
    process = subprocess.Popen(
        argv,
        cwd=world.repo,
        env=world.stack.environment | {"TERM": "xterm"},
        stdout=theirs,
        stderr=theirs,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    screen = bytearray()
    asyncio.get_running_loop().add_reader(ours, lambda: screen.extend(os.read(ours, 4096)))
    await until(lambda: b"coder@1 turn 1: " in screen and b"1 model call, $0.0" in screen)
    process.send_signal(signal.SIGINT)
    assert await asyncio.to_thread(process.wait) == 130
    await until(lambda: b"Detached" in screen)
    asyncio.get_running_loop().remove_reader(ours)
    gate.open()
    await world.settled(world.client.get(world.folder.name))


async def test_validate_and_a_dry_run_start_nothing(world):
    world.commit({"towpath.yaml": "checks: [make test]"})
    broken = await world.cli("validate", world.pipeline("{id: a, kind: agent, role: codr}"), "--json", code=2)
    assert {key: broken["problems"][0][key] for key in ("code", "path", "line")} == {
        "code": "unknown_role",
        "path": "steps[0].role",
        "line": 5,
    }
    valid = await world.cli("validate", "implement", "--mermaid", "--json")
    plan = await world.cli("run", "implement", "--repo", world.repo, "--task", "t", "--dry-run", "--json")
    assert plan["hash"] == valid["hash"] and valid["mermaid"].startswith("flowchart")
    assert plan["checks"] == ["make test"] and world.model.requests == []
    assert (
        "quick-spec" in (await world.cli("pipelines")).stdout
        and "reviewer" in (await world.cli("roles")).stdout
    )


async def test_init_detects_tries_and_writes_a_project_that_runs(world):
    world.commit({"Makefile": "test:\n\ttouch litter && test -f a.txt\n", "a.txt": ""})
    written = await world.cli("init", "--repo", world.repo, "--json")
    assert [(one["command"], one["passed"]) for one in written["trials"]] == [("make test", True)]
    assert git(world.repo, "status", "--short") == "?? towpath.yaml"
    assert "--force" in (await world.cli("init", "--repo", world.repo, code=2)).stderr
    world.model.on("", WRITE, say("done"))
    assert (await world.finish("fix")).evidence[0].summary.startswith("passed: make test")


async def test_the_demo_recovers_forks_and_shows_its_branch(world):
    environment = world.stack.environment | {
        "TMPDIR": str(world.folder),
        "ANTHROPIC_BASE_URL": world.model.url,
    }
    shown = (await world.cli("demo", env=environment)).stdout
    for promise in (
        "SCRIPTED",
        "kill -9",
        "called 5 times for 5 turns",
        "3 more times",
        "Branch towpath/demo in",
        "-m towpath ui",
        "+        total +=",
    ):
        assert promise in shown
    assert world.model.requests == []
