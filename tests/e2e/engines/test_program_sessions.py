"""Claude Code and Codex, the real programs, go on from any turn."""

import asyncio

import pytest

from tests.support import programs
from tests.support.engines import CLAUDE_CODE, CODEX, everything
from tests.support.pictures import picture
from tests.support.world import Gate, running, unique_sleep, until
from towpath.testing import call, in_turn, say


@pytest.fixture(params=[CLAUDE_CODE, CODEX], ids=lambda engine: engine.name)
def engine(request):
    programs.install(request.param.program)
    return request.param


def by_results(*lines):
    """Claude Code adds a reply of its own before a message that follows a tool's result, so turns cannot be counted."""
    return lambda request: lines[min(len(request.results), len(lines) - 1)]


def appends(engine, *words):
    return [engine.shell(f"echo {word} >> a.txt") for word in words]


def mcp_call(engine, tool, **arguments):
    return call(f"mcp__towpath{'.' if engine is CODEX else '__'}{tool}", **arguments)


async def test_after_a_kill_in_a_command_no_call_is_paid_twice_and_no_change_is_made_twice(breakable, engine):
    world, sleep = breakable, unique_sleep()
    slow = engine.shell(f"echo three >> a.txt; timeout 4 {sleep}; true")
    world.model.on("", *appends(engine, "two"), slow, *appends(engine, "four"), say("done"))
    run = await world.start(engine.pipeline(world), max_cost="unlimited")
    await until(lambda: running(sleep))
    await asyncio.to_thread(world.stack.kill, "worker")
    await world.up()
    state = await world.settled(run)
    assert world.delivered(state, "a.txt").split() == ["one", "two", "three", "four"]
    assert [one.turn for one in world.model.requests] == [1, 2, 3, 4]
    assert state.attempts[0].turns == state.usage.model_calls == 4
    assert "towpath-resume" not in everything(world.model.requests[-1])
    assert "WebSearch" not in [tool.get("name") for tool in world.model.requests[0].body["tools"]]


async def test_a_program_with_the_network_is_told_of_a_kill_and_repeats_no_command_unasked(
    breakable, engine, outside
):
    world, sleep = breakable, unique_sleep()
    reaching = engine.shell(f"{outside.curl('up')}; {sleep}")
    world.model.on("", by_results(*appends(engine, "two"), in_turn(reaching, say("done"))))
    run = await world.start(engine.pipeline(world, "access: write, network: true"), max_cost="unlimited")
    await until(lambda: running(sleep))
    await asyncio.to_thread(world.stack.kill, "worker")
    await world.up()
    assert world.delivered(await world.settled(run), "a.txt") == "one\ntwo"
    assert len(outside.calls) == 1 and "may or may not" in everything(world.model.requests[-1])


async def test_a_cap_and_a_fork_go_on_from_a_turn_with_its_files_and_its_conversation(world, engine):
    world.model.on("", by_results(*appends(engine, "two", "three", "four"), say("done")))
    state = await world.finish(engine.pipeline(world, "access: write, max_turns: 2"), expect="failed")
    assert state.error.code == "max_turns"
    await world.run.resume()
    assert world.delivered(await world.settled(world.run), "a.txt").split() == ["one", "two", "three", "four"]
    assert [one.turn for one in world.model.requests] == [1, 2, 3, 4]

    world.model.on("", say("stopped early"))
    fork = await world.settled(await world.run.fork(at="work", turn=1, message="STOP NOW", start=True))
    last = world.model.requests[-1]
    assert world.delivered(fork, "a.txt") == "one\ntwo" and fork.usage.model_calls == 1
    assert len(last.results) == 1 and "STOP NOW" in everything(last)


async def test_steering_and_an_undone_write_reach_it_at_its_next_turn(world, engine):
    world.project({"fixed": "x"}, protect=["fixed"])
    gate = Gate(engine.shell("echo two >> a.txt"))
    world.model.on(
        "", by_results(gate, engine.shell("echo y > fixed"), say("No undone write is still needed"))
    )
    run = await world.start(engine.pipeline(world))
    await gate.arrival()
    await run.steer("BE BRIEF")
    gate.open()
    state = await world.settled(run)
    _, second, third, _ = map(everything, world.model.requests)
    assert second.count("BE BRIEF") == third.count("BE BRIEF") == 1 and "are protected and" in third
    assert world.changed(state) == ["a.txt"] and state.steering.consumed == 1


async def test_it_has_the_roles_mcp_tools_with_their_approvals(world, engine):
    log = world.folder / "filed"
    creates = [mcp_call(engine, "tracker__create", title=title, log=str(log)) for title in ("YES", "NO")]
    world.model.on("", by_results(mcp_call(engine, "tracker__search", query="dates"), *creates, say("done")))
    state = await world.finish(
        engine.pipeline(world, "tools: [tracker], approve: [tracker/create]"), "waiting"
    )
    assert "YES" in state.waiting[0].summary and not log.exists()
    await world.run.approve(state.waiting[0].id)
    await world.run.reject((await world.settled(world.run, "waiting")).waiting[0].id, "NOT THAT ONE")
    assert (await world.settled(world.run)).usage.model_calls == 4
    found, _, refused = world.model.requests[-1].results
    assert "one ticket about dates" in found and "NOT THAT ONE" in refused and log.read_text() == "YES\n"


async def test_work_that_is_sent_back_goes_on_in_its_session_which_holds_no_secret(world, engine):
    coder = {"engine": engine.name, "model": engine.model}
    world.project(roles={"coder": coder}, pass_env=["REGISTRY_TOKEN"])
    look = engine.shell(
        "echo FIRST-$((6*7)); grep -ao 'REGISTRY_TOKEN=[a-z0-9-]*' /proc/1/environ; ls ~/attachments"
    )
    world.model.on("", in_turn(look, say("tried"), engine.shell("touch b"), say("done")))
    await world.finish("fix", checks=["test -f b"], attach=[picture()])
    said = everything(world.model.requests[-1])
    assert "FIRST-42" in said and "A check failed" in said and "=[$REGISTRY_TOKEN]" in said
    assert ".png" in world.model.requests[1].results[0]
    assert await world.rows("select 1 from blobs where position('s3cr3t-registry'::bytea in body) > 0") == []


async def test_a_cancelled_program_keeps_its_finished_turns(world, engine):
    sleep = unique_sleep()
    world.model.on("", *appends(engine, "two"), engine.shell(f"echo three >> a.txt; {sleep}"))
    run = await world.start(engine.pipeline(world))
    await until(lambda: running(sleep))
    await run.cancel()
    await world.settled(run, "cancelled")
    diff = await run.diff()
    assert "+two" in diff and "three" not in diff and running(sleep) == []


async def test_as_a_delegate_it_goes_on_after_the_cap_is_raised(world):
    programs.install(CODEX.program)
    world.project(roles={"investigator": {"engine": "codex", "model": "priced"}})
    costly = [one.but(usage={"output_tokens": 10_000}) for one in (CODEX.shell("true"), CODEX.shell("ls"))]
    world.model.on("WHERE IS IT?", by_results(*costly, say("FOUND")))
    world.model.on("THE ROLE", call("delegate", role="investigator", task="WHERE IS IT?"), say("done"))
    state = await world.finish(world.role("delegates: [investigator]"), "waiting", max_cost=0.3)
    assert state.waiting[0].kind == "budget"
    await world.run.resume(max_cost=5)
    assert (await world.settled(world.run)).usage.model_calls == 5
    assert world.model.requests[-1].results == ["FOUND"]
