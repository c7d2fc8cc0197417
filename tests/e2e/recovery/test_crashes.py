import asyncio
import contextlib
import signal

import pytest

import towpath
from tests.support.other_worker import OtherWorker
from tests.support.world import CODE, Gate, frozen, running, unique_sleep, until
from towpath.testing import LocalStack, ScriptedModel, call, say

APPEND = call("bash", command="echo two >> a.txt")


def hangs_once(sleep):
    """Appends, and hangs until it is killed, unless the worker was told that it is the second."""
    return f'echo two >> a.txt; test -n "$SECOND" || setsid {sleep}'


@pytest.mark.journey
async def test_on_interrupt_in_each_mode_and_no_command_outlives_its_worker(breakable):
    world, sleep = breakable, unique_sleep()
    world.stack.environment["TOWPATH_PASS_ENV"] = "SECOND"
    await world.up()
    world.commit({"a.txt": "one\n", "towpath.yaml": "pass_env: [SECOND]"})
    read = call("read_file", path="a.txt")
    world.model.on("", read + call("bash", command=hangs_once(sleep)), read, say("done"))
    roles = {"rerun": "", "report": "network: true", "ask": "on_interrupt: ask"}
    runs = {
        mode: await world.start(
            world.pipeline(CODE, head=f"unverified: true\nroles: {{coder: {{{role}}}}}"), task=mode
        )
        for mode, role in roles.items()
    }
    runs["shell"] = await world.start(
        world.pipeline(f"{{id: code, kind: shell, network: true, command: '{hangs_once(sleep)}'}}")
    )
    await until(lambda: len(running(sleep)) == 4)
    world.stack.kill("worker")
    await until(lambda: not running(sleep), 5)
    world.stack.environment["SECOND"] = "1"
    await world.up()

    for run in (runs["ask"], runs["shell"]):
        assert (await world.settled(run, "waiting")).waiting[0].kind == "interrupted"
        for wrong in (None, "code@2"):
            with pytest.raises(towpath.Refused, match="code@1"):
                await run.resume(attempt=wrong)
        await run.resume(attempt="code@1")
    for mode in ("rerun", "ask", "shell"):
        assert world.delivered(await world.settled(runs[mode]), "a.txt") == "one\ntwo"
    assert (await world.settled(runs["report"])).deliveries == []
    _, told, file = [request for request in world.model.requests if request.prompt == "report"][-1].results
    assert "cut off" in told and file.startswith("1\tone\n[The working directory was rebuilt")
    assert len(world.model.requests) == 9


@pytest.mark.parametrize("part", ["temporal", "postgres"])
async def test_a_call_that_ends_during_a_servers_outage_is_not_made_again(breakable, part):
    world, gate = breakable, Gate(APPEND)
    world.model.on("", APPEND, gate, say("done"))
    run = await world.start()
    await gate.arrival()
    world.stack.kill(part)
    gate.open()
    await until(lambda: world.model.requests[1].answered)
    await world.up()
    state = await world.settled(run)
    assert world.delivered(state, "a.txt") == "one\ntwo\ntwo"
    assert (len(world.model.requests), state.usage.lower_bound) == (3, False)


async def test_another_worker_with_an_empty_disk_takes_over_and_the_frozen_one_does_no_harm(breakable):
    world, gate = breakable, Gate(call("write_file", path="zombie", content="x"))
    world.model.on("", APPEND, lambda request: APPEND if gate.reached else gate, say("done"))
    run = await world.start()
    await gate.arrival()
    with frozen(world.stack.process("worker")):
        gate.open()
        async with OtherWorker(world, "elsewhere"):
            state = await world.settled(run)
    assert not (world.folder / "elsewhere/stack").exists()

    async def billed():
        return (
            len(await world.rows("select from usage join starts on id = start where run = $1", run.id)) == 4
        )

    await until(billed)
    assert (await run.state()).deliveries == state.deliveries
    assert world.changed(state) == ["a.txt"] and world.delivered(state, "a.txt") == "one\ntwo\ntwo"
    assert not any("zombie" in line.text for line in [line async for line in run.logs()])


async def test_a_sleep_uses_up_no_timeout_and_no_time_budget(breakable):
    world, gate = breakable, Gate(APPEND)
    world.model.on("", gate, say("done"))
    run = await world.start(
        world.pipeline("{id: a, kind: agent, role: coder, timeout: 6, idle_timeout: 6}"), max_time=6
    )
    await gate.arrival()
    worker = world.stack.process("worker")
    worker.suspend()
    await asyncio.sleep(8)
    worker.resume()
    gate.open()
    assert (await world.settled(run)).usage.model_calls == 2


async def test_sigterm_lets_a_call_finish_and_cuts_a_command_that_will_not(breakable):
    world, gate, sleep = breakable, Gate(APPEND), unique_sleep()
    world.model.on("", gate, say("done"))
    world.model.on("endless", call("bash", command=sleep))
    run, endless = await world.start(), await world.start(task="endless")
    await gate.arrival()
    await until(lambda: running(sleep))
    world.stack.process("worker").send_signal(signal.SIGTERM)
    gate.open()
    await until(lambda: world.stack.process("worker") is None, 15)
    assert running(sleep) == []

    # With no worker up, a run can still be looked at and cancelled.
    assert not (await endless.cancel()).repeat
    assert (await run.state()).status == "running"
    await world.up()
    assert (await world.settled(run)).usage.model_calls == 2
    assert (await world.settled(endless, "cancelled")).usage.model_calls == 1


async def test_the_keeper_restarts_whatever_dies(tmp_path):
    with ScriptedModel() as model:
        stack = LocalStack(tmp_path, model, keeper=True)
        try:
            await asyncio.to_thread(stack.up)
            before = {part: stack.process(part).pid for part in ("postgres", "temporal", "worker")}
            for part in before:
                stack.kill(part)
            await until(lambda: all(stack.process(part) for part in before))
            async with await stack.connect() as client:

                async def diagnosis():
                    # On a busy machine, the new worker may take longer to start than a client waits for it.
                    with contextlib.suppress(towpath.Unavailable):
                        return await client.doctor()

                assert all(one.ok for one in await until(diagnosis, 90))
            assert all(stack.process(part).pid != pid for part, pid in before.items())
        finally:
            stack.down()
