import asyncio

import pytest

import towpath
from tests.support.world import CODE, Gate, outcomes
from towpath.testing import call, say


def appends(word):
    return call("bash", command=f"echo {word} >> a.txt")


def counts(world):
    """Writes 1, 2, 3; once told to, writes other words instead."""

    def line(request):
        told = [word for word in ("LEFT", "RIGHT") if word in str(request.body["messages"])]
        return appends(told[-1] if told else request.turn)

    world.model.on("", line, line, line, say("done"))


@pytest.mark.journey
async def test_fork_at_a_turn_restores_that_turns_files_and_conversation(world):
    counts(world)
    source = await world.finish()
    child = await world.run.fork(at="coder", turn=1, message="LEFT")
    paused = await world.settled(child, "waiting")
    assert paused.waiting[0].kind == "paused" and len(world.model.requests) == 4
    assert (await child.diff()).endswith(" one\n+1\n")

    await child.resume()
    state = await world.settled(child)
    assert world.delivered(state, "a.txt").split() == ["one", "1", "LEFT", "LEFT"]
    assert (world.model.requests[4].turn, state.usage.model_calls) == (2, 3)
    assert state.parent.model_dump() == {"run": source.id, "attempt": "coder@1", "turn": 1}
    assert await world.run.state() == source.but(forks=[child.id])


async def test_a_live_run_can_be_forked_and_is_not_changed(world):
    gate = Gate(say("done"))
    world.model.on("", appends(1), appends(2), lambda request: say("done") if request.said else gate)
    run = await world.start()
    await gate.arrival()
    child = await run.fork(at="coder@1", turn=2, message="Stop here.", start=True)
    assert world.delivered(await world.settled(child), "a.txt").split() == ["one", "1", "2"]
    gate.open()
    assert (await world.settled(run)).steering.accepted == 0


async def test_repeats_and_races_give_one_child_and_another_body_conflicts(world):
    counts(world)
    await world.finish()
    children = await asyncio.gather(
        *(world.run.fork(at="coder", turn=4, start=True, request_id="r") for _ in range(4))
    )
    assert len({child.id for child in children}) == 1
    assert (await world.settled(children[0])).usage.model_calls == 0
    assert (await world.run.fork(at="coder", turn=4, start=True, request_id="r")).id == children[0].id
    with pytest.raises(towpath.Conflict, match="turn"):
        await world.run.fork(at="coder", turn=2, start=True, request_id="r")


async def test_an_ambiguous_or_unknown_cut_is_refused_with_the_choices(world):
    counts(world)
    await world.finish(
        world.pipeline(
            CODE, "{id: check, kind: verify, commands: ['test $(wc -l < a.txt) = 7'], next: {fail: code}}"
        )
    )
    for cut, said in [
        ({"at": "code"}, "ambiguous; choose from: code@1, code@2"),
        ({"at": "cod"}, "code@1, check@1, code@2, check@2"),
        ({"at": "code@2", "turn": 9}, "0 to 4"),
        ({"at": "check@1", "turn": 1}, "no turns"),
        ({"at": "code@1", "turn": 1, "model": "claude-opus-5-6"}, "only at the start"),
    ]:
        with pytest.raises(towpath.InvalidInput, match=said):
            await world.run.fork(**cut)
    assert (await world.run.state()).forks == []


async def test_a_fork_can_change_the_model_at_an_attempts_start(world):
    counts(world)
    await world.finish()
    await world.settled(await world.run.fork(at="coder", model="claude-opus-5-6", start=True))
    assert [request.body["model"] for request in world.model.requests[3:5]] == [
        "claude-sonnet-5-6",
        "claude-opus-5-6",
    ]


async def test_a_changed_variable_voids_the_evidence_that_read_it(world):
    pipeline = world.pipeline(
        "{id: plain, kind: verify, commands: ['true']}",
        "{id: derive, kind: set, values: {pattern: '^{{ word }}'}}",
        "{id: check, kind: verify, commands: ['grep {{ pattern }} a.txt']}",
        "{id: gate, kind: approval}",
        head="variables: {word: one}",
    )
    source = await world.finish(pipeline, expect="waiting")
    same = await world.settled(await world.run.fork(at="gate", start=True), "waiting")
    assert len(same.waiting[0].checks) == 2 and same.waiting[0].id != source.waiting[0].id

    child = await world.run.fork(at="gate", variables={"word": "two"})
    assert {one.attempt: one.void for one in (await child.state()).evidence} == {
        "plain@1": False,
        "check@1": True,
    }
    await child.resume()
    assert outcomes(await world.settled(child, "failed"))[3:] == ["derive@2 ok", "check@2 fail"]


