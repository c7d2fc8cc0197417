"""Decisions on deliveries, and which runs stand on which."""

from towpath.contracts.delivery import DecisionResult
from towpath.contracts.errors import Conflict
from towpath.contracts.events import DeliveryEvent, delivery_event
from towpath.contracts.state import Delivery
from towpath.store.database import Database


class Deliveries:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def save(self, run: str, request: str, fingerprint: str, result: DecisionResult) -> None:
        await self._database.row(
            "insert into decisions (run, request, fingerprint, body) values ($1, $2, $3, $4) on conflict do nothing",
            *(run, request, fingerprint, result.model_dump_json().encode()),
        )

    async def earlier(self, run: str, request: str, fingerprint: str) -> DecisionResult | None:
        row = await self._database.row(
            "select * from decisions where run = $1 and request = $2", run, request
        )
        if row and row["fingerprint"] != fingerprint:
            raise Conflict("that request id was already used for a different decision")
        return DecisionResult.model_validate_json(row["body"]) if row else None

    async def of(self, runs: list[str]) -> dict[str, list[Delivery]]:
        """Give each run's deliveries as they stand now. A run that delivered nothing is left out."""
        rows = await self._database.rows(
            "select distinct on (run) run, body from decisions where run = any($1) order by run, seq desc",
            runs,
        )
        return {row["run"]: DecisionResult.model_validate_json(row["body"]).deliveries for row in rows}

    async def events(self, runs: list[str], after: int, most: int) -> list[DeliveryEvent]:
        rows = await self._database.rows(
            "select * from decisions where run = any($1) and seq > $2"
            """ and position('"news":true'::bytea in body) > 0 order by seq limit $3""",
            *(runs, after, most),
        )
        events = (
            delivery_event(
                row["run"],
                row["request"],
                DecisionResult.model_validate_json(row["body"]),
                row["seq"],
                row["at"],
            )
            for row in rows
        )
        return [event for event in events if event]

    async def stack(self, run: str, beneath: str) -> None:
        await self._database.row("insert into stacks values ($1, $2) on conflict do nothing", run, beneath)

    async def signed(self, run: str, commit: str) -> bytes | None:
        row = await self._database.row(
            "select body from signatures where run = $1 and commit = $2", run, commit
        )
        return bytes(row["body"]) if row else None

    async def save_signed(self, run: str, commit: str, body: bytes) -> bytes:
        """Store a commit's signed form, and give the one that was stored first."""
        await self._database.row(
            "insert into signatures values ($1, $2, $3) on conflict do nothing", run, commit, body
        )
        return await self.signed(run, commit) or body

    async def above(self, run: str) -> list[str]:
        """List the runs that are stacked on this run, the nearest first."""
        rows = await self._database.rows(
            "with recursive up as (select run, 0 as depth from stacks where beneath = $1 union all"
            " select s.run, depth + 1 from up join stacks s on s.beneath = up.run where depth < 10000"
            ") select run from up order by depth",
            run,
        )
        return [row["run"] for row in rows]

    async def beneath(self, run: str) -> list[str]:
        """List the runs that this run is stacked on, the nearest first."""
        rows = await self._database.rows(
            "with recursive down as (select beneath, 0 as depth from stacks where run = $1 union all"
            " select s.beneath, depth + 1 from down join stacks s on s.run = down.beneath where depth < 10000"
            ") select beneath from down order by depth",
            run,
        )
        return [row["beneath"] for row in rows]
