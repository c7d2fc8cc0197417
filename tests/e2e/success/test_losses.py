"""What an agent made is delivered, or the agent is asked and then a person decides."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.cast import bash
from tests.support.world import Gate
from towpath.testing import call, git, say

PROJECT = {".gitignore": "lib/\nbuild/\ngen/\n*.log\n", "app.py": ""}
HIDDEN = bash("mkdir -p web/lib; echo api > web/lib/api.py; chmod +x web/lib/api.py; echo use >> app.py")


@pytest.mark.journey
async def test_an_ignored_source_file_stops_the_run_until_a_person_takes_it(world):
    world.project(PROJECT, checks=["true"])
    world.model.on("", HIDDEN, say("done"))
    (wait,) = (await world.finish("fix", "waiting")).waiting
    assert len(world.model.requests) == 3 and "web/lib/api.py" in world.model.requests[-1].said
    assert "web/lib/api.py" in wait.summary

    await world.cli("answer", world.run.id, "take", "--wait-id", wait.id)
    state = await world.settled(world.run)
    assert world.changed(state) == ["app.py", "web/lib/api.py"] and state.notices == []
    assert git(world.repo, "ls-tree", state.deliveries[0].branch, "web/lib/api.py").startswith("100755")


@pytest.mark.parametrize(
    "path", ["web/lib/api.py", "src/build/x.py", ".claude/commands/release.md", ".towpath/pipelines/p.yaml"]
)
async def test_an_agent_that_is_asked_can_add_the_file(world, path):
    world.project(PROJECT)
    make = bash(f"mkdir -p $(dirname {path}); touch {path}")
    await world.use(make, say("done"), bash(f"git add -f {path}"))
    assert path in world.model.requests[2].said and world.changed(world.state) == [path]


async def test_an_agent_that_is_asked_can_remove_the_file(world):
    world.project(PROJECT)
    notes = call("write_file", path="build/notes", content="x")
    await world.use(notes, bash("touch new; ln -s /etc out"), say("done"), bash("rm -r build out"))
    assert "build/notes" in world.model.requests[3].said and "links" in world.model.requests[3].said
    assert world.changed(world.state) == ["new"] and world.state.notices == []


async def test_a_person_can_send_the_work_back_or_leave_the_file_and_is_not_asked_again(world):
    world.project(PROJECT, checks=["test -f second"])
    world.model.on("", HIDDEN, say("done"))
    world.model.on("A check failed", bash("touch second"), say("done"))
    (wait,) = (await world.finish("fix", "waiting")).waiting
    await world.run.request_changes(wait.id, "MOVE IT")
    (wait,) = (await world.settled(world.run, "waiting")).waiting
    assert "MOVE IT" in world.model.requests[-1].said

    await world.run.answer(wait.id, "leave", by="ada")
    state = await world.settled(world.run)
    assert world.changed(state) == ["app.py", "second"]
    assert "ada chose to go on without web/lib/api.py" in state.notices


async def test_an_unattended_run_fails_instead(world):
    world.project(PROJECT)
    world.model.on("", HIDDEN, say("done"))
    state = await world.finish(expect="failed", unattended=True)
    assert state.error.code == "work_left_out" and "web/lib/api.py" in state.error.message


async def test_build_output_asks_nobody(world):
    generate = "mkdir -p gen; touch gen/made.py gen/report-$RANDOM$RANDOM$RANDOM.py"
    world.project(PROJECT, setup=["mkdir -p lib; touch lib/version.py"], checks=[generate])
    caches = "mkdir -p build lib/env node_modules; touch build/a.py lib/env/{pyvenv.cfg,b.py} node_modules/c.py run.log"
    await world.use(bash(f"{generate}; {caches}; touch new"), pipeline="fix")
    assert len(world.model.requests) == 2 and world.changed(world.state) == ["new"]


def directories_of(world):
    return next(Path(world.stack.environment["TOWPATH_HOME"]).rglob("drafts")).parent


async def test_the_file_outlives_its_directory(breakable):
    world = breakable
    world.project(PROJECT)
    gate = Gate(bash("cat web/lib/api.py"))
    world.model.on("", HIDDEN, gate, say("done"))
    run = await world.start()
    await gate.arrival()
    shutil.rmtree(directories_of(world))
    gate.open()
    (wait,) = (await world.settled(run, "waiting")).waiting
    assert world.model.requests[-1].results[1].startswith("api\n")
    shutil.rmtree(directories_of(world))
    await run.answer(wait.id, "take")
    assert world.delivered(await world.settled(run), "web/lib/api.py") == "api"


@pytest.mark.parametrize(
    "write", [call("write_file", path="new", content="x" * 9000), bash("seq 9000 > new")]
)
async def test_a_full_disk_is_the_operators_wait(breakable, write):
    world = breakable
    await world.use(bash("true"))
    disk = directories_of(world)
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("a small disk cannot be mounted here")
    try:
        gate = Gate(write)
        world.model.on("", bash("touch first"), gate, say("done"))
        run = await world.start()
        await gate.arrival()
        subprocess.run(["cp", "/dev/zero", disk / "filler"], capture_output=True)
        gate.open()
        (wait,) = (await world.settled(run, "waiting")).waiting
        assert wait.kind == "operator" and "No space left" in wait.summary
        (disk / "filler").unlink()
        await run.resume()
        assert world.changed(await world.settled(run)) == ["first", "new"]
        assert "No space" not in json.dumps(world.model.requests[-1].body)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


async def test_no_mask_reaches_a_file(breakable):
    world = breakable
    await world.reconfigure(TOWPATH_PASS_ENV="DB_USER,DB_HOST", DB_USER="postgres", DB_HOST="db-1.internal")
    world.project({"url": "postgresql://db-1.internal\n"}, pass_env=["DB_USER", "DB_HOST"])
    copy = call("write_file", path="copy", content="[$DB_HOST]")
    seen, *refused = await world.use_and_leave(
        bash("cat url; touch new"), copy, bash("echo '[$DB_HOST]' > other")
    )
    assert seen.startswith("postgresql://[$DB_HOST]")
    assert all("only a mask" in text for text in refused) and world.changed(world.state) == ["new"]
