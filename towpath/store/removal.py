"""Deleting runs. Forks share their facts, so a family goes whole or not at all."""

from dataclasses import dataclass
from datetime import datetime

from towpath.store.database import Database
from towpath.store.pool import Connection

_BY_RUN = (
    "journal",
    "effects",
    "starts",
    "totals",
    "notes",
    "patches",
    "receipts",
    "decisions",
    "stacks",
    "signatures",
    "starters",
    "turns",
    "divergences",
    "marks",
    "places",
)
_BY_FAMILY = ("blobs", "messages", "snapshots", "runs", "imports")
_NOTE_REMOVALS = "insert into removals select unnest($1::text[]) on conflict do nothing"
_LATEST = """
select id, family, s.beneath, (select max(seq) from journal where run = id) as seq,
    greatest(
        (select at from journal where run = id order by seq desc limit 1),
        (select at from imports i where i.family = runs.family)
    ) as at
from runs left join stacks s on s.run = id
"""


@dataclass(frozen=True)
class StoredRun:
    id: str
    family: str
    beneath: str | None
    seq: int
    at: datetime
    """When the run's latest journal entry was stored."""


async def runs(database: Database) -> list[StoredRun]:
    return [StoredRun(**row) for row in await database.rows(_LATEST)]


async def chains(database: Database) -> dict[str, datetime]:
    return {
        row["id"]: row["at"] for row in await database.rows("select id, max(at) as at from chains group by 1")
    }


async def remove_family(database: Database, family: str, members: list[StoredRun]) -> bool:
    """Delete a family of runs. If one was resumed or forked since it was listed, delete nothing and give False."""
    names = sorted(member.id for member in members)

    async def delete(connection: Connection) -> bool:
        await connection.execute(
            "select pg_advisory_xact_lock(hashtextextended(id, 0)) from unnest($1::text[]) id", names
        )
        now = await connection.fetch(f"{_LATEST} where family = $1", family)
        if now and {StoredRun(**row) for row in now} != set(members):
            return False
        await connection.execute("insert into past_calls select * from calls where run = any($1)", names)
        await connection.execute(
            "delete from usage using starts s where start = s.id and s.run = any($1)", names
        )
        for table in _BY_RUN:
            await connection.execute(f"delete from {table} where run = any($1)", names)
        for table in _BY_FAMILY:
            await connection.execute(f"delete from {table} where family = $1", family)
        await connection.execute(_NOTE_REMOVALS, names)
        return True

    return await database.transact(delete)


async def remove_chain(database: Database, chain: str) -> None:
    async def delete(connection: Connection) -> None:
        await connection.execute("delete from blobs where family = $1", chain)
        await connection.execute("delete from chains where id = $1", chain)
        await connection.execute(_NOTE_REMOVALS, [chain])

    await database.transact(delete)


async def unfinished(database: Database) -> dict[str, datetime]:
    """Give the runs whose rows are gone and whose histories or files may remain, with when the rows went."""
    return {row["run"]: row["at"] for row in await database.rows("select run, at from removals")}


async def finish(database: Database, run: str) -> None:
    await database.row("delete from removals where run = $1", run)
