"""Starts of model calls and commands, and what each call cost."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from uuid import UUID, uuid4

import asyncpg

from towpath.contracts.money import Budget, Charge, Tokens, Usage
from towpath.contracts.tenants import UsageQuery, UsageReport, UsageRow
from towpath.store.database import Database

_TOTALS = """
select coalesce(sum(calls), 0) as calls, coalesce(sum(priced), 0) as priced, coalesce(sum(cost), 0) as cost,
    coalesce(sum(input), 0) as input, coalesce(sum(output), 0) as output, coalesce(sum(cache_read), 0) as cache_read,
    coalesce(sum(cache_write), 0) as cache_write, coalesce(sum(charged_cost), 0) as charged_cost,
    coalesce(sum(seconds), 0) as seconds, sum(saved) as saved, sum(misses) as misses, max(miss) as miss
from totals where run = any($1)
"""
_STARTER = "with starter as (insert into starters values ($2, $3, $4) on conflict do nothing)"

_BY_KEY = """
select case $1 when 'tenant' then tenant when 'model' then model when 'pipeline' then pipeline
        else labels ->> substring($1 from 7) end as key,
    count(*) as calls, count(cost) as priced, sum(cost) as cost, sum(input) as input, sum(output) as output,
    sum(cache_read) as cache_read, sum(cache_write) as cache_write, 0 as seconds,
    sum(saved) as saved, count(miss) as misses, max(miss) as miss
from (select * from calls union all select * from past_calls) as every_call
where at >= coalesce($2, '-infinity'::timestamptz) and at < coalesce($3, 'infinity'::timestamptz)
    and ($4::text is null or tenant = $4)
group by 1 order by cost desc nulls last, 1
"""

_OF_EFFECT = """
select count(*) as calls, count(cost) as priced, sum(cost) as cost, sum(input) as input, sum(output) as output,
    sum(cache_read) as cache_read, sum(cache_write) as cache_write, 0 as seconds
from starts s left join usage u on u.start = s.id where key = $1 and model is not null
"""
_BY_ATTEMPT = """
select attempt, coalesce(calls, 0) as calls, priced, cost, input, output, cache_read, cache_write, seconds from (
    select attempt, count(*) as calls, count(u.cost) as priced, sum(u.cost) as cost, sum(input) as input,
        sum(output) as output, sum(cache_read) as cache_read, sum(cache_write) as cache_write
    from starts s left join usage u on u.start = s.id where run = $1 and model is not null group by 1
) calls full join (select attempt, sum(seconds) as seconds from effects where run = $1 group by 1) times using (attempt)
"""


@dataclass(frozen=True)
class Start:
    key: str
    run: str
    round: str
    """The id of the workflow that made the call. A `resume` starts a new one, so failures count from zero."""
    queue: str
    """The task queue that only the starting worker process serves."""
    model: str | None = None
    attempt: str = ""
    id: UUID = field(default_factory=uuid4)


@dataclass(frozen=True)
class Bill:
    start: UUID
    tokens: Tokens | None
    cost: float | None
    failure: str | None = None
    saved: float = 0
    """What it would have cost with no cache, less what it did cost. That may be less than 0."""
    miss: str | None = None
    """Why the cache lacked a conversation that had been sent before."""

    def row(self) -> tuple[object, ...]:
        used = self.tokens
        counts = (used.input, used.output, used.cache_read, used.cache_write) if used else (None,) * 4
        return (self.start, *counts, self.cost, self.failure)


@dataclass(frozen=True)
class KeyRests:
    """The provider has asked for a pause on the key that would pay."""

    seconds: float


@dataclass(frozen=True)
class TenantShort:
    """The tenant's cap does not cover the call."""

    room: float


