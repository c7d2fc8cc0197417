"""The Temporal namespace that a database belongs to. To any other, its live runs would look closed."""

from towpath.contracts.errors import Refused
from towpath.contracts.text import preview
from towpath.store.database import Database


class Owner:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def claim(self, namespace: str, namespace_id: str, take_over: bool = False) -> None:
        """Bind the database to a namespace if it has none, and otherwise refuse any but its own."""
        query = "select namespace, namespace_id from owner"
        row = await self._database.row(query)
        if row is None or (take_over and tuple(row) != (namespace, namespace_id)):
            await self._database.row(
                "insert into owner values (true, $1, $2)"
                " on conflict (only_row) do update set namespace = $1, namespace_id = $2 where $3",
                *(namespace, namespace_id, take_over),
            )
            row = await self._database.row(query)
        assert row
        if tuple(row) != (namespace, namespace_id):
            raise _belongs_elsewhere(row["namespace"], namespace)

    async def check(self, namespace: str) -> None:
        """Refuse a client of another namespace. A client only reads, so the name is enough."""
        row = await self._database.row("select namespace from owner")
        if row and row["namespace"] != namespace:
            raise _belongs_elsewhere(row["namespace"], namespace)


def _belongs_elsewhere(owner: str, namespace: str) -> Refused:
    where = " of another cluster" if owner == namespace else f', not to "{preview(namespace)}"'
    return Refused(
        f'the database belongs to the Temporal namespace "{preview(owner)}"{where}; give this namespace a database '
        "of its own. If the other is gone for good, start one worker with TOWPATH_TAKE_OVER_DATABASE=true",
        "other_namespace",
    )
