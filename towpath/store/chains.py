"""Snapshots of each chain's position, for readers. A live chain goes by its workflow history alone."""

from towpath.contracts.events import Event, chain_event
from towpath.contracts.run.chain_position import ChainMoment
from towpath.store.database import Database


class Chains:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def save(self, moment: ChainMoment) -> None:
        row = (moment.position.id, moment.id, moment.model_dump_json().encode())
        await self._database.row("insert into chains values ($1, $2, $3) on conflict do nothing", *row)

    async def latest(self, chain: str) -> ChainMoment | None:
        row = await self._database.row(
            "select body from chains where id = $1 order by seq desc limit 1", chain
        )
        return ChainMoment.model_validate_json(row["body"]) if row else None

    async def events(self, chain: str, after: int, most: int) -> list[Event]:
        query = "select * from chains where id = $1 and seq > $2 order by seq limit $3"
        rows = await self._database.rows(query, chain, after, most)
        return [
            chain_event(ChainMoment.model_validate_json(row["body"]), row["seq"], row["at"]) for row in rows
        ]
