"""A run's rows on their way out of the database, and into another."""

import json
from typing import Any

from towpath.contracts.run.relocation import Relocation
from towpath.store.database import Database
from towpath.store.journals import IMPORTED
from towpath.store.pool import Connection

Tables = dict[str, list[dict[str, Any]]]

_OF_THE_RUNS = "run = any($1)"
_OF_THE_FAMILY = "family = (select family from runs where id = any($1) limit 1)"
_SELECTIONS = {
    "runs": "id = any($1)",
    "journal": _OF_THE_RUNS,
    "blobs": _OF_THE_FAMILY,
    "messages": _OF_THE_FAMILY,
    "snapshots": _OF_THE_FAMILY,
    "effects": _OF_THE_RUNS,
    "notes": _OF_THE_RUNS,
    "starts": _OF_THE_RUNS,
    "usage": "start in (select id from starts where run = any($1))",
    "savings": "start in (select id from starts where run = any($1))",
}
_LARGE = {"blobs": "body", "messages": "body", "snapshots": "pack"}


async def size_of(database: Database, runs: list[str]) -> int:
    """Estimate the bytes of an export, in which a stored byte takes two characters."""
    total = 0
    for table, column in _LARGE.items():
        query = (
            f"select coalesce(sum(octet_length({column})), 0) as size from {table} where {_SELECTIONS[table]}"
        )
        (row,) = await database.rows(query, runs)
        total += 2 * row["size"]
    return total


async def rows_of(database: Database, runs: list[str]) -> Tables:
    async def read(connection: Connection) -> Tables:
        tables = {}
        # A run that goes on meanwhile stores a fact before the entry that names it, so entries are read first.
        for table in sorted(
            _SELECTIONS, key=lambda name: name not in ("journal", "effects", "usage", "savings")
        ):
            rows = await connection.fetch(
                f"select row_to_json(t)::text from {table} t where {_SELECTIONS[table]}", runs
            )
            tables[table] = [json.loads(row[0]) for row in rows]
        return tables

    return await database.transact(read)


async def insert(database: Database, tables: Tables, family: str, relocation: Relocation) -> None:
    """Store all of the rows or none. Logs are ordered by a sequence, so the rows get new numbers in their old order."""
    numbered = sorted(
        (row for rows in tables.values() for row in rows if "seq" in row), key=lambda row: row["seq"]
    )

    async def write(connection: Connection) -> None:
        body = relocation.model_dump_json().encode()
        await connection.execute("insert into imports values ($1, $2) on conflict do nothing", family, body)
        numbers = await connection.fetch("select nextval('facts') from generate_series(1, $1)", len(numbered))
        for row, (number,) in zip(numbered, numbers, strict=True):
            row["seq"] = number
        for row in tables["runs"]:
            row["execution"] = IMPORTED
        known = await connection.fetch("select id from runs where family = $1", family)
        for table in _SELECTIONS:
            # Notes have no key by which a repeat would be known.
            rows = [
                row for row in tables[table] if table != "notes" or (row["run"],) not in map(tuple, known)
            ]
            await connection.executemany(
                f"insert into {table} select * from json_populate_record(null::{table}, $1::text::json)"
                " on conflict do nothing",
                [(json.dumps(row),) for row in rows],
            )

    await database.transact(write, lock=family)


async def has_entries(database: Database, tables: Tables) -> bool:
    names = [row["hash"] for row in tables["journal"]]
    return len(await database.rows("select from journal where hash = any($1)", names)) == len(set(names))


async def drop_upload(database: Database, upload: str) -> None:
    await database.row("delete from blobs where family = $1", upload)
