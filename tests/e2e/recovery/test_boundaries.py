"""`kill -9` at each boundary between an effect and its record.

A trigger that fires at commit holds each run at its own boundary. With the worker dead, the commit is then
either undone, so the effect happened with no record, or let through, so Temporal never hears of the record.
"""

import asyncio
import secrets

import pytest

from tests.support.world import CODE, until
from towpath.testing import call, git, say

BOUNDARIES = {
    "admission": ("runs", "new.id = '{run}'"),
    "reservation": ("starts", "new.run = '{run}' and new.model is not null"),
    "model": ("effects", "new.run = '{run}' and new.turn = 2"),
    "command": ("snapshots", "new.family = '{run}'"),
    "check": ("effects", "new.run = '{run}' and new.attempt = 'check@1'"),
    "journal": ("journal", "new.run = '{run}' and position('finished' in encode(new.body, 'escape')) > 0"),
    "push": ("receipts", "new.run = '{run}'"),
}
HELD = "select pid from pg_locks where locktype = 'advisory' and objid = 7 and not granted"


@pytest.mark.parametrize("recorded", [False, True], ids=["before the record", "after the record"])
async def test_a_kill_at_each_boundary_repeats_nothing_that_was_recorded(breakable, recorded):
    world, tag = breakable, secrets.token_hex(3)
    world.commit({"a.txt": "one\n"})
    world.model.on(
        "", call("read_file", path="a.txt"), call("bash", command="echo two >> a.txt"), say("done")
    )
    pipeline = world.pipeline(CODE, "{id: check, kind: verify, commands: [grep two a.txt]}")
    async with world.database() as database:
        await database.execute(
            "select pg_advisory_lock(7); create function hold() returns trigger language plpgsql as"
            " 'begin perform pg_advisory_xact_lock_shared(7); return null; end'"
        )
        try:
            for name, (table, when) in BOUNDARIES.items():
                await database.execute(
                    f"create constraint trigger hold_{name} after insert on {table} initially deferred"
                    f" for each row when ({when.format(run=f'{name}-{tag}')}) execute function hold()"
                )
            starts = asyncio.gather(
                *(world.start(pipeline, task=name, id=f"{name}-{tag}") for name in BOUNDARIES)
            )

            async def all_held():
                return len(await database.fetch(HELD)) == len(BOUNDARIES)

            await until(all_held)
            world.stack.kill("worker")
            if not recorded:
                await database.execute(f"select pg_terminate_backend(pid, 5000) from ({HELD}) held")
        finally:
            await database.execute("select pg_advisory_unlock(7)")
            await database.execute("drop function hold cascade")
    await world.up()

    for name, run in zip(BOUNDARIES, await starts, strict=True):
        state = await world.settled(run)
        turns = [request.turn for request in world.model.requests if request.prompt == name]
        assert turns == ([1, 2, 2, 3] if name == "model" and not recorded else [1, 2, 3]), name
        # A call that started and has no result is counted, at an unknown cost.
        assert state.usage.lower_bound == (name == ("reservation" if recorded else "model")), name
        assert world.delivered(state, "a.txt") == "one\ntwo", name
        assert git(world.repo, "rev-list", f"main..towpath/{run.id}") == state.deliveries[0].commit
        assert len(await world.rows("select from receipts where run = $1", run.id)) == 1
