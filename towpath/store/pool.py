"""Connecting to Postgres: directly, or through a pooler such as PgBouncer."""

import contextlib
import os
import ssl
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeAlias
from urllib.parse import parse_qsl, quote, unquote

import asyncpg

from towpath.contracts.errors import InvalidInput
from towpath.contracts.text import preview

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
else:
    Connection = asyncpg.Connection


_SETTINGS = (
    "search_path = towpath",
    # A frozen worker must not keep a lock that the worker taking over needs.
    "idle_in_transaction_session_timeout = 4000",
)
_FOR_OTHER_CLIENTS = {
    "connect_timeout", "keepalives", "keepalives_count", "keepalives_idle",
    "keepalives_interval", "pgbouncer", "sslcompression", "sslsni", "tcp_user_timeout",
}  # fmt: skip
"""Parameters in the URLs that hosts hand out. asyncpg would send them to the server, which refuses them."""
_SAFEGUARDS = {
    "channel_binding": ("PGCHANNELBINDING", ("prefer", "disable")),
    "gssencmode": ("PGGSSENCMODE", ("prefer", "disable")),
    "sslcertmode": ("PGSSLCERTMODE", ("allow",)),
    "require_auth": ("PGREQUIREAUTH", ()),
    "requirepeer": ("PGREQUIREPEER", ()),
    "requiressl": ("PGREQUIRESSL", ("0",)),
    "sslcrldir": ("PGSSLCRLDIR", ()),
    "ssl": ("", ("false",)),
    "sslaccept": ("", ("accept_invalid_certs",)),
}
"""The safeguards that asyncpg lacks: each one's variable, and the values with which it demands nothing."""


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
    given = dict(parse_qsl(query))
    for name, (variable, lenient) in _SAFEGUARDS.items():
        value = given.get(name) or os.environ.get(variable)
        if value and value not in lenient:
            setting = name if name in given else variable
            raise InvalidInput(
                f"Towpath's Postgres driver cannot enforce {setting}={preview(value, 40)}, so it did not connect. "
                "Remove that, and have the server prove who it is with sslmode=verify-full&sslrootcert=system"
            )
    dropped = {*_FOR_OTHER_CLIENTS, *_SAFEGUARDS}
    kept = [one for one in parameters if unquote(one.partition("=")[0]) not in dropped]
    if given.get("sslrootcert") == "system":
        # As in libpq, the system's authorities are of use only if the server's name is checked too.
        kept = [one for one in kept if not one.startswith(("sslrootcert=", "sslmode="))]
        kept += [
            "sslmode=verify-full",
            f"sslrootcert={quote(ssl.get_default_verify_paths().cafile or 'none')}",
        ]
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
