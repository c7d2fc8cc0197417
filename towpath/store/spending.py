"""Starts of model calls and commands, and what each call cost."""

from dataclasses import dataclass, field
from uuid import UUID, uuid4

from towpath.contracts.money import Budget, Charge, Tokens, Usage, shortfall
from towpath.store.database import Connection, Database

_TOTALS = """
select count(*) as calls, count(*) - count(u.cost) as unknown, sum(u.cost) as cost,
    coalesce(sum(u.input), 0) as input, coalesce(sum(u.output), 0) as output,
    coalesce(sum(u.cache_read), 0) as cache_read, coalesce(sum(u.cache_write), 0) as cache_write,
    coalesce(sum(coalesce(u.cost, s.reserved_cost)), 0) as charged_cost,
    coalesce(sum(coalesce(u.input + u.output + u.cache_read + u.cache_write, s.reserved_tokens)), 0) as charged_tokens,
    (select coalesce(sum(seconds), 0) from effects where run = any($1)) as seconds
from starts s left join usage u on u.start = s.id where s.run = any($1) and s.model is not null and s.id <> $2
"""
_NO_START = UUID(int=0)


@dataclass(frozen=True)
class Start:
    key: str
    run: str
    round: str
    """The try that it belongs to. A person's `resume` begins a new one."""
    model: str | None = None
    id: UUID = field(default_factory=uuid4)


@dataclass(frozen=True)
class Bill:
    start: UUID
    tokens: Tokens | None
    cost: float | None
    failure: str | None = None


class Spending:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def reserve(self, start: Start, budget: Budget, wanted: Charge) -> str | None:
        """Record that a model call starts, or say why the budget does not cover the most it could cost."""

        async def write(connection: Connection) -> str | None:
            totals = await connection.fetchrow(_TOTALS, [start.run], start.id)
            assert totals is not None
            spent = Charge(
                cost=totals["charged_cost"], tokens=totals["charged_tokens"], seconds=totals["seconds"]
            )
            if reason := shortfall(budget, spent, wanted):
                return reason
            await _insert_start(connection, start, wanted)
            return None

        return await self._database.transact(write, lock=start.run)

    async def begin(self, start: Start) -> None:
        await self._database.run(lambda connection: _insert_start(connection, start, Charge()))

    async def began(self, key: str) -> int:
        return len(await self._database.rows("select 1 from starts where key = $1", key))

    async def failures(self, key: str, round_: str) -> int:
        """Calls that the provider failed. One that our own crash cut short is not among them."""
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
        (totals,) = await self._database.rows(_TOTALS, runs, _NO_START)
        return float(totals["charged_cost"])

    async def usage(self, *runs: str) -> Usage:
        totals = await self._database.row(_TOTALS, runs, _NO_START)
        assert totals is not None
        read = int(totals["input"] + totals["cache_read"] + totals["cache_write"])
        return Usage(
            model_calls=totals["calls"],
            input_tokens=totals["input"],
            output_tokens=totals["output"],
            cache_read_tokens=totals["cache_read"],
            cache_write_tokens=totals["cache_write"],
            cached_share=round(int(totals["cache_read"]) / read, 4) if read else None,
            cost_usd=None if totals["cost"] is None else round(totals["cost"], 6),
            lower_bound=totals["unknown"] > 0,
            active_seconds=round(totals["seconds"], 2),
        )


async def _insert_start(connection: Connection, start: Start, reserved: Charge) -> None:
    await connection.execute(
        "insert into starts (id, key, run, round, model, reserved_cost, reserved_tokens)"
        " values ($1, $2, $3, $4, $5, $6, $7) on conflict do nothing",
        *(start.id, start.key, start.run, start.round, start.model, reserved.cost, reserved.tokens),
    )


async def insert_bill(connection: Connection, bill: Bill) -> None:
    tokens = bill.tokens
    counts = (tokens.input, tokens.output, tokens.cache_read, tokens.cache_write) if tokens else (None,) * 4
    await connection.execute(
        "insert into usage values ($1, $2, $3, $4, $5, $6, $7) on conflict do nothing",
        *(bill.start, *counts, bill.cost, bill.failure),
    )
