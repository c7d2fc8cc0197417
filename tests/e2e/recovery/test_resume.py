import pytest

import towpath
from tests.support.world import CODE, Gate, outcomes, until
from towpath.testing import Failure, call, in_turn, say

APPEND = call("bash", command="echo more >> a.txt")
BROKEN = Failure(404, "not_found_error", "gone")


@pytest.mark.journey
async def test_resume_goes_on_from_the_last_turn_and_bills_only_new_calls(world):
    world.model.on("", APPEND, APPEND, APPEND, say("done"))
    state = await world.finish(
        world.pipeline("{id: code, kind: agent, role: coder, max_turns: 2}"), expect="failed"
    )
    assert (state.error.code, state.error.retryable) == ("max_turns", True)
    assert (await world.run.diff()).count("+more") == 2

    await world.run.resume()
    state = await world.settled(world.run)
    assert outcomes(state) == ["code@1 ok"] and world.delivered(state, "a.txt").count("more") == 3
    assert [request.turn for request in world.model.requests] == [1, 2, 3, 4] and state.usage.model_calls == 4
    assert (await world.run.resume()).repeat and await world.run.state() == state


async def test_a_repeated_resume_does_not_resume_a_later_failure(world):
    world.model.on("", BROKEN)
    await world.finish(expect="failed")
    for repeat in (False, True):
        assert (await world.run.resume(request_id="once")).repeat == repeat
        assert (await world.settled(world.run, "failed")).usage.model_calls == 2
    with pytest.raises(towpath.Conflict):
        await world.run.resume(request_id="once", max_cost=3)


async def test_resume_from_redoes_that_step_and_what_follows(world):
    world.model.on(
        "",
        in_turn(call("write_file", path="bad", content=""), call("write_file", path="good", content="")),
        say("done"),
    )
    before = "{id: before, kind: shell, command: echo x >> a.txt}"
    await world.finish(
        world.pipeline(before, CODE, "{id: check, kind: verify, commands: [test -f good]}"), expect="failed"
    )
    with pytest.raises(towpath.InvalidInput, match="before@1, code@1, check@1"):
        await world.run.resume(from_step="nope")
    await world.run.resume(from_step="code")
    state = await world.settled(world.run)
    assert outcomes(state)[3:] == ["code@2 ok", "check@2 ok"]
    assert world.changed(state) == ["a.txt", "good"] and world.delivered(state, "a.txt") == "one\nx"


async def test_resume_reopens_only_the_branch_that_failed(world):
    world.model.on("", say("done"))
    world.model.on("item 1", APPEND, in_turn(BROKEN, say("done")))
    step = "{id: fan, kind: map, over: [0, 1], steps: [{id: w, kind: agent, role: coder, prompt: 'item {{ item }}'}]}"
    await world.finish(world.pipeline(step), expect="failed")
    await world.run.resume()
    state = await world.settled(world.run)
    assert state.usage.model_calls == 4 and world.delivered(state, "a.txt") == "one\nmore"


async def test_a_terminated_run_resumes_without_paying_again(world):
    gate = Gate(say("done"))
    world.model.on("", APPEND, APPEND, gate)
    run = await world.start()
    await gate.arrival()
    await world.client.temporal.get_workflow_handle(run.id).terminate()
    assert (await run.state()).error.code == "terminated"
    gate.open()

    async def recorded():
        return "done" in [line.text async for line in run.logs()]

    await until(recorded)
    await run.resume()
    assert world.delivered(await world.settled(run), "a.txt") == "one\nmore\nmore"
    assert len(world.model.requests) == 3


async def test_resume_past_a_bound_does_not_pay_for_the_last_step_again(world):
    world.model.on("", APPEND, say("done"))
    pipeline = world.pipeline(
        CODE, "{id: last, kind: set, values: {a: 1}}", head="unverified: true\nmax_transitions: 1"
    )
    assert (await world.finish(pipeline, expect="failed")).error.code == "max_transitions"
    await world.cli("resume", world.run.id, "--json")
    assert (await world.settled(world.run)).usage.model_calls == 2
