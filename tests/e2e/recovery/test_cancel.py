import pytest

import towpath
from tests.support.world import Gate, running, unique_sleep, until
from towpath.testing import call, say


@pytest.mark.journey
async def test_once_a_run_shows_cancelled_none_of_its_processes_live_and_its_work_is_kept(world):
    sleep = unique_sleep()
    stubborn = call("bash", command=f"trap '' TERM; echo lost > b.txt; setsid {sleep} & {sleep}")
    world.model.on(
        "",
        call("write_file", path="a.txt", content="kept\n"),
        lambda it: say("done") if it.said else stubborn,
    )
    run = await world.start()
    await until(lambda: len(running(sleep)) == 2)
    assert [(await run.cancel(request_id="stop")).repeat for _ in range(2)] == [False, True]
    state = await world.settled(run, "cancelled")

    assert running(sleep) == [] and state.deliveries == [] and len(world.model.requests) == 2
    assert "+kept" in await run.diff() and "lost" not in await run.diff()
    with pytest.raises(towpath.Refused, match="fork"):
        await run.resume()
    fork = await run.fork(at="coder", turn=1, message="Finish.", start=True)
    assert world.delivered(await world.settled(fork), "a.txt") == "kept"


async def test_cancel_reaches_a_model_call_a_check_and_a_wait_in_parallel_branches(world):
    gate, sleep = Gate(call("read_file", path="a.txt")), unique_sleep()
    world.model.on("", gate)
    steps = (
        "{id: a, kind: agent, role: coder, when: item == 0}",
        f"{{id: b, kind: verify, commands: [{sleep}], when: item == 1}}",
        "{id: c, kind: approval}",
    )
    run = await world.start(
        world.pipeline(f"{{id: fan, kind: map, over: [0, 1, 2], steps: [{', '.join(steps)}]}}")
    )
    await gate.arrival()
    await until(lambda: running(sleep))
    await world.settled(run, "waiting")
    await run.cancel()
    state = await world.settled(run, "cancelled")
    gate.open()
    assert running(sleep) == [] and state.waiting == []
    assert (state.usage.model_calls, state.usage.cost_usd, state.usage.lower_bound) == (1, None, True)


async def test_a_completion_that_wins_the_race_stands(world):
    world.commit({"a.txt": "one\n"})
    reached, release = world.folder / "reached", world.folder / "release"
    hook = world.repo / ".git/hooks/pre-receive"
    hook.write_text(f"#!/bin/sh\ntouch {reached}; until test -e {release}; do sleep 0.05; done\n")
    hook.chmod(0o755)
    run = await world.start(world.pipeline("{id: a, kind: shell, command: echo two > a.txt}"))
    await until(reached.exists)
    await run.cancel()
    release.touch()
    assert world.delivered(await world.settled(run), "a.txt") == "two"
    assert (await run.cancel()).repeat
