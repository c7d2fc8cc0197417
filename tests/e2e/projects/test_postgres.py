"""A real Postgres under a project's tests. `make containers` runs this as an ordinary user too."""

import asyncio
from pathlib import Path

from tests.support.cast import bash
from towpath.testing import say

START = "test -d .pgdata || initdb -D .pgdata -A trust --no-sync >/dev/null; exec postgres -D .pgdata -F"
QUERY = "psql -h 127.0.0.1 -d postgres -qtAc"


async def test_runs_have_a_postgres_each_and_its_files_are_in_no_commit(breakable):
    world = breakable
    programs = Path(world.stack.process("postgres").exe()).parent
    await world.reconfigure(PATH=f"{programs}:{world.stack.environment['PATH']}")
    world.project(
        processes={"db": {"command": START, "ready": "pg_isready -h 127.0.0.1"}},
        checks=[f'{QUERY} "$(cat schema.sql)" && test "$({QUERY} "select count(*) from notes")" = 0'],
    )
    world.model.on(
        "",
        bash(f"echo 'create table notes (n int)' > schema.sql; {QUERY} \"$(cat schema.sql)\""),
        bash(f"{QUERY} 'insert into notes values (1)'"),
        bash(f"{QUERY} 'select count(*) from notes'"),
        say("done"),
    )
    runs = [await world.start("fix"), await world.start("fix")]
    for state in await asyncio.gather(*map(world.settled, runs)):
        assert world.changed(state) == ["schema.sql"] and state.notices == []
    counts = [request.results[-1] for request in world.model.requests if request.turn == 4]
    assert counts == ["1\n[exit code 0]"] * 2
