"""Connecting to Postgres: directly, or through a pooler such as PgBouncer."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeAlias
from urllib.parse import unquote

import asyncpg
import structlog

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
else:
    Connection = asyncpg.Connection

log = structlog.get_logger()

_SETTINGS = (
    "search_path = towpath",
    # A frozen worker must not keep a lock that the worker taking over needs.
    "idle_in_transaction_session_timeout = 4000",
)
_FOR_OTHER_CLIENTS = {
    "channel_binding", "connect_timeout", "gssencmode", "keepalives", "keepalives_count", "keepalives_idle",
    "keepalives_interval", "pgbouncer", "sslcompression", "sslsni", "tcp_user_timeout",
}  # fmt: skip
"""Parameters in the URLs that hosts hand out. asyncpg would send them to the server, which refuses them."""


@dataclass(frozen=True)
class Pool:
    connections: "asyncpg.Pool[asyncpg.Record]"
    pooled: bool
    """Whether a pooler is in between. Each transaction may then get another session, so none can keep anything."""

    @classmethod
    async def open(cls, url: str) -> Self:
        url = _for_asyncpg(url)
        pooled = await _is_pooled(url)
        connections = await asyncpg.create_pool(
            url,
            min_size=0,
            max_size=8,
            timeout=10,
            server_settings={"application_name": "towpath"},
            statement_cache_size=0 if pooled else 100,
            init=_do_nothing if pooled else _set_up_session,
            # Releasing a connection would otherwise cost a round trip, which resets the session.
            reset=_do_nothing,
        )
        return cls(connections, pooled)

    @contextlib.asynccontextmanager
    async def acquire(self) -> AsyncIterator[Connection]:
        async with self.connections.acquire() as connection:
            if not self.pooled:
                yield connection
                return
            async with connection.transaction():
                await connection.execute("; ".join(f"set local {setting}" for setting in _SETTINGS))
                yield connection


def _for_asyncpg(url: str) -> str:
    address, _, query = url.partition("?")
    parameters = [parameter for parameter in query.split("&") if parameter]
    if "channel_binding=require" in parameters:
        log.warning("channel_binding is not supported, and is ignored; sslmode=verify-full checks the server")
    kept = [one for one in parameters if unquote(one.partition("=")[0]) not in _FOR_OTHER_CLIENTS]
    return f"{address}?{'&'.join(kept)}".removesuffix("?")


async def _is_pooled(url: str) -> bool:
    """A pooler greets its client with a process id of its own making."""
    connection = await asyncpg.connect(url, timeout=10, statement_cache_size=0)
    try:
        backend = await connection.fetchval("select pg_backend_pid()", timeout=10)
        return bool(backend != connection.get_server_pid())
    finally:
        connection.terminate()


async def _set_up_session(connection: "asyncpg.Connection[asyncpg.Record]") -> None:
    await connection.execute("; ".join(f"set {setting}" for setting in _SETTINGS))


async def _do_nothing(_: object) -> None:
    return None
