"""Waiting for a turn at a branch, or for a place among a tenant's runs."""

import asyncio

import pytest

import towpath
from tests.support.deliveries import edits, files_on, is_doing
from tests.support.other_worker import OtherWorker
from tests.support.resets import reset
from tests.support.world import CODE, Gate, until
from towpath.contracts.names import tenant_queue_id
from towpath.testing import histories_from_server, replay, say


async def merging_in_its_checks(world, outside, *others):
    """Give a run whose merge is held in its checks, that merge, and more runs that could merge."""
    check = f"{{id: check, kind: verify, network: true, commands: ['{outside.curl('check')}']}}"
    runs = [await world.start(edits(world, check), task=f"touch {name}") for name in ("first", *others)]
    for run in runs:
        await world.settled(run)
    world.commit({"theirs": ""})
    outside.hold("check")
    merging = asyncio.create_task(runs[0].merge())
    await outside.holding()
    return merging, *runs


@pytest.mark.journey
async def test_a_terminated_merge_frees_the_branch_for_the_one_behind_it(world, outside):
    merging, first, second = await merging_in_its_checks(world, outside, "second")
    waiting = asyncio.create_task(second.merge())
    await until(lambda: is_doing(second, f"waiting behind {first.id}"))
    assert await is_doing(first, "running checks")
    await world.client.temporal.get_workflow_handle(f"{first.id}/delivery").terminate()
    await waiting
    with pytest.raises(towpath.TowpathError):
        await merging
    assert files_on(world.repo) == ["a.txt", "second", "theirs"] and not (await second.state()).progress
    assert await world.divergences(second) == []


async def test_a_merge_goes_on_at_its_stage_on_a_worker_that_has_none_of_its_commits(breakable, outside):
    world = breakable
    merging, _ = await merging_in_its_checks(world, outside)
    async with OtherWorker(world):
        world.stack.kill("worker")
        await merging
    assert files_on(world.repo) == ["a.txt", "first", "theirs"]


async def test_a_merge_begins_again_if_somebody_moves_the_branch_during_its_checks(world, outside):
    merging, _ = await merging_in_its_checks(world, outside)
    world.commit({"meanwhile": ""})
    outside.release()
    await merging
    assert files_on(world.repo) == ["a.txt", "first", "meanwhile", "theirs"] and len(outside.seen()) == 3


async def test_a_queue_keeps_its_order_when_it_continues_as_new(breakable):
    world, tenant = breakable, breakable.folder.name
    await world.client.tenants.set(tenant, max_runs=0)
    world.model.on("", say("done"))
    runs = []
    for number in range(3):
        runs.append(await world.start(task=f"RUN {number}", tenant=tenant))
        await until(lambda: is_doing(runs[-1], "waits for its turn"))
    queue = world.client.temporal.get_workflow_handle(tenant_queue_id(tenant))
    first_history = (await queue.describe()).run_id
    while (await queue.describe()).run_id == first_history:
        await queue.signal("resize", {"places": 9, "version": -1})
    assert await queue.query("queue") == {"holding": [], "waiting": [run.id for run in runs]}
    await world.client.tenants.set(tenant, max_runs=1)
    for run in runs:
        await world.settled(run)
    assert [f"RUN {number}" in prompt for number, prompt in enumerate(world.prompts())] == [True] * 3
    await queue.result()
    replayed = await replay(histories_from_server(world.client.temporal, tenant_queue_id(tenant)))
    assert replayed and not any(one.divergence for one in replayed)


@pytest.mark.parametrize("has_its_place", [True, False])
async def test_a_run_that_is_reset_takes_one_place_and_gives_it_up(world, has_its_place):
    tenant = world.folder.name
    await world.client.tenants.set(tenant, max_runs=1)
    gates = {name: Gate(say("done")) for name in ("RESET", "OTHER")}
    for name, gate in gates.items():
        world.model.on(name, gate)
    pipeline = world.pipeline("{id: edit, kind: shell, command: touch b}", CODE, "{id: gate, kind: approval}")
    run = await world.start(pipeline, task="RESET", tenant=tenant)
    await gates["RESET"].arrival()
    other = await world.start(task="OTHER", tenant=tenant)
    await until(lambda: is_doing(other, "waits for its turn"))
    if not has_its_place:
        gates["RESET"].open()
        await gates["OTHER"].arrival()

    await reset(
        world,
        run,
        lambda event: event.activity_task_scheduled_event_attributes.activity_type.name == "run_step",
    )
    gates["RESET"].open()
    if not has_its_place:
        await until(lambda: is_doing(run, "waits for its turn"))
    gates["OTHER"].open()
    await world.settled(other)
    await world.settled(run, "waiting")

    async def is_empty():
        return (await world.client.tenants.get(tenant)).running == 0

    await until(is_empty)
