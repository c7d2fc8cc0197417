"""Declared processes, background commands, and a deployment that stays up on the worker."""

import socket

import pytest

from tests.support.cast import bash, play, report, start
from tests.support.world import Gate, running, unique_sleep, until
from towpath.testing import call, say

WEB = {"command": "python3 -m http.server 8123", "ready": "curl -sf 127.0.0.1:8123"}


@pytest.mark.journey
async def test_what_a_job_writes_between_calls_is_in_the_next_snapshot_whole(world):
    writer = "for ((i = 0; ; i++)); do echo $i > n.tmp; mv n.tmp n; echo $i > m.tmp; mv m.tmp m; done"
    await world.use(call("bash", command=writer, background=True), bash("true"), call("read_file", path="n"))
    read = world.model.requests[-1].results[-1]
    n, m = (int(world.delivered(world.state, name)) for name in "nm")
    assert read == f"1\t{n}" and n - m in (0, 1)


async def test_a_process_that_does_not_start_waits_for_a_person_before_anything_is_paid(world):
    world.project(processes={"db": {"command": "echo NO SUCH DISK; exit 3", "ready": "false"}})
    (wait,) = (await world.finish(expect="waiting")).waiting
    assert "db ended at once (exit code 3)" in str(wait) and "NO SUCH DISK" in str(wait)
    assert world.model.requests == []
    await world.run.cancel()


async def test_a_fork_has_the_processes_again_and_is_told_of_the_lost_jobs(world):
    sleep = unique_sleep()
    world.project(processes={"web": WEB})
    await world.use(call("bash", command=sleep, background=True), bash("curl -s 127.0.0.1:8123/a.txt"))
    await world.settled(await world.run.fork(at="coder@1", turn=1, start=True))
    last = world.model.requests[-1].results[-1]
    assert "one\n" in last and "start again any that you need: job-1" in last
    await until(lambda: not running(sleep), 10)


async def test_a_process_that_is_stopped_or_dies_starts_again(world):
    world.project(processes={"web": WEB | {"command": "echo UP; " + WEB["command"]}})
    _, stopped, again = await world.use(
        bash("true"), call("stop_job", job="web"), bash("curl -s 127.0.0.1:8123/a.txt")
    )
    assert stopped.startswith("UP") and again.startswith("one")


async def test_a_job_that_is_not_there_or_one_too_many_is_a_mistake_that_the_agent_is_told_of(world):
    ended, missing = await world.use(
        call("bash", command="echo oops; exit 4", background=True), call("read_job", job="job-1")
    )
    assert ended == "oops\n[job-1 has ended: exit code 4]" and "Running now: none" in missing


async def test_a_local_deployment_stays_up_for_the_tester_and_comes_back_after_a_kill(breakable):
    world = breakable
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    sleep, url = unique_sleep(), f"http://127.0.0.1:{port}"
    recipe = {
        "deploy": [f"{sleep} & python3 -m http.server -b 127.0.0.1 {port} >/tmp/log 2>&1 &"],
        "url": url,
        "health": 'curl -sf "$TOWPATH_URL"',
        "dispose": ["true"],
    }
    world.project(environment=recipe)
    gate = Gate(bash(f"curl -s {url}/a.txt"))
    play(world, "coder", bash("echo two > a.txt"), say("done"))
    play(world, "qa", bash(f"curl -s {url}/a.txt"), gate, report())
    run = await start(world, "environment")
    await gate.arrival()
    world.stack.kill("worker")
    await until(lambda: not running(sleep), 10)
    await world.up()
    gate.open()
    await world.settled(run)
    before, after = next(one for one in reversed(world.model.requests) if one.turn == 3).results
    assert before.startswith("two") and "two\n" in after and "was put up again" in after
    await until(lambda: not running(sleep), 10)
