"""Checking and migrating the schema.

A migration that only adds is named `*.additive.sql`, and is listed in `additions` once it is applied. A release
refuses a database only if `migrations` has a number that it does not know, so additions keep no release out.
"""

from importlib.resources import files

from towpath.contracts.errors import Refused
from towpath.store.pool import Connection

_MIGRATIONS = {int(file.name[:4]): file for file in (files(__package__) / "migrations").iterdir()}
KNOWN = max(_MIGRATIONS)


class OtherSchema(Refused):
    pass


async def _latest(connection: Connection, table: str) -> int:
    query = "select count(*) from pg_tables where schemaname = 'towpath' and tablename = $1"
    if not await connection.fetchval(query, table):
        return 0
    return int(await connection.fetchval(f"select coalesce(max(number), 0) from {table}"))


async def applied(connection: Connection) -> int:
    return max(await _latest(connection, "migrations"), await _latest(connection, "additions"))


async def check(connection: Connection) -> None:
    number = await applied(connection)
    if await _latest(connection, "migrations") > KNOWN:
        raise OtherSchema(f"the database has schema {number}, and this Towpath knows {KNOWN}; upgrade it")
    if number < KNOWN:
        raise OtherSchema(
            f"the database has schema {number}, and this Towpath needs {KNOWN}; run `towpath migrate`"
        )


async def migrate(connection: Connection) -> None:
    await connection.execute("select pg_advisory_xact_lock(hashtextextended('towpath migrations', 1))")
    if not await connection.fetchval("select count(*) from pg_namespace where nspname = 'towpath'"):
        await connection.execute("create schema towpath")
    before = await applied(connection)
    for number in sorted(number for number in _MIGRATIONS if number > before):
        file = _MIGRATIONS[number]
        table = "additions" if file.name.endswith(".additive.sql") else "migrations"
        await connection.execute(f"create table if not exists {table} (number integer primary key)")
        await connection.execute(file.read_text())
        await connection.execute(f"insert into {table} values ($1)", number)
    await check(connection)
