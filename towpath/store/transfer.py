"""A run's rows on their way out of the database, and into another."""

import json
from collections.abc import Callable
from typing import Any

from towpath.contracts.base import digest_bytes
from towpath.contracts.run.journal import ENTRY, Admitted, AgentReady, Forked
from towpath.contracts.run.relocation import Relocation
from towpath.store.database import Database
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
        for table in sorted(_SELECTIONS, key=lambda name: name not in ("journal", "effects", "usage")):
            rows = await connection.fetch(
                f"select row_to_json(t)::text from {table} t where {_SELECTIONS[table]}", runs
            )
            tables[table] = [json.loads(row[0]) for row in rows]
        return tables

    return await database.transact(read)


def bytes_in(row: dict[str, Any], column: str = "body") -> bytes:
    return bytes.fromhex(row[column].removeprefix("\\x"))


def check(tables: Tables) -> str:
    """Raise `ValueError` unless the rows are one family's, whole, and true to their hashes. Gives that family."""
    runs = {row["id"] for row in tables["runs"]}
    families = {row["family"] for table in ("runs", *_LARGE) for row in tables[table]}
    starts = {row["id"] for row in tables["starts"]}
    own_rows = [
        row["run"] in runs for table in ("journal", "effects", "notes", "starts") for row in tables[table]
    ]
    if len(families) != 1 or not (families <= runs and all(own_rows)):
        raise ValueError("it has rows of other runs")
    if any(row["start"] not in starts for row in tables["usage"]):
        raise ValueError("it has the bills of other runs")
    prefixes: dict[str, Callable[[dict[str, Any]], str]] = {
        "blobs": lambda row: "",
        "messages": lambda row: row["previous"] or "",
        "journal": lambda row: f"{row['run']}/{row['previous']}/",
    }
    for table, prefix in prefixes.items():
        names = {row["hash"] for row in tables[table]}
        for row in tables[table]:
            if row["hash"] != digest_bytes(prefix(row).encode() + bytes_in(row)):
                raise ValueError(f"a row of {table} does not match its hash")
            if row.get("previous") and row["previous"] not in names:
                raise ValueError(f"a row of {table} is missing")
    (family,) = families
    _check_sources(tables, family)
    return str(family)


def _check_sources(tables: Tables, family: str) -> None:
    """A value that claimed another family would escape relocation, and so could choose its own git filters."""
    blobs = {row["hash"]: row for row in tables["blobs"]}
    for row in tables["journal"]:
        entry = ENTRY.validate_json(bytes_in(row))
        if isinstance(entry, Admitted) and entry.origin.family != family:
            raise ValueError("its journal is another family's")
        if isinstance(entry, Admitted | Forked | AgentReady):
            name = entry.brief if isinstance(entry, AgentReady) else _definition_in(entry)
            if name not in blobs:
                raise ValueError("a row of blobs is missing")
    for row in blobs.values():
        try:
            claimed = json.loads(bytes_in(row))["source"]["family"]
        except (ValueError, TypeError, KeyError):
            continue
        if claimed != family:
            raise ValueError("it has the settings of another family")


def definitions_in(tables: Tables) -> list[str]:
    """List the hashes of the runs' definitions, that of the family's first run first."""
    rows = sorted(tables["journal"], key=lambda row: row["seq"])
    entries = (ENTRY.validate_json(bytes_in(row)) for row in rows)
    return [_definition_in(entry) for entry in entries if isinstance(entry, Admitted | Forked)]


def _definition_in(entry: Admitted | Forked) -> str:
    return entry.origin.definition if isinstance(entry, Admitted) else entry.definition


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


async def drop_upload(database: Database, upload: str) -> None:
    await database.row("delete from blobs where family = $1", upload)
