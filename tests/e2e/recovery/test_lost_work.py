"""A worker that has lost its work starts nothing, and one that has not is given the retry."""

import asyncio
import contextlib
import subprocess
import time

import psutil
import pytest
from temporalio.service import RPCError

import towpath
from tests.support.deliveries import edits, files_on, states
from tests.support.other_worker import OtherWorker
from tests.support.world import CODE, Gate, frozen, running, unique_sleep, until
from towpath.contracts.base import digest
from towpath.testing import call, git, say


async def awake_and_idle(world):
    """Wait until the stack's worker has run a whole run since it woke, and has no command left."""
    await world.finish(world.pipeline("{id: a, kind: end}"))
    worker = world.stack.process("worker")
    await until(lambda: all("python" in child.name() for child in worker.children()))
    await asyncio.sleep(1)


async def test_a_worker_that_wakes_in_setup_runs_no_command_and_deploys_nothing(breakable, outside):
    world = breakable
    world.commit({"a.txt": ""})
    up = f"{{id: up, kind: shell, network: true, on_interrupt: rerun, acquires: env, command: '{outside.curl('up')}'}}"
    down = f"{{id: down, kind: shell, network: true, releases: env, command: '{outside.curl('down')}'}}"
    once = f"{{id: once, kind: shell, network: true, command: '{outside.curl('send', 'once')}'}}"
    runs = []
    for number, steps in enumerate(([up, down], [once])):
        outside.hold(f"setup{number}")
        runs.append(
            await world.start(world.pipeline(*steps), setup=[outside.curl(f"setup{number}", "setup")])
        )
    await outside.holding()
    with frozen(world.stack.process("worker")):
        outside.release()
        async with OtherWorker(world):
            for run in runs:
                await world.settled(run)
    await awake_and_idle(world)
    assert (outside.seen(), outside.seen("once")) == (["up", "down"], ["send"])


async def test_a_worker_that_wakes_in_a_merges_checks_moves_nothing(breakable, outside):
    world = breakable
    check = f"{{id: check, kind: verify, network: true, commands: ['{outside.curl('check')}']}}"
    await world.settled(run := await world.start(edits(world, check), task="touch ours"))
    world.commit({"theirs": ""})
    outside.hold("check")
    merging = asyncio.create_task(run.merge())
    await outside.holding()
    with frozen(world.stack.process("worker")):
        outside.release()
        outside.broken = {"check"}
        async with OtherWorker(world):
            with pytest.raises(towpath.Refused, match="fail a check"):
                await merging
            await run.discard()
    await awake_and_idle(world)
    assert "ours" not in files_on(world.repo) and await states(run) == ["discarded"]


async def test_after_an_outage_of_temporal_no_call_is_paid_twice_by_another_worker(breakable):
    world, gate = breakable, Gate(say("done"))
    world.model.on("", gate)

    async def all_calls(condition):
        with contextlib.suppress(RPCError):
            handle = world.client.temporal.get_workflow_handle
            parents = [(await handle(run.id).describe()).raw_description for run in runs]
            children = [child for parent in parents for child in parent.pending_children]
            described = [(await handle(child.workflow_id).describe()).raw_description for child in children]
            return sum(condition(call) for one in described for call in one.pending_activities) == len(runs)

    async with OtherWorker(world) as other:
        runs = [await world.start() for _ in range(16)]
        await gate.arrival(16)
        # The workers reach the new Temporal only once it has given up on every call.
        with frozen(world.stack.process("worker")), frozen(other.process):
            world.stack.kill("temporal")
            await world.up()
            await until(lambda: all_calls(lambda call: call.attempt > 1))
        woken = time.time()
        await until(lambda: all_calls(lambda call: call.last_heartbeat_time.seconds > woken), 90)
        gate.open()
        for run in runs:
            await world.settled(run)
    assert gate.reached == 16


