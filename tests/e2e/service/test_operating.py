"""At 3 am: stalls, bulk actions, upgrades and clearing up."""

import asyncio
import contextlib

import pytest

import towpath
from tests.support.releases import release
from tests.support.world import CODE, Gate, stalled, until
from towpath.testing import Failure, call, in_turn, say

GATE = "{id: gate, kind: approval}"


async def test_a_run_that_the_provider_holds_up_shows_why_and_its_next_try(world):
    world.model.on("", Failure(429, "rate_limit_error", "Slow down", {"retry-after": "600"}))
    state = await stalled(run := await world.start(), "provider_retries")
    assert "Slow down" in state.stall.detail and (state.stall.next_try - state.moved_at).total_seconds() > 590
    assert "next try at" in (await world.cli("show", run.id)).stdout
    await run.cancel()


@pytest.mark.journey
async def test_bulk_actions_preview_report_each_run_and_clear_no_approval(world):
    label = {"night": world.folder.name}
    world.model.on("", in_turn(Failure(404, "not_found_error"), Failure(402, "billing_error"), say("done")))
    failed = await world.finish(expect="failed", labels=label)
    held = await world.finish(expect="waiting", labels=label)
    gated = await world.finish(world.pipeline(GATE), "waiting", labels=label)
    rejected = await world.finish(world.pipeline(GATE), "waiting")
    await world.run.reject(rejected.waiting[0].id)
    await world.settled(world.run, "failed")
    assert [one.detail async for one in world.client.resume_many([rejected.id])] == ["a person stopped it"]
    world.run = world.client.get(gated.id)
    await until(lambda: world.client.list(labels=label, error_code="provider_refused"))
    assert await world.client.list(labels=label, error_code="timeout") == []

    async def results(*arguments):
        found = await world.cli(*arguments, "--label", f"night={label['night']}", "--since", "1h", "--json")
        return [
            {one["run"]: one["result"] for one in found["results"]}[state.id]
            for state in (failed, held, gated)
        ]

    assert (
        await results("resume") == ["would resume", "would resume", "skipped"]
        and len(world.model.requests) == 2
    )
    assert await results("resume", "--yes", "--rate", "50") == ["done", "done", "skipped"]
    for state in (failed, held):
        await world.settled(world.client.get(state.id))
    assert (await world.run.state()).waiting == gated.waiting
    assert await results("cancel", "--yes") == ["skipped", "skipped", "done"]
    await world.settled(world.run, "cancelled")


@pytest.mark.timeout(400)
@pytest.mark.parametrize("regardless", [False, True])
async def test_with_no_worker_people_can_look_and_a_new_release_takes_over_open_waits(breakable, regardless):
    world = breakable
    (wait,) = (await world.finish(world.pipeline(GATE, GATE.replace("gate", "second")), "waiting")).waiting
    run = world.run
    await world.up(worker=False)
    looks = (("show", run.id), ("list",), ("inbox",), ("logs", run.id))
    assert all(
        "gate@1" in done.stdout or run.id in done.stdout
        for done in await asyncio.gather(*(world.cli(*one) for one in looks))
    )
    queued = await world.client.start(world.pipeline(GATE), repo=world.repo, task="t")
    await stalled(queued, "no_worker")
    await queued.cancel()

    async def deploy(path):
        world.stack.kill("keeper")
        await asyncio.to_thread(world.stack.kill, "worker")
        world.stack.environment = world.stack.environment | {"PYTHONPATH": path}
        await world.up()

    # A change with no patch cannot replay. The check finds it, and so does whoever deploys it regardless.
    careless = release(world.folder / "careless", "await workflow.sleep(0.01)")
    checked = await world.cli(
        "replay", run.id, code=1, env=world.stack.environment | {"PYTHONPATH": careless}
    )
    assert "diverges" in checked.stdout
    if regardless:
        await deploy(careless)
    with pytest.raises(towpath.Unconfirmed, match="request id click-1"):
        await run.approve(wait.id, request_id="click-1")
    if regardless:
        assert "Nondeterminism" in (await stalled(run, "replay_failure")).stall.detail

    async def confirmed():
        with contextlib.suppress(towpath.Unconfirmed):
            return await run.approve(wait.id, request_id="click-1")

    await deploy(
        release(world.folder / "careful", "if workflow.patched('pause'): await workflow.sleep(0.01)")
    )
    await until(confirmed, 90)
    await run.approve((await world.settled(run, "waiting")).waiting[0].id)
    await world.settled(run)
    state = await world.finish(world.pipeline(GATE), "waiting")
    await world.run.approve(state.waiting[0].id)
    for one, timers in ((run, 0), (world.run, 1)):
        (history,) = await world.histories(one)
        assert sum(event.HasField("timer_fired_event_attributes") for event in history.events) == timers
    await asyncio.to_thread(world.stack.kill, "worker")


