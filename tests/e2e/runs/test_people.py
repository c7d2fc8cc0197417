import pytest

import towpath
from tests.support.world import CODE, Gate, outcomes, until
from towpath.testing import Failure, call, say

CHECK = "{id: check, kind: verify, commands: [test -f a.txt], next: {fail: code}}"
GATE = "{id: gate, kind: approval}"


def writes(text):
    return call("write_file", path="a.txt", content=text), say("done")


@pytest.mark.journey
async def test_changes_go_back_the_checks_run_again_and_the_old_wait_opens_nothing(world):
    world.model.on("", *writes("two"))
    world.model.on("Say three", *writes("three"))
    (first,) = (await world.finish(world.pipeline(CODE, CHECK, GATE), expect="waiting")).waiting
    run = world.run
    assert (first.kind, first.step, first.actions) == (
        "approval",
        "gate",
        ["approve", "request-changes", "reject"],
    )
    assert first.diffstat.startswith("1 file changed") and [one.passed for one in first.checks] == [True]

    await run.request_changes(first.id, "Say three", by="ada")
    (second,) = (await world.settled(run, "waiting")).waiting
    assert [one.attempt for one in second.checks] == ["check@2"]
    with pytest.raises(towpath.Refused, match=second.id):
        await run.approve(first.id)
    await run.approve(second.id)
    assert world.delivered(await world.settled(run), "a.txt") == "three"


async def test_a_rejection_fails_the_run_and_delivers_nothing(world):
    world.model.on("", *writes("two"))
    state = await world.finish(world.pipeline(CODE, GATE), expect="waiting")
    await world.run.reject(state.waiting[0].id, "not now", by="ada")
    state = await world.settled(world.run, "failed")
    assert (state.error.code, state.deliveries) == ("rejected", []) and "ada: not now" in state.error.message


async def test_a_quorum_takes_distinct_named_people(world):
    state = await world.finish(
        world.pipeline("{id: g, kind: approval, approvers: [a, b, c], quorum: 2}"), expect="waiting"
    )
    run, wait = world.run, state.waiting[0].id
    await run.approve(wait, by="a")
    for person in ("a", "stranger", None):
        with pytest.raises(towpath.Refused):
            await run.approve(wait, by=person)
    assert (await run.state()).waiting[0].approved_by == ["a"]
    await run.approve(wait, by="c")
    assert (await world.settled(run)).attempts[0].summary == "approved by a, c"


async def test_a_repeat_is_harmless_and_a_changed_repeat_conflicts_even_after_the_end(world):
    state = await world.finish(world.pipeline(GATE, "{id: last, kind: approval}"), expect="waiting")
    run, first = world.run, state.waiting[0].id
    assert not (await run.approve(first, request_id="click")).repeat
    for status in ("waiting", "succeeded"):
        state = await world.settled(run, status)
        assert (await run.approve(first, request_id="click")).repeat
        with pytest.raises(towpath.Conflict):
            await run.reject(first, request_id="click")
        for wait in state.waiting:
            await run.approve(wait.id)
    with pytest.raises(towpath.Refused, match="has ended"):
        await run.approve(first)


async def test_an_agents_question_continues_its_conversation_with_the_answer(world):
    ask = call("ask_user", question="Tabs or spaces?", options=["tabs", "spaces"])
    world.model.on("", ask + call("read_file", path="a.txt"), say("done"))
    (wait,) = (await world.finish(expect="waiting")).waiting
    assert (wait.kind, wait.summary, wait.options) == ("question", "Tabs or spaces?", ["tabs", "spaces"])

    async def listed():
        return world.run.id in [state.id for state in await world.client.inbox()]

    await until(listed)
    with pytest.raises(towpath.Refused, match="takes answer"):
        await world.run.approve(wait.id)
    await world.run.answer(wait.id, "neither")
    assert outcomes(await world.settled(world.run)) == ["coder@1 ok"]
    assert world.model.requests[-1].results == ["neither", "1\tone"]


async def test_a_question_step_takes_only_its_options(world):
    pipeline = world.pipeline(
        "{id: ask, kind: question, prompt: 'Which?', options: [yes, no]}",
        "{id: use, kind: shell, command: 'echo {{ steps.ask.output.answer }} > a.txt'}",
    )
    (wait,) = (await world.finish(pipeline, expect="waiting")).waiting
    with pytest.raises(towpath.InvalidInput, match="yes, no"):
        await world.run.answer(wait.id, "maybe")
    await world.run.answer(wait.id, "no")
    assert world.delivered(await world.settled(world.run), "a.txt") == "no"


async def test_a_wait_with_a_timeout_of_its_own_expires(world):
    run = await world.start(world.pipeline("{id: gate, kind: approval, timeout: 0.5}"))

    async def error():
        return (await run.state()).error

    assert (await until(error)).code == "timeout"


async def test_being_blocked_outranks_a_success_in_the_same_reply(world):
    result = {"decision": "stop", "reason": "all done"}
    world.model.on("", call("submit", output=result) + call("report_blocker", reason="no access"))
    state = await world.finish("agent:decider", expect="failed")
    assert state.error.code == "blocked" and "no access" in state.error.message


async def test_steering_arrives_in_order_at_the_next_turn(world):
    gate = Gate(call("read_file", path="a.txt"))
    world.model.on("", gate, say("done"))
    run = await world.start()
    await gate.arrival()
    for text in ("first", "second", "first"):
        await run.steer(text, request_id=text)
    assert (await run.state()).steering.model_dump() == {"accepted": 2, "consumed": 0}
    gate.open()
    assert (await world.settled(run)).steering.consumed == 2
    said = world.model.requests[-1].said
    assert said.count("first") == 1 and said.index("first") < said.index("second")


async def test_steering_during_the_last_turn_is_not_lost(world):
    gate = Gate(say("done"))
    world.model.on("", gate, say("done again"))
    run = await world.start()
    await gate.arrival()
    await run.steer("one more thing")
    gate.open()
    assert (await world.settled(run)).attempts[0].turns == 2
    assert "one more thing" in world.model.requests[-1].said


async def test_a_diff_shows_the_files_that_a_wait_is_about(world):
    inner = "[{id: w, kind: shell, command: 'echo {{ item }} > a.txt'}, {id: g, kind: approval}]"
    head = f"unverified: true\ncomponents: {{c: {{inputs: [item], steps: {inner}}}}}"
    steps = (
        "{id: u, kind: component, use: c, with: {item: first}}",
        f"{{id: fan, kind: map, over: [x, y], steps: {inner}}}",
    )
    state = await world.finish(world.pipeline(*steps, head=head), expect="waiting")
    assert "+first" in await world.run.diff() and state.snapshot == state.waiting[0].commit
    await world.run.approve(state.waiting[0].id)

    async def both():
        return waits if len(waits := (await world.run.state()).waiting) == 2 else None

    assert [(await world.run.diff(wait.id))[-3:] for wait in await until(both)] == ["+x\n", "+y\n"]


async def test_a_retry_is_told_what_the_failed_try_was_told(world):
    gate = Gate(call("read_file", path="a.txt"))
    world.model.on("", gate, Failure(404, "not_found_error"))
    world.model.on("KEEP THIS", say("done"))
    run = await world.start(world.pipeline("{id: code, kind: agent, role: coder, retries: 1}"))
    await gate.arrival()
    await run.steer("KEEP THIS")
    gate.open()
    assert outcomes(await world.settled(run)) == ["code@1 error", "code@2 ok"]