class Spending:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def reserve(
        self, start: Start, budget: Budget, wanted: Charge, is_priced: bool, paying_key: str
    ) -> Charge | KeyRests | TenantShort | None:
        """Record that a model call starts, or say why it may not. A `Charge` is what the run has spent."""
        cost = budget.cost_cap
        tokens = budget.max_tokens
        room = (cost and cost - wanted.cost, tokens and tokens - wanted.tokens, budget.max_time or None)
        row = await self._database.row(
            f"{_STARTER} select * from reserve_call($1, $5, $6, $7, $8, $9)",
            *(_row(start, wanted), start.id, start.run, start.queue, is_priced, paying_key, *room),
        )
        if not row:
            return None
        if row["rest"] is not None:
            return KeyRests(row["rest"])
        if row["tenant_room"] is not None:
            return TenantShort(float(row["tenant_room"]))
        return Charge(cost=row["cost"] or 0, tokens=row["tokens"] or 0, seconds=row["seconds"] or 0)

    async def begin(self, start: Start) -> None:
        await self._database.row(
            f"{_STARTER} select from reserve($1, null, null, null)",
            *(_row(start, Charge()), start.id, start.run, start.queue),
        )

    async def slow_down(self, paying_key: str, seconds: float) -> None:
        await self._database.row(
            "insert into slowdowns as s values ($1, now() + make_interval(secs => $2))"
            " on conflict (key) do update set until = greatest(s.until, excluded.until)",
            *(paying_key, seconds),
        )

    async def rest_of(self, paying_key: str) -> float:
        """Give the seconds for which the key must still rest."""
        query = "select extract(epoch from until - now()) from slowdowns where key = $1 and until > now()"
        row = await self._database.row(query, paying_key)
        return float(row[0]) if row else 0

    async def starts_of(self, key: str) -> list[datetime]:
        return [row["at"] for row in await self._database.rows("select at from starts where key = $1", key)]

    async def began(self, key: str) -> int:
        return len(await self._database.rows("select 1 from starts where key = $1", key))

    async def unfinished_on(self, key: str) -> str | None:
        """Give the queue of the worker process that last started this effect, unless that try is known to be over."""
        row = await self._database.row(
            "select queue from (select id from starts where key = $1 order by at desc limit 1) latest"
            " join starters on start = id"
            " where not exists (select from usage where start = id)"
            " and not exists (select from effects where key = $1)",
            key,
        )
        return row["queue"] if row else None

    async def failures(self, key: str, round_: str) -> int:
        """Count the tries of a call that the provider failed. A try that a worker's crash cut short is not counted."""
        rows = await self._database.rows(
            "select 1 from starts s join usage u on u.start = s.id"
            " where s.key = $1 and s.round = $2 and u.failure is not null",
            *(key, round_),
        )
        return len(rows)

    async def models(self, run: str) -> list[str]:
        rows = await self._database.rows(
            "select distinct model from starts where run = $1 and model is not null order by 1", run
        )
        return [row["model"] for row in rows]

    async def charged(self, runs: list[str]) -> float:
        (totals,) = await self._database.rows(_TOTALS, runs)
        return float(totals["charged_cost"])

    async def usage(self, *runs: str) -> Usage:
        (totals,) = await self._database.rows(_TOTALS, runs)
        return _usage(totals)

    async def of_effect(self, key: str) -> Usage:
        (totals,) = await self._database.rows(_OF_EFFECT, key)
        return _usage(totals)

    async def report(self, query: UsageQuery) -> UsageReport:
        rows = await self._database.rows(_BY_KEY, query.by, query.since, query.until, query.tenant)
        return UsageReport(rows=[UsageRow(key=row["key"], usage=_usage(row)) for row in rows])

    async def by_attempt(self, run: str) -> dict[str, Usage]:
        return {row["attempt"]: _usage(row) for row in await self._database.rows(_BY_ATTEMPT, run)}


def _row(start: Start, reserved: Charge) -> tuple[object, ...]:
    known = (start.id, start.key, start.run, start.round, start.model)
    return (*known, reserved.cost, reserved.tokens, datetime.now(UTC), start.attempt)


def _usage(totals: asyncpg.Record) -> Usage:
    counts = {name: int(totals[name] or 0) for name in ("input", "output", "cache_read", "cache_write")}
    read = sum(counts.values()) - counts["output"]
    return Usage(
        model_calls=int(totals["calls"]),
        **{f"{name}_tokens": count for name, count in counts.items()},
        cached_share=round(counts["cache_read"] / read, 4) if read else None,
        cost_usd=round(float(totals["cost"]), 6) if totals["priced"] else None,
        lower_bound=totals["calls"] > (totals["priced"] or 0),
        cache_saved_usd=round(float(totals.get("saved") or 0), 6),
        cache_misses=int(totals.get("misses") or 0),
        cache_miss=totals.get("miss"),
        active_seconds=round(totals["seconds"] or 0, 2),
    )
