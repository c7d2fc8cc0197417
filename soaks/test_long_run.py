"""One attempt of 5,000 turns."""

import asyncio
import os
import time

import pytest

from tests.support.world import World
from towpath.testing import LocalStack, ScriptedModel, call, say

TURNS = int(os.environ.get("TURNS", 5000))


@pytest.mark.timeout(7200)
async def test_a_long_run_finishes_with_everything_intact(tmp_path):
    calls = 0

    def line(request):
        nonlocal calls
        calls += 1
        if calls == TURNS:
            return say("done")
        return (
            call("bash", command="echo x >> a.txt")
            if calls % 100 == 0
            else call("read_file", path="big", limit=calls)
        )

    with ScriptedModel(keep_requests=False) as model:
        model.on("", line)
        model.on("hand-over notes", say("Notes."))
        stack = LocalStack(tmp_path, model)
        try:
            await asyncio.to_thread(stack.up)
            world = World(stack, await stack.connect(), tmp_path)
            world.commit({"a.txt": "", "big": ("x" * 79 + "\n") * 50})
            steps = (
                "{id: first, kind: approval}",
                "{id: code, kind: agent, role: coder, max_turns: 10000}",
                "{id: last, kind: approval}",
            )
            first = (
                (await world.finish(world.pipeline(*steps), expect="waiting", max_cost=10_000)).waiting[0].id
            )
            run, began = world.run, time.monotonic()
            await run.approve(first, request_id="click")
            state = await run.wait()
            seconds = time.monotonic() - began
            assert (await run.approve(first, request_id="click")).repeat
            details = await world.client.temporal.get_workflow_handle(run.id).query(
                "__temporal_workflow_metadata"
            )
            await run.approve(state.waiting[0].id)
            state, histories = await world.settled(run), await world.histories(run)
        finally:
            stack.down()
    assert state.attempts[1].turns == TURNS <= state.usage.model_calls and not state.usage.lower_bound
    assert "the task" in str(details) and len(world.delivered(state, "a.txt").split()) == (TURNS - 1) // 100
    size = sum(event.ByteSize() for history in histories for event in history.events)
    print(f"\n{TURNS} turns and {state.usage.model_calls - TURNS} compactions in {seconds:.0f} s")
    print(
        f"{len(histories)} histories, the longest of {max(len(one.events) for one in histories)} "
        f"events; {size / TURNS:.0f} bytes a turn"
    )
