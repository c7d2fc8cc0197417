"""Where each rerun first went otherwise than its recording."""

from towpath.contracts.state import Divergence
from towpath.store.database import Database


class Divergences:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def of(self, run: str) -> Divergence | None:
        row = await self._database.row("select body from divergences where run = $1", run)
        return Divergence.model_validate_json(row["body"]) if row else None

    async def add(self, run: str, divergence: Divergence) -> Divergence:
        """Give the first that was stored."""
        body = divergence.model_dump_json().encode()
        await self._database.row("insert into divergences values ($1, $2) on conflict do nothing", run, body)
        return await self.of(run) or divergence
