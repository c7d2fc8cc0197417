"""The conformance suite: every sandbox gives the same confinement, limits, cancellation and recovery."""

import functools

import pytest

from tests.support import images
from tests.support.cast import bash
from tests.support.registry import Registry
from tests.support.world import Gate, running, unique_sleep, until
from towpath.testing import call, say

LIMITS = {
    "TOWPATH_COMMAND_MEMORY_MB": "200",
    "TOWPATH_COMMAND_PROCESSES": "40",
    "TOWPATH_COMMAND_FILE_MB": "2",
}
SERVER = """perl -e 'socket(S,2,1,0); setsockopt(S,1,2,1); bind(S,pack("Sna4x8",2,8123,"\\x7f\\0\\0\\1")) or die;
listen(S,9); while(accept(C,S)){print C "served\\n"; close C}'"""
ASK = "cat </dev/tcp/127.0.0.1/8123"


@pytest.fixture(params=["bubblewrap", pytest.param("image", marks=pytest.mark.containers)])
async def sandboxed(request, breakable):
    world = breakable
    if request.param == "image":
        await world.reconfigure(
            TOWPATH_IMAGES="localhost/towpath-test:*", **request.getfixturevalue("podman_store")
        )
        world.project = functools.partial(world.project, image=images.NAME)
    world.project()
    world.in_image = request.param == "image"
    return world


def background(command):
    return call("bash", command=command, background=True)


async def test_a_command_is_confined(sandboxed, outside):
    world = sandboxed
    private = " ".join(map(str, [world.repo, world.stack.home, world.stack.environment["HOME"]]))
    where, seen, wrote, user, variables, reached, image = await world.use(
        bash("pwd")
        + bash(f"ls -d {private} 2>/dev/null | wc -l")
        + bash("for d in / /bin /etc /towpath/objects .; do touch $d/x 2>/dev/null && echo $d; done")
        + bash("id -u")
        + bash("env")
        + bash(outside.curl("up"))
        + bash("ls /only-in-the-image")
    )
    assert [one.split("\n")[0] for one in (where, seen, wrote)] == ["/workspace", "0", "."]
    assert not user.startswith("0\n") and "ANTHROPIC" not in variables and "TRACKER_TOKEN" not in variables
    assert outside.calls == [] and not reached.endswith("[exit code 0]")
    assert image.endswith("[exit code 0]") == world.in_image
    assert world.changed(world.state) == ["x"]


async def test_a_read_only_role_keeps_nothing_and_checks_run_there_too(sandboxed):
    world = sandboxed
    await world.use(bash("echo x > b.txt"), pipeline="agent:investigator")
    assert world.changed(world.state) == []
    check = f"test -f b.txt && test {'' if world.in_image else '!'} -e /only-in-the-image"
    await world.use(bash("echo x > b.txt"), pipeline="fix", checks=[check])
    assert world.changed(world.state) == ["b.txt"]


async def test_packages_reach_a_registry_and_nothing_else(sandboxed):
    world = sandboxed
    with Registry() as allowed, Registry("127.0.0.3") as other:
        await world.reconfigure(TOWPATH_REGISTRIES=allowed.address)
        world.project(roles={"coder": {"network": "packages"}})
        fetched, refused, direct = await world.use(
            bash(f"curl -sf {allowed.url}/simple/leftpad/")
            + bash(f"curl -sf {other.url}/simple/leftpad/")
            + bash(f"curl -sf --noproxy '*' {other.url}/simple/leftpad/")
        )
    assert "leftpad-1.0" in fetched and other.requests == [] and not direct.endswith("[exit code 0]")
    assert f"these hosts were refused: {other.address}" in refused
    assert other.address in await world.log_of(world.run)


async def test_each_limit_gives_a_clear_result(sandboxed):
    world, sleep = sandboxed, unique_sleep()
    await world.reconfigure(**LIMITS)
    memory, processes, file, slow, after = await world.use(
        bash("perl -e '$n = 230e6; $x = 1; $x x= $n; sleep 60'")
        + bash(f"for i in {{1..60}}; do {sleep} & done; wait")
        + bash("head -c 3000000 /dev/zero > /tmp/big")
        + call("bash", command=f"(setsid {sleep} &); {sleep}", timeout=1)
        + bash("perl -e '$n = 60e6; $x = 1; $x x= $n; fork or last for 1..5; sleep 3' && echo fine")
    )
    assert "200 MiB of memory" in memory and "40 processes" in processes and "up to 2 MiB" in file
    assert "its timeout" in slow and after.startswith("fine") and running(sleep) == []


async def test_a_background_command_and_tmp_last_through_the_attempt_and_no_longer(sandboxed):
    world, sleep = sandboxed, unique_sleep()
    started, _, asked, read, stopped, gone, _ = await world.use(
        background(f"echo hello; {SERVER}"),
        bash("echo kept > /tmp/note"),
        bash(f"{ASK} /tmp/note -"),
        call("read_job", job="job-1"),
        call("stop_job", job="job-1"),
        bash(ASK),
        background(f"(setsid {sleep} &); {sleep}"),
    )
    assert started.startswith("hello\n[job-1 is running") and asked.startswith("kept\nserved")
    assert read.startswith("[job-1 is running") and "was stopped" in stopped and "refused" in gone
    await until(lambda: not running(sleep), 10)


async def test_a_cancel_ends_commands_jobs_and_processes(sandboxed):
    world, sleep = sandboxed, unique_sleep()
    world.project(processes={"idle": sleep})
    world.model.on("", background(sleep), bash(f"(setsid {sleep} &); {sleep}; true"))
    run = await world.start()
    await until(lambda: len(running(sleep)) == 4)
    await run.cancel()
    await world.settled(run, "cancelled")
    await until(lambda: not running(sleep), 10)


async def test_after_a_kill_nothing_survives_and_processes_start_again(sandboxed):
    world, sleep = sandboxed, unique_sleep()
    world.project(processes={"web": {"command": f"{sleep} & {SERVER}", "ready": ASK}})
    gate = Gate(bash(f"{ASK} a.txt -"))
    world.model.on(
        "", bash("echo two >> a.txt"), background(f"(setsid {sleep} &); {sleep}"), gate, say("done")
    )
    run = await world.start()
    await gate.arrival()
    assert len(running(sleep)) == 3
    world.stack.kill("worker")
    await until(lambda: not running(sleep), 15)
    await world.up()
    gate.open()
    state = await world.settled(run)
    last = world.model.requests[-1].results[-1]
    assert "one\ntwo\nserved" in last and "no longer running, so start again any that you need: job-2" in last
    assert world.delivered(state, "a.txt") == "one\ntwo"
    await until(lambda: not running(sleep), 10)
