import pytest
from temporalio.api.enums.v1 import ResetReapplyExcludeType

import towpath
from tests.support.other_worker import OtherWorker
from tests.support.releases import release
from tests.support.resets import reset
from tests.support.world import CODE, Gate, stalled, until
from towpath.testing import call, say

APPEND = call("bash", command="echo more >> a.txt")


@pytest.mark.journey
async def test_replay_has_no_side_effects_and_names_the_first_divergence(world):
    await world.use(APPEND)
    histories = await world.histories(world.run)
    replayed = await world.cli("replay", world.run.id)
    assert (replayed.stdout, replayed.stderr) == ("2 of 2 histories replay.\n", "")
    assert (await world.cli("replay", "--open", "--json"))["ok"] and len(world.model.requests) == 2

    attempt = next(history for history in histories if "/" in history.workflow_id)
    tool = next(
        e
        for e in attempt.events
        if e.activity_task_scheduled_event_attributes.activity_type.name == "use_tool"
    )
    (file := world.folder / "changed.json").write_text(attempt.to_json().replace('"use_tool"', '"old_tool"'))
    said = (await world.cli("replay", file, code=1)).stdout
    assert f"at event {tool.event_id - 2}:" in said and "old_tool" in said


async def test_a_long_run_continues_as_new_and_keeps_what_it_knew(breakable):
    world, turns = breakable, 150
    world.model.on(
        "",
        *(
            call("bash", command=f"echo {n} >> a.txt") if n % 3 == 0 else call("list_files", path=str(n))
            for n in range(turns)
        ),
        say("done"),
    )
    state = await world.finish(
        world.pipeline("{id: gate, kind: approval}", CODE, "{id: last, kind: approval}"), expect="waiting"
    )
    run, first = world.run, state.waiting[0].id
    await run.approve(first, request_id="click")
    state = await world.settled(run, "waiting")
    assert (await run.approve(first, request_id="click")).repeat
    await run.approve(state.waiting[0].id)
    state = await world.settled(run)
    assert (state.usage.model_calls, state.task, len(state.attempts)) == (turns + 1, "the task", 3)
    assert len(world.delivered(state, "a.txt").split()) == 51

    histories = await world.histories(run)
    assert sum(history.workflow_id == run.id for history in histories) > 1
    assert max(len(history.events) for history in histories) < 250
    assert "histories replay" in (await world.cli("replay", run.id)).stdout
    assert (await (await run.fork(at="code", turn=4)).diff()).endswith("+0\n+3\n")


def starts_child(event):
    return event.HasField("start_child_workflow_execution_initiated_event_attributes")


async def test_a_reset_under_a_live_agent_gives_a_correct_run(world):
    gate = Gate(APPEND)
    world.model.on("", APPEND, gate, say("done"))
    run = await world.start()
    await gate.arrival()
    await reset(world, run, starts_child)

    async def two_children():
        return (await world.client.temporal.count_workflows(f"WorkflowId STARTS_WITH '{run.id}/'")).count == 2

    await until(two_children)
    gate.open()
    assert world.delivered(await world.settled(run), "a.txt") == "one\nmore\nmore"
    await world.histories(run)
    assert [request.turn for request in world.model.requests].count(1) == 1


async def test_a_reset_never_approves_a_snapshot_that_nobody_saw(world):
    def write(request):
        return call("write_file", path="a.txt", content=request.results[0])

    world.model.on("", call("ask_user", question="What shall I write?"), write, say("done"))
    state = await world.finish(
        world.pipeline(CODE, "{id: gate, kind: approval}", "{id: hold, kind: approval}"), expect="waiting"
    )
    run = world.run
    await run.answer(state.waiting[0].id, "seen")
    approved = (await world.settled(run, "waiting")).waiting[0]
    await run.approve(approved.id)
    await world.settled(run, "waiting")

    await reset(world, run, lambda event: event.HasField("activity_task_scheduled_event_attributes"))
    (wait,) = (await world.settled(run, "waiting")).waiting
    assert wait.kind == "question"
    await run.answer(wait.id, "unseen")
    (wait,) = (await world.settled(run, "waiting")).waiting
    assert wait.step == "gate" and wait.id != approved.id and "+unseen" in await run.diff()


async def test_after_a_reset_that_leaves_out_updates_the_output_is_that_of_the_historys_head(world):
    steps = (
        "{id: first, kind: set, values: {a: 1}}",
        "{id: ask, kind: question, prompt: Which}",
        "{id: hold, kind: approval}",
    )
    (wait,) = (await world.finish(world.pipeline(*steps), "waiting")).waiting
    run = world.run
    await run.answer(wait.id, "undone")
    await world.settled(run, "waiting")
    assert (await run.output()).output["answer"] == "undone"
    await reset(
        world,
        run,
        lambda event: event.HasField("activity_task_scheduled_event_attributes"),
        reset_reapply_exclude_types=[ResetReapplyExcludeType.RESET_REAPPLY_EXCLUDE_TYPE_UPDATE],
    )
    assert (await world.settled(run, "waiting")).waiting[0].kind == "question"
    assert (await run.output()).attempt == "first@1" and "undone" not in await run.report()


async def test_a_bug_in_workflow_code_holds_the_run_and_its_other_branches_until_a_fix_is_deployed(world):
    queue = {"TOWPATH_TASK_QUEUE": world.folder.name}
    buggy = release(world.folder / "buggy", "{}['no such key']")
    steps = "{id: a, kind: approval, when: 'item == 1'}, {id: b, kind: shell, command: sleep 1}"
    branches = f"{{id: fan, kind: map, over: [1, 2], steps: [{steps}]}}"
    client = towpath.Client(world.client.temporal, task_queue=world.folder.name)
    async with OtherWorker(world, PYTHONPATH=buggy, **queue):
        run = await client.start(world.pipeline(branches), repo=world.commit({"a": ""}), task="t")
        assert "no such key" in (await stalled(run, "replay_failure")).stall.detail
    async with OtherWorker(world, **queue):
        await run.approve((await world.settled(run, "waiting")).waiting[0].id)
        await world.settled(run)
