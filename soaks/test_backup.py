"""The manual's backup and restore, step by step."""

import asyncio
import shutil
import sqlite3
import subprocess
from pathlib import Path

from tests.support.world import CODE, World
from towpath.testing import LocalStack, ScriptedModel, call, say


async def test_a_backup_restores_into_another_home_and_a_waiting_run_goes_on(tmp_path):
    with ScriptedModel() as model:
        model.on("", call("write_file", path="b", content=""), say("done"))
        with LocalStack(tmp_path / "old", model) as old:
            async with await old.connect() as client:
                world = World(old, client, tmp_path)
                state = await world.finish(world.pipeline(CODE, "{id: gate, kind: approval}"), "waiting")
            tools = Path(old.process("postgres").exe()).parent
            sqlite3.connect(old.home / "stack/temporal.db").backup(sqlite3.connect(tmp_path / "temporal.db"))
            dump = subprocess.check_output(
                [tools / "pg_dump", "--schema=towpath", old.endpoints.database_url]
            )

        new = LocalStack(tmp_path / "new", model)
        (new.home / "stack").mkdir(parents=True)
        shutil.copy(tmp_path / "temporal.db", new.home / "stack")
        await asyncio.to_thread(new.up, False)
        subprocess.run(
            [tools / "psql", "-q", "-v", "ON_ERROR_STOP=1", new.endpoints.database_url],
            input=dump,
            check=True,
        )
        with new:
            async with await new.connect() as client:
                await (run := client.get(state.id)).approve(state.waiting[0].id)
                assert world.changed(await world.settled(run)) == ["b"] and len(model.requests) == 2