async def test_a_fork_inside_a_branch_keeps_finished_siblings(world):
    for name in "abc":
        world.model.on(
            f"item {name}",
            lambda it, name=name: call("write_file", path=name, content=str("AGAIN" in it.said)),
            say("done"),
        )
    step = "{id: w, kind: agent, role: coder, prompt: 'item {{ item }}'}"
    await world.finish(
        world.pipeline(f"{{id: fan, kind: map, over: [a, b, c], concurrency: 1, steps: [{step}]}}")
    )
    state = await world.settled(await world.run.fork(at="fan@1[1]/w@1", message="AGAIN", start=True))
    assert [world.delivered(state, name) for name in "abc"] == ["False", "True", "False"]
    assert state.usage.model_calls == 2


async def test_a_run_outlives_its_history(breakable):
    world = breakable
    counts(world)
    source = await world.finish(id=world.folder.name)
    child = await world.run.fork(at="coder", turn=1, message="LEFT", start=True)
    await world.settled(child)
    await asyncio.gather(world.forget(world.run), world.forget(child))

    assert await world.run.state() == source.but(forks=[child.id], moved_at=None)
    for turn, words in ((2, "one 1 LEFT RIGHT"), (1, "one 1 RIGHT RIGHT")):
        grandchild = await child.fork(at="coder", turn=turn, message="RIGHT", start=True)
        assert world.delivered(await world.settled(grandchild), "a.txt").split() == words.split()

    asked = len(world.model.requests)
    with pytest.raises(towpath.Conflict, match="task"):
        await world.start(id=source.id, task="another")
    assert (await world.run.state()).status == "succeeded"
    assert (await world.finish(id=source.id)).deliveries == source.deliveries and len(
        world.model.requests
    ) == asked


async def test_going_back_for_void_evidence_never_skips_a_check_that_is_still_due(world):
    counts(world)
    steps = (
        "{id: check, kind: verify, commands: ['true']}",
        "{id: enough, kind: condition, if: 'steps.code.visit >= rounds', next: {true: end, false: code}}",
        "{id: code, kind: agent, role: coder, next: check}",
    )
    await world.finish(world.pipeline(*steps, head="variables: {rounds: 1}"))
    state = await world.settled(await world.run.fork(at="check@2", variables={"rounds": 0}, start=True))
    assert outcomes(state)[3:] == ["check@2 ok", "enough@2 true"] and not state.evidence[0].void


async def test_a_changed_variable_reopens_a_way_round_a_gate_also_in_a_fork_of_a_fork(world):
    counts(world)
    steps = (
        "{id: risky, kind: condition, if: careful, next: {false: code}}",
        "{id: gate, kind: approval}",
        CODE,
    )
    await world.finish(world.pipeline(*steps, head="unverified: true\nvariables: {careful: false}"))
    with pytest.raises(towpath.InvalidInput, match="true or false"):
        await world.run.fork(at="code", variables={"careful": "yes"})
    child = await world.run.fork(at="code", turn=3, variables={"careful": True}, start=True)
    assert (await world.settled(child, "waiting")).waiting[0].step == "gate"
    grandchild = await child.fork(at="code@1", turn=2, start=True)
    assert (await world.settled(grandchild, "waiting")).waiting[0].step == "gate"


async def test_forks_of_a_live_map_keep_running_siblings_and_their_own_message(world):
    gate = Gate(say("done"))
    world.model.on("item a", appends("a"), say("done"))
    world.model.on("item b", call("write_file", path="b", content=""), gate)
    step = "{id: w, kind: agent, role: coder, prompt: 'item {{ item }}'}"
    run = await world.start(world.pipeline(f"{{id: fan, kind: map, over: [a, b], steps: [{step}]}}"))
    await gate.arrival()
    child = await run.fork(at="fan@1[0]/w@1")
    await run.steer("To the source.")
    gate.open()
    await world.settled(run)
    await child.resume()
    assert (await world.settled(child)).usage.model_calls == 3

    for source in (run, child):
        await world.settled(
            await source.fork(
                at="fan@1[1]/w@1" if source is child else "fan@1[0]/w@1", message="HEARD", start=True
            )
        )
        assert "HEARD" in world.model.requests[-1].prompt
