"""The order in which activities asked for something that only one may have at a time."""

from dataclasses import astuple, dataclass

from towpath.store.database import Database
from towpath.store.pool import Connection


@dataclass(frozen=True)
class Asker:
    """One activity of one workflow execution. Its retries are the same asker."""

    run: str
    workflow: str
    execution: str
    activity: str


class Queueing:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def ask(self, asker: Asker, subjects: list[str]) -> list[Asker]:
        """Record the asker, and give those that asked for any of the subjects earlier, the latest first."""

        async def record(connection: Connection) -> list[Asker]:
            await connection.execute(
                "insert into turns select unnest($1::text[]), $2, $3, $4, $5 on conflict do nothing",
                subjects,
                *astuple(asker),
            )
            rows = await connection.fetch(
                "select other.run, other.workflow, other.execution, other.activity"
                " from turns own join turns other on other.subject = own.subject and other.seq < own.seq"
                " where own.subject = any($1) and own.execution = $2 and own.activity = $3 order by other.seq desc",
                *(subjects, asker.execution, asker.activity),
            )
            return [Asker(*row) for row in rows]

        # One lock for all subjects gives two askers the same order on each, so they never wait for each other.
        return await self._database.transact(record, lock="/turns")

    async def forget(self, asker: Asker) -> None:
        await self._database.row(
            "delete from turns where execution = $1 and activity = $2", asker.execution, asker.activity
        )
