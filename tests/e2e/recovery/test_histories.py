import uuid

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from tests.support.world import CODE, Gate, until
from towpath.testing import call, say

APPEND = call("bash", command="echo more >> a.txt")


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


@pytest.mark.slow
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


async def reset(world, run, before):
    """As Temporal's UI does it: to the workflow task that made the first event that `before` picks."""
    history = await world.client.temporal.get_workflow_handle(run.id).fetch_history()
    index = next(index for index, event in enumerate(history.events) if before(event))
    task = next(
        e for e in reversed(history.events[:index]) if e.HasField("workflow_task_completed_event_attributes")
    )
    await world.client.temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace="default",
            workflow_execution=WorkflowExecution(workflow_id=run.id, run_id=history.run_id),
            workflow_task_finish_event_id=task.event_id,
            request_id=str(uuid.uuid4()),
        )
    )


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
