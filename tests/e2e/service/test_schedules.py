"""Temporal's Schedules."""

import secrets

import pytest

from tests.support.deliveries import files_on
from tests.support.world import until
from tests.surfaces.test_docs import examples
from towpath.testing import call, say


@pytest.mark.journey
async def test_each_tick_is_a_run_with_its_own_branch_on_that_days_base(world):
    world.project(checks=["true"])
    world.model.on("", call("bash", command="touch updated"), say("done"))
    source = examples("service.md", "python")[2]
    exec(source.replace('"pr"', '"manual"'), names := {})
    schedule = await names["nightly"](world.client, str(world.repo))

    async def tick(count):
        await schedule.trigger()

        async def started():
            return (await schedule.describe()).info.recent_actions[count - 1 :]

        (action,) = await until(started)
        return world.client.get(action.action.workflow_id)

    first = await world.settled(await tick(1))
    world.commit({"next-day": ""})
    run = await tick(2)
    second = await world.settled(run)
    await schedule.delete()
    assert ":" in second.id and first.deliveries[0].branch != second.deliveries[0].branch
    assert "next-day" in files_on(world.repo, second.deliveries[0].branch)
    await world.settled(await run.retry())
    await world.cli("delivery", "merge", run.id)
    assert "updated" in files_on(world.repo) and await world.divergences(run) == []


async def test_cron_is_refused_and_schedules_are_named(world):
    request = {"pipeline": "agent:coder", "repo": str(world.commit({"a": ""})), "task": "t"}
    handle = await world.client.temporal.start_workflow(
        "towpath.pipeline",
        request,
        id=f"cron-{secrets.token_hex(3)}",
        task_queue="towpath",
        cron_schedule="@every 1s",
    )
    first = world.client.temporal.get_workflow_handle(handle.id, run_id=handle.result_run_id)

    async def refusal():
        return await (await first.describe()).memo_value("error", None)

    error = await until(refusal)
    await world.client.temporal.get_workflow_handle(handle.id).terminate()
    assert "Temporal Schedule" in error["message"] and world.model.requests == []
