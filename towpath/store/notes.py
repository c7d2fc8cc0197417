"""Log lines that are written while an effect is still under way."""

from towpath.contracts import limits
from towpath.contracts.text import clip
from towpath.store.database import Database


class Notes:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def of(self, run: str, attempt: str) -> list[tuple[int, str, str]]:
        query = "select turn, kind, body from notes where run = $1 and attempt = $2 order by seq"
        return [
            (turn, kind, body.decode()) for turn, kind, body in await self._database.rows(query, run, attempt)
        ]

    async def add(self, run: str, attempt: str, turn: int, kind: str, text: str) -> None:
        row = (run, attempt, turn, kind, clip(text, limits.TOOL_RESULT).encode())
        await self._database.transact(
            lambda connection: connection.execute("insert into notes values ($1, $2, $3, $4, $5)", *row),
            lock=run,
        )
