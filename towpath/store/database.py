"""Running queries, with patience for outages."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Self, TypeVar

import asyncpg

from towpath.contracts.errors import Unavailable
from towpath.contracts.text import preview
from towpath.store import schema
from towpath.store.pool import Connection, Pool

T = TypeVar("T")
# Commands load this module, and importing structlog would add a tenth to their time.
log = logging.getLogger(__name__)

_OUTAGES = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.TransactionRollbackError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.ReadOnlySQLTransactionError,
)
_LONG = 3


class Database:
    def __init__(self, pool: Pool, patient: bool) -> None:
        self._pool = pool
        self._patient = patient
        self._began: list[float] = []

    @property
    def down(self) -> bool:
        """Whether a query has been waiting for Postgres for several seconds."""
        return bool(self._began) and time.monotonic() - self._began[0] > _LONG

    @classmethod
    async def open(cls, url: str, *, worker: bool = False, migrate: bool = False) -> Self:
        """Connect, and refuse a schema that this release cannot use. A worker then waits out outages."""
        try:
            with contextlib.ExitStack() as on_failure:
                pool = await Pool.open(url)
                on_failure.callback(pool.connections.terminate)
                async with pool.acquire() as connection, connection.transaction():
                    await (schema.migrate if migrate else schema.check)(connection)
                on_failure.pop_all()
        except ValueError:
            raise Unavailable("TOWPATH_DATABASE_URL is not a postgresql:// URL") from None
        except (*_OUTAGES, asyncpg.PostgresError) as error:
            raise _unavailable(error) from None
        return cls(pool, worker)

    async def close(self) -> None:
        self._pool.connections.terminate()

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
                if isinstance(error, asyncpg.DataError) or self._pool.connections.is_closing():
                    raise
                if not self._patient and tries > 20:
                    raise _unavailable(error) from None
                if tries % 100 == 1:
                    log.warning("waiting for Postgres: %s", preview(str(error)))
                if isinstance(error, asyncpg.ReadOnlySQLTransactionError):
                    # After a failover, only a new connection reaches the new primary.
                    await self._pool.connections.expire_connections()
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


def _unavailable(error: Exception) -> Unavailable:
    reason = preview(str(error) or type(error).__name__)
    return Unavailable(f"cannot reach Postgres ({reason}); check TOWPATH_DATABASE_URL, or run `towpath up`")
