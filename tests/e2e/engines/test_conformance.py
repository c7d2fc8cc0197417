"""One suite for every engine. A program runs in the sandbox, with an empty home and only loopback."""

import asyncio

import pytest

from tests.support import programs
from tests.support.engines import CLAUDE_CODE, CODEX, Engine, everything
from tests.support.world import Gate, until
from towpath.testing import Failure, in_turn, say

ENGINES = [
    Engine("anthropic", "claude-sonnet-5-6"),
    Engine("openai", "priced, connection: local"),
    Engine("openai", "gpt-5.6"),
    CLAUDE_CODE,
    CODEX,
    Engine("gemini", "gemini-2.5-flash", "run_shell_command", program="gemini"),
]


@pytest.fixture(params=ENGINES, ids=lambda engine: f"{engine.name} {engine.model}")
def engine(request):
    if request.param.program:
        programs.install(request.param.program)
    return request.param


async def test_it_changes_files_streams_its_log_counts_its_usage_and_sees_no_key(world, engine):
    look = engine.shell("echo two > a.txt; echo SEEN-$((6*7)); env > env.txt; cat /proc/net/dev > net.txt")
    world.model.on("", say("Looking.") + look, gate := Gate(say("All done.")))
    run = await world.start(engine.pipeline(world), task="the {{ task }} $(x)")
    await gate.arrival()

    async def logged():
        return {line.kind for line in [line async for line in run.logs()] if "SEEN-" in line.text} >= {"call"}

    await until(logged)
    gate.open()
    state = await world.settled(run)
    assert world.delivered(state, "a.txt") == "two" and state.attempts[0].summary == "All done."
    assert all(
        text in everything(world.model.requests[-1])
        for text in ("THE ROLE", "the {{ task }} $(x)", "SEEN-42")
    )
    assert (
        state.usage.model_calls == len(world.model.requests)
        and state.usage.cost_usd > 0
        and not state.usage.lower_bound
    )
    assert world.model.key not in world.delivered(state, "env.txt")
    assert [line.split()[0] for line in world.delivered(state, "net.txt").splitlines()[2:]] == ["lo:"]


async def test_a_read_only_role_changes_nothing_and_its_structured_result_gets_one_repair(world, engine):
    results = in_turn(engine.result({"n": "UMPTEEN"}), engine.result({"n": 3}))
    world.model.on(
        "",
        lambda it: (
            results
            if it.turn > 1 or "UMPTEEN" in everything(it)
            else engine.shell("echo two > a.txt && echo WROTE$((1 + 1))")
        ),
    )
    schema = "{type: object, required: [n], properties: {n: {type: integer}}}"
    state = await world.finish(engine.pipeline(world, f"output: {schema}"))
    assert state.deliveries == [] and (await world.run.output()).output == {"n": 3}
    assert any("WROTE2" in everything(one) for one in world.model.requests)


async def test_a_cap_stops_it_before_the_call_a_bad_key_waits_and_no_work_is_lost(world, engine):
    turns = in_turn(engine.shell("echo two > a.txt"), Failure(401, "authentication_error"), say("done"))
    world.model.on("", turns)
    state = await world.finish(engine.pipeline(world), expect="waiting", max_cost=0.001)
    assert state.waiting[0].kind == "budget" and world.model.requests == []
    await world.run.resume(max_cost=5)
    assert (await world.settled(world.run, "waiting")).waiting[0].kind == "provider"
    await world.run.resume()
    assert world.delivered(await world.settled(world.run), "a.txt") == "two"


@pytest.mark.parametrize("engine", ENGINES[2:5], indirect=True, ids=lambda one: one.name)
async def test_a_crash_applies_no_change_twice(breakable, engine):
    world = breakable
    world.model.on("", engine.shell("echo more >> a.txt"), gate := Gate(say("done")))
    run = await world.start(engine.pipeline(world), max_cost="unlimited")
    await gate.arrival()
    await asyncio.to_thread(world.stack.kill, "worker")
    gate.open()
    await world.up()
    state = await world.settled(run)
    assert world.delivered(state, "a.txt") == "one\nmore" and state.usage.lower_bound
    assert [one.turn for one in world.model.requests] == [1, 2, 2]