async def test_gc_removes_old_families_and_keeps_what_is_still_needed(breakable):
    world = breakable
    world.model.on("", call("write_file", path="b", content=""), say("done"))
    runs = {}
    for name in ("merged", "open", "source"):
        runs[name] = await world.start(world.pipeline(CODE), id=f"gc-{name}")
        await world.settled(runs[name])
    await world.settled(closed := await runs["merged"].fork(at="code", turn=1, start=True))
    live = await runs["source"].fork(at="code", turn=1)
    for act in (runs["source"].discard, closed.discard, runs["merged"].merge):
        await act()
    await world.histories(runs["merged"])

    assert (await world.client.gc()).removed == []
    preview = await world.cli("gc", "--older-than", "0", "--json")
    ours = {name for name in preview["removed"] if name.startswith("gc-")}
    assert ours == {"gc-merged", closed.id} and (await runs["merged"].state()).status == "succeeded"
    assert [preview["kept"][run.id] for run in (runs["open"], runs["source"], live)] == [
        "its delivery is open",
        f"{live.id} needs it",
        "it is live",
    ]

    world.model.on("SHOUT", gate := Gate(say("done")))
    namesake = await world.start(task="SHOUT", id="GC-MERGED")
    await gate.arrival()
    done = await world.client.gc(older_than=0, apply=True)
    gate.open()
    await world.settled(namesake)
    assert ours <= set(done.removed) and done.directories > 0
    for table, column in (
        ("journal", "run"),
        ("messages", "family"),
        ("snapshots", "family"),
        ("totals", "run"),
    ):
        assert await world.rows(f"select from {table} where {column} like 'gc-merged%'") == []
    await live.resume()
    assert world.changed(await world.settled(live)) == ["b"]
    assert "new file" in await runs["open"].report()


async def test_a_closed_chain_is_shown_after_temporal_has_dropped_it(breakable):
    world = breakable
    (file := world.folder / "chain.yaml").write_text(
        f"version: 1\npipeline: {world.pipeline('{id: a, kind: end}').name}\nspecs: [{{id: a, task: t}}]"
    )
    before = await world.settled(chain := await world.client.chains.start(file, repo=world.commit({"a": ""})))
    await world.forget(chain)
    after = await (await world.client.find(chain.id)).state()
    assert (after.status, after.specs, after.tally) == ("succeeded", before.specs, before.tally)


async def test_a_run_says_when_its_worker_waits_for_postgres(breakable):
    world = breakable
    world.model.on("", gate := Gate(say("done")))
    async with await world.stack.connect(database=False) as client:
        run = client.get((await world.start()).id)
        await gate.arrival()
        world.stack.kill("keeper")
        world.stack.kill("postgres")
        gate.open()
        await stalled(run, "database")
        await world.up()
        await world.settled(run)


async def test_a_terminated_chain_ends_its_stream_and_no_bulk_resume_passes_its_checkpoint(world):
    step = world.pipeline("{id: a, kind: end}").name
    (file := world.folder / "chain.yaml").write_text(
        f"version: 1\npipeline: {step}\nspecs: [{{id: a, task: t}}, {{id: b, task: t}}]"
    )
    chain = await world.client.chains.start(file, repo=world.commit({"a": ""}), checkpoints=True)
    async for event in chain.events():
        if event.type == "waiting":
            await world.client.temporal.get_workflow_handle(chain.id).terminate()
    assert (event.run, event.type, event.error.code) == (chain.id, "ended", "terminated")
    assert [one.result async for one in world.client.resume_many([chain.id])] == ["skipped"]
    with pytest.raises(towpath.InvalidInput, match="for one run"):
        await chain.resume(from_step="a")