async def test_a_merge_that_is_killed_while_it_writes_the_checkout_is_finished_by_its_retry(
    breakable, outside
):
    world = breakable
    world.commit({"a": "old\n", "gone": "old\n", "m": "old\n", "z": "old\n", "mine": "old\n"})
    await world.settled(
        run := await world.start(edits(world), task="rm gone; for f in a b m z; do echo new > $f; done")
    )
    (world.repo / "mine").write_text("unsaved")
    (world.repo / ".git/info/attributes").write_text("m filter=slow\n")
    git(world.repo, "config", "filter.slow.smudge", f"{outside.curl('smudge')}; cat")
    outside.hold("smudge")
    merging = asyncio.create_task(run.merge())
    await outside.holding()
    worker = world.stack.process("worker")
    for process in [worker, *worker.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    assert (world.repo / "a").read_text() == "new\n" and (world.repo / ".git/index.lock").exists()
    # An editor keeps such a git waiting for as long as it is open.
    with subprocess.Popen(["git", "cat-file", "--batch"], cwd=world.repo, stdin=subprocess.PIPE):
        await world.up()
        await merging
    assert git(world.repo, "status", "--porcelain") == " M mine"
    assert [(world.repo / name).read_text() for name in "abmz"] == ["new\n"] * 4


async def test_a_cancel_as_the_history_closes_still_disposes(breakable, outside):
    world, gate = breakable, Gate(call("list_files"))
    up = f"{{id: up, kind: shell, network: true, acquires: env, command: '{outside.curl('up')}'}}"
    down = f"{{id: down, kind: shell, network: true, releases: env, command: '{outside.curl('down')}'}}"
    world.model.on("", gate, say("done"))
    run = await world.start(world.pipeline(up, CODE, down))
    await gate.arrival()
    handle = world.client.temporal.get_workflow_handle(run.id)
    # Enough requests for Temporal to suggest a new history, which has to wait for the agent.
    while (await handle.describe()).history_length < 160:
        await run.resume()

    async def storing_the_last_entry():
        described = (await handle.describe()).raw_description
        return described.pending_activities and not described.pending_children

    async with world.database() as connection, connection.transaction():
        await connection.execute("lock table journal in share mode")
        gate.open()
        await until(storing_the_last_entry)
        await run.cancel()
    await world.settled(run, "cancelled")
    assert outside.seen() == ["up", "down"]


async def test_a_deployment_that_cannot_be_disposed_of_gets_a_notice(world, outside):
    up = f"{{id: up, kind: shell, network: true, acquires: env, command: '{outside.curl('up')}'}}"
    down = f"{{id: down, kind: shell, network: true, releases: env, command: '{outside.curl('down')}'}}"
    pipeline = world.pipeline(up, "{id: gate, kind: approval}", down)
    (wait,) = (await world.finish(pipeline, "waiting")).waiting
    # No directory can be made for the run now, as on a full disk.
    folder = world.stack.home / "workspaces" / digest(world.run.id)[:16]
    folder.rename(world.folder / "away")
    folder.touch()
    await world.run.approve(wait.id)
    assert "env could not be released" in (await world.settled(world.run, "failed")).notices[-1]

    await world.finish(pipeline, "waiting")
    await world.client.temporal.get_workflow_handle(world.run.id).terminate()
    assert "env could not be released" in (await world.run.state()).notices[-1]


async def test_a_setup_in_the_background_ends_although_its_worker_never_hears_of_the_cancel(
    breakable, outside
):
    world, sleep, gate = breakable, unique_sleep(), Gate(say("done"))
    await world.reconfigure(TOWPATH_SETUP_REUSE_DAYS="0")
    # The agent's own setup passes, and the one for the checks does not end.
    outside.on_call = outside.broken.add
    world.project(setup=[f"{outside.curl('setup')} || {sleep}"], checks=["true"])
    world.model.on("", call("list_files"), gate)
    run = await world.start("fix")
    await gate.arrival()
    await until(lambda: running(sleep))
    async with OtherWorker(world):
        with frozen(world.stack.process("worker")):
            await run.cancel()
            await world.settled(run, "cancelled")
        await until(lambda: not running(sleep), 20)
    gate.open()


async def test_a_request_that_was_taken_says_so_although_postgres_is_down(breakable):
    world = breakable
    await world.finish(world.pipeline("{id: gate, kind: approval}"), "waiting")
    endpoints = world.stack.endpoints
    nowhere = {
        "TEMPORAL_ADDRESS": endpoints.temporal_address,
        "TOWPATH_DATABASE_URL": "postgresql://a@127.0.0.1:1/a",
    }
    assert (
        "Cancelling"
        in (await world.cli("cancel", world.run.id, env=world.stack.environment | nowhere)).stdout
    )
    await world.settled(world.run, "cancelled")
