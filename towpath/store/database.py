"""The connection pool, its patience with outages, and migrations."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import TYPE_CHECKING, Self, TypeAlias, TypeVar

import asyncpg
import structlog

from towpath.contracts.errors import Refused, Unavailable
from towpath.contracts.text import preview

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
else:
    Connection = asyncpg.Connection

T = TypeVar("T")
log = structlog.get_logger()

_OUTAGES = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.TransactionRollbackError,
    asyncpg.IdleInTransactionSessionTimeoutError,
)
_LONG = 3
_SESSION = {
    "search_path": "towpath",
    "application_name": "towpath",
    # A frozen worker must not keep a lock that the worker taking over needs.
    "idle_in_transaction_session_timeout": "4000",
}
_MIGRATIONS = {int(file.name[:4]): file for file in (files(__package__) / "migrations").iterdir()}


class OtherSchema(Refused):
    pass


class Database:
    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]", patient: bool) -> None:
        self._pool = pool
        self._patient = patient
        self._began: list[float] = []

    @property
    def down(self) -> bool:
        """Whether a query has been waiting for Postgres for several seconds."""
        return bool(self._began) and time.monotonic() - self._began[0] > _LONG

    @classmethod
    async def open(cls, url: str, *, worker: bool = False) -> Self:
        """Connect.

        A worker migrates the schema and waits out outages; a client refuses a schema that is not its own.
        """
        pool = await asyncpg.create_pool(
            url, min_size=0, max_size=8, timeout=10, server_settings=_SESSION, reset=_keep_session
        )
        try:
            async with pool.acquire() as connection, connection.transaction():
                await (_migrate if worker else _check)(connection)
        except BaseException as error:
            pool.terminate()
            if isinstance(error, ValueError):
                raise Unavailable("TOWPATH_DATABASE_URL is not a postgresql:// URL") from None
            if isinstance(error, (*_OUTAGES, asyncpg.PostgresError)):
                raise _unavailable(error) from None
            raise
        return cls(pool, worker)

    async def close(self) -> None:
        self._pool.terminate()

    async def run(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        """`work` may run again after a lost connection, so it must be safe to repeat."""
        began = time.monotonic()
        self._began.append(began)
        try:
            return await self._persist(work)
        finally:
            self._began.remove(began)

    async def _persist(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        tries = 0
        while True:
            try:
                async with self._pool.acquire() as connection:
                    return await work(connection)
            except _OUTAGES as error:
                tries += 1
                if isinstance(error, asyncpg.DataError) or self._pool.is_closing():
                    raise
                if not self._patient and tries > 20:
                    raise _unavailable(error) from None
                if tries % 100 == 1:
                    log.warning("waiting for Postgres", reason=preview(str(error)))
                await asyncio.sleep(0.25)

    async def transact(self, work: Callable[[Connection], Awaitable[T]], lock: str | None = None) -> T:
        """Run `work` in a transaction. Under a run's `lock`, its rows commit in the order of their sequence numbers."""

        async def atomically(connection: Connection) -> T:
            async with connection.transaction():
                if lock:
                    await connection.execute("select pg_advisory_xact_lock(hashtextextended($1, 0))", lock)
                return await work(connection)

        return await self.run(atomically)

    async def rows(self, query: str, *arguments: object) -> list[asyncpg.Record]:
        return await self.run(lambda connection: connection.fetch(query, *arguments))

    async def row(self, query: str, *arguments: object) -> asyncpg.Record | None:
        return await self.run(lambda connection: connection.fetchrow(query, *arguments))


async def _keep_session(_: object) -> None:
    """No session state is ever set, so a released connection needs no round trip to reset it."""


def _unavailable(error: Exception) -> Unavailable:
    reason = preview(str(error) or type(error).__name__)
    return Unavailable(f"cannot reach Postgres ({reason}); check TOWPATH_DATABASE_URL, or run `towpath up`")


async def _applied(connection: Connection) -> int:
    if not await connection.fetchval(
        "select count(*) from pg_tables where schemaname = 'towpath' and tablename = 'migrations'"
    ):
        return 0
    return int(await connection.fetchval("select coalesce(max(number), 0) from migrations"))


async def _check(connection: Connection) -> None:
    applied = await _applied(connection)
    if applied != max(_MIGRATIONS):
        advice = "upgrade it" if applied > max(_MIGRATIONS) else "a worker of its release migrates it"
        raise OtherSchema(
            f"the database has schema {applied}, and this Towpath knows {max(_MIGRATIONS)}; {advice}"
        )


async def _migrate(connection: Connection) -> None:
    await connection.execute("select pg_advisory_xact_lock(hashtextextended('towpath migrations', 1))")
    if not await connection.fetchval("select count(*) from pg_namespace where nspname = 'towpath'"):
        await connection.execute("create schema towpath")
    applied = await _applied(connection)
    if not applied:
        await connection.execute("create table migrations (number integer primary key)")
    for number in sorted(number for number in _MIGRATIONS if number > applied):
        await connection.execute(_MIGRATIONS[number].read_text())
        await connection.execute("insert into migrations values ($1)", number)
    await _check(connection)
