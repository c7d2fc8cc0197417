"""An operator cannot lose data, or widen a run, by accident."""

import asyncio
from datetime import timedelta

from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest

import towpath
from tests.support.deliveries import edits
from tests.support.other_worker import OtherWorker
from tests.support.pgbouncer import pgbouncer
from tests.support.world import CODE, Gate, stalled, until
from towpath.testing import Failure, call, in_turn, say

GATE = "{id: gate, kind: approval}"


async def test_a_database_refuses_the_worker_and_the_client_of_another_namespace(world):
    request = RegisterNamespaceRequest(
        namespace="second", workflow_execution_retention_period=timedelta(days=1)
    )
    await world.client.temporal.workflow_service.register_namespace(request)
    await world.finish(world.pipeline(GATE), "waiting")
    environment = OtherWorker(world, TEMPORAL_NAMESPACE="second").environment

    async def refused(*arguments):
        done = await world.cli(*arguments, code=2, env=environment)
        return 'belongs to the Temporal namespace "default"' in done.stderr

    await until(lambda: refused("worker"))
    assert await refused("logs", world.run.id)


async def test_a_run_keeps_its_task_queue_through_resumes_forks_and_merges(breakable):
    world, queue = breakable, "untrusted"
    world.model.on(
        "",
        in_turn(*[Failure(404, "not_found_error")] * 2, call("write_file", path="b", content="")),
        say("done"),
    )
    async with OtherWorker(world, TOWPATH_TASK_QUEUE=queue):
        theirs = towpath.Client(world.client.temporal, task_queue=queue)
        started = await theirs.start(world.pipeline(CODE), repo=world.commit({"a": ""}), task="t")
        await world.settled(run := world.client.get(started.id), "failed")
        assert [one.result async for one in world.client.resume_many([run.id])] == ["done"]
        assert (await world.settled(run, "failed")).task_queue == queue
        await world.forget(run)
        async with await world.stack.connect() as fresh:
            await fresh.get(run.id).resume()
            await world.settled(run)
            await world.settled(fork := await fresh.get(run.id).fork(at="code", start=True))
            await fork.merge()
    for name in (run.id, fork.id, f"{fork.id}/delivery"):
        assert (await world.client.temporal.get_workflow_handle(name).describe()).task_queue == queue


async def test_a_gc_that_is_killed_between_rows_and_histories_is_finished_by_the_next(breakable):
    world = breakable
    await world.finish(world.pipeline("{id: a, kind: end}"))
    run = world.run
    await world.histories(run)
    async with world.database() as connection, connection.transaction():
        # The lock holds it while it deletes rows, and the frozen Temporal then holds it before the histories.
        await connection.execute("lock table totals in share mode")
        collecting = asyncio.create_task(world.client.gc(older_than=0, apply=True))
        await until(lambda: world.rows("select from pg_locks where not granted"))
        world.stack.process("temporal").suspend()
    await until(lambda: world.rows("select from removals"))
    world.stack.kill("worker")
    world.stack.process("temporal").resume()
    await world.up()
    await collecting

    async def unlisted():
        return run.id not in [state.id for state in await world.client.list(limit=None)]

    await until(unlisted, 150)
    assert await world.rows("select from removals") == []


async def test_a_lowered_cap_holds_from_the_next_call(world):
    world.model.on("", gate := Gate(call("list_files")), say("done"))
    run = await world.start(max_cost=20)
    await gate.arrival()
    await run.resume(max_cost=0.001)
    gate.open()
    assert (await world.settled(run, "waiting")).waiting[0].kind == "budget" and len(
        world.model.requests
    ) == 1


async def test_a_cancel_that_is_sent_again_after_a_resume_does_nothing(world):
    (wait,) = (await world.finish(world.pipeline(GATE), "waiting")).waiting
    run = world.run
    await run.reject(wait.id)
    await world.settled(run, "failed")
    await run.cancel(request_id="click")
    await run.resume()
    assert (await run.cancel(request_id="click")).repeat
    await world.settled(run, "waiting")
    assert not (await run.cancel(request_id="another")).repeat
    await world.settled(run, "cancelled")


async def test_just_after_the_only_worker_died_no_command_waits_in_silence(world):
    world.client = towpath.Client(world.client.temporal, task_queue=world.folder.name)
    async with OtherWorker(world, TOWPATH_TASK_QUEUE=world.folder.name) as worker:
        await world.finish(edits(world), task="touch x; echo WRITTEN")
    run, page = world.run.id, world.folder / "page.html"
    no_store = {name: value for name, value in worker.environment.items() if name != "TOWPATH_DATABASE_URL"}
    _, refused, merge = await asyncio.gather(
        world.cli("report", run, "--out", page, env=worker.environment),
        world.cli("report", run, code=2, env=no_store),
        world.cli("delivery", "merge", run, code=2, env=no_store),
    )
    assert "WRITTEN" in page.read_text() and "no worker answered" in refused.stderr
    assert "Waiting for the merge" in merge.stderr and "unconfirmed" in merge.stderr


async def test_runs_work_through_pgbouncer_and_wait_out_a_read_only_primary(world):
    name = "pooled"
    await world.rows(f"create database {name}")
    world.model.on("", call("bash", command="echo two >> a.txt"), gate := Gate(say("done")))
    async with pgbouncer(world, name) as url:
        url += "?channel_binding=prefer&connect_timeout=5"
        world.client = towpath.Client(world.client.temporal, task_queue=name, database_url=url)
        async with world.client, OtherWorker(world, TOWPATH_TASK_QUEUE=name, TOWPATH_DATABASE_URL=url):
            runs = [await world.start() for _ in range(4)]
            await gate.arrival(4)
            await set_read_only(world, name, "on")
            gate.open()
            await stalled(runs[0], "database")
            await set_read_only(world, name, "off")
            for run in runs:
                assert world.delivered(await world.settled(run), "a.txt") == "one\ntwo"
            assert "+two" in await runs[0].diff() and [line async for line in runs[0].logs()]
            await runs[0].merge()
            await world.histories(runs[0])
            assert runs[0].id in (await world.client.gc(older_than=0, apply=True)).removed
    assert len(world.model.requests) == 8


async def set_read_only(world, database, value):
    await world.rows(f"alter database {database} set default_transaction_read_only = {value}")
    await world.rows("select pg_terminate_backend(pid) from pg_stat_activity where datname = $1", database)
