"""Tenants' caps, and what they have spent."""

import json

from towpath.contracts.errors import Conflict
from towpath.contracts.queues import Capacity
from towpath.contracts.requests import Marks
from towpath.contracts.tenants import Tenant, TenantChange
from towpath.contracts.text import preview
from towpath.store.database import Database
from towpath.store.pool import Connection

_LOCK = "select pg_advisory_xact_lock(hashtextextended($1, 2))"

_UNDER_WAY = """
select from starts s join marks m on m.run = s.run
where m.tenant = $1 and s.model is not null and s.at > now() - interval '15 minutes'
    and not exists (select from usage where start = s.id)
    and not exists (select from starts later where later.key = s.key and later.at > s.at)
    and s.run <> $2 and not exists (
        select from journal j where j.run = s.run and j.at > s.at
            and substring(j.body for 15) in ('{"kind":"paused', '{"kind":"ended"')
    )
limit 1
"""
"""A call that was cut off never gets its bill, so one is over once its agent has returned or its run has ended."""


class TenantStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, name: str) -> Tenant:
        return await self._database.run(lambda connection: _get(connection, name))

    async def caps_spend(self, name: str | None) -> bool:
        return name is not None and (await self.get(name)).max_cost is not None

    async def capped(self) -> list[Tenant]:
        names = await self._database.rows("select distinct tenant from tenant_caps")
        tenants = [await self.get(name) for (name,) in names]
        return [tenant for tenant in tenants if tenant.max_cost is not None]

    async def change(self, change: TenantChange) -> Tenant:
        async def write(connection: Connection) -> Tenant:
            await connection.execute(_LOCK, change.name)
            key = (change.name, change.request_id)
            before = await connection.fetchval(
                "select fingerprint from tenant_caps where tenant = $1 and request_id = $2", *key
            )
            if before is None:
                new = change.applied_to(await _get(connection, change.name))
                await connection.execute(
                    "insert into tenant_caps values ($1, $2, $3, $4::float8, $5, $6)",
                    *(*key, change.fingerprint(), new.max_cost, new.per, new.max_runs),
                )
            elif before != change.fingerprint():
                raise Conflict(
                    f'request id "{preview(change.request_id)}" was already used for a different request'
                )
            return await _get(connection, change.name)

        return await self._database.transact(write)

    async def marks(self, run: str) -> Marks:
        row = await self._database.row("select tenant, labels::text from marks where run = $1", run)
        return Marks(tenant=row["tenant"], labels=json.loads(row["labels"])) if row else Marks()

    async def has_other_calls_under_way(self, tenant: str, run: str) -> bool:
        """Tell whether other runs hold reservations that they will probably not use up."""
        return bool(await self._database.rows(_UNDER_WAY, tenant, run))

    async def capacity(self, tenant: str) -> Capacity:
        row = await self._database.row(
            "select max_runs, seq from tenant_caps where tenant = $1 order by seq desc limit 1", tenant
        )
        return Capacity(places=row["max_runs"], version=row["seq"]) if row else Capacity(places=None)

    async def queued_by_0_2_0(self, tenant: str) -> list[str]:
        """List the runs that held or awaited a place at the upgrade, in order. Nothing adds to this table now."""
        rows = await self._database.rows("select run from places where tenant = $1 order by seq", tenant)
        return [row["run"] for row in rows]

    async def forget_queued(self, runs: list[str]) -> None:
        await self._database.row("delete from places where run = any($1)", runs)


async def _get(connection: Connection, name: str) -> Tenant:
    row = await connection.fetchrow("select * from tenant_standing($1)", name)
    if row:
        tenant = Tenant(name=name, **row, spent=row["charged"])
    else:
        month = await connection.fetchval(
            "select coalesce(sum(charged), 0) from tenant_days"
            " where tenant = $1 and day >= date_trunc('month', now() at time zone 'utc')::date",
            name,
        )
        tenant = Tenant(name=name, spent=month)
    return tenant.but(spent=round(tenant.spent, 6))
