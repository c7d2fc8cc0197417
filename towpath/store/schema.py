"""Checking and migrating the schema."""

from importlib.resources import files

from towpath.contracts.errors import Refused
from towpath.store.pool import Connection

_MIGRATIONS = {int(file.name[:4]): file for file in (files(__package__) / "migrations").iterdir()}


class OtherSchema(Refused):
    pass


async def _applied(connection: Connection) -> int:
    if not await connection.fetchval(
        "select count(*) from pg_tables where schemaname = 'towpath' and tablename = 'migrations'"
    ):
        return 0
    return int(await connection.fetchval("select coalesce(max(number), 0) from migrations"))


async def check(connection: Connection) -> None:
    applied = await _applied(connection)
    if applied != max(_MIGRATIONS):
        advice = "upgrade it" if applied > max(_MIGRATIONS) else "a worker of its release migrates it"
        raise OtherSchema(
            f"the database has schema {applied}, and this Towpath knows {max(_MIGRATIONS)}; {advice}"
        )


async def migrate(connection: Connection) -> None:
    await connection.execute("select pg_advisory_xact_lock(hashtextextended('towpath migrations', 1))")
    if not await connection.fetchval("select count(*) from pg_namespace where nspname = 'towpath'"):
        await connection.execute("create schema towpath")
    applied = await _applied(connection)
    if not applied:
        await connection.execute("create table migrations (number integer primary key)")
    for number in sorted(number for number in _MIGRATIONS if number > applied):
        await connection.execute(_MIGRATIONS[number].read_text())
        await connection.execute("insert into migrations values ($1)", number)
    await check(connection)
