"""Runs and their hash-linked journals."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta

import asyncpg
from cachetools import LRUCache

from towpath.contracts.errors import NotFound
from towpath.contracts.events import first_endings
from towpath.contracts.money import Budget
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.journal import ENTRY, Entry, LinkedEntry, Resumed, linked
from towpath.store.database import Database
from towpath.store.pool import Connection

IMPORTED = "imported"
"""The execution of a run that came from a file. Nothing that such a run says of its delivery is trusted."""
_CLOCK_SKEW = timedelta(seconds=2)


@dataclass(frozen=True)
class RunRow:
    id: str
    family: str
    parent: str | None
    execution: str
    arguments: dict[str, str]
    head: str = ""
    """The journal entry at which it was admitted."""


class Journals:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._journals: LRUCache[str, FoldedJournal] = LRUCache(512)

    async def create(self, run: RunRow, previous: str | None, entries: list[Entry]) -> RunRow:
        """Admit a run. If its id is taken, what comes back is the run that has it."""
        rows = linked(run.id, previous, entries)

        async def write(connection: Connection) -> None:
            # `gc` takes the same lock, so a fork is either seen by it or sees that its source is gone.
            await connection.execute("select pg_advisory_xact_lock(hashtextextended($1, 0))", run.family)
            if previous and not await connection.fetchval(
                "select true from journal where hash = $1", previous
            ):
                raise NotFound(f"run {run.parent} has been removed")
            if await connection.fetchval(
                "insert into runs (id, family, parent, execution, arguments, head)"
                " values ($1, $2, $3, $4, $5, $6) on conflict do nothing returning true",
                *(
                    run.id,
                    run.family,
                    run.parent,
                    run.execution,
                    json.dumps(run.arguments).encode(),
                    rows[-1].hash,
                ),
            ):
                await _insert(connection, rows)

        await self._database.transact(write, lock=run.id)
        return await self.run(run.id) or run

    async def run(self, run_id: str) -> RunRow | None:
        row = await self._database.row("select * from runs where id = $1", run_id)
        if row is None:
            return None
        return RunRow(
            run_id, row["family"], row["parent"], row["execution"], json.loads(row["arguments"]), row["head"]
        )

    async def on_repository(self, repo: str, tenant: str | None, most: int) -> list[asyncpg.Record]:
        """Give the `id`, `pipeline` and `execution` of one tenant's latest runs on a repository, the newest first."""
        return await self._database.rows(
            "select r.id, m.pipeline, r.execution from runs r join marks m on m.run = r.id"
            " join runs first on first.id = r.family"
            " join journal j on j.run = first.id and j.previous is null"
            " where m.tenant is not distinct from $2 and position($1 in j.body) > 0 order by r.at desc limit $3",
            *(f'"repo":{json.dumps(repo, ensure_ascii=False)}'.encode(), tenant, most),
        )

    async def from_people(self, runs: list[str], after: int) -> list[asyncpg.Record]:
        """Give the `run`, `hash` and `seq` of the entries that may hold a person's words, the oldest first."""
        return await self._database.rows(
            "select run, hash, seq from journal where run = any($1) and seq > $2"
            " and substring(body for 16) = any($3) order by seq",
            *(
                runs,
                after,
                [f'{{"kind":"{kind}"'.encode()[:16] for kind in ("decided", "steered", "replaced")],
            ),
        )

    async def forks(self, run_id: str) -> list[str]:
        return [
            row["id"]
            for row in await self._database.rows("select id from runs where parent = $1 order by at", run_id)
        ]

    async def named_after(self, run_id: str) -> list[str]:
        """List a run, and its forks, follow-ups and resolvers, oldest first."""
        query = "select id from runs where id = $1 or starts_with(id, $1 || '-') order by at"
        return [row["id"] for row in await self._database.rows(query, run_id)]

    async def append(self, run_id: str, previous: str, entries: list[Entry]) -> str:
        rows = linked(run_id, previous, entries)
        await self._database.row(
            "with held as materialized (select pg_advisory_xact_lock(hashtextextended($3, 0)))"
            " insert into journal (hash, previous, run, body) select hash, previous, $3, body"
            " from held, unnest($1::text[], $2::text[], $4::bytea[]) as new (hash, previous, body)"
            " on conflict do nothing",
            *([row[0] for row in rows], [row[1] for row in rows], run_id, [row[3] for row in rows]),
        )
        before = self._journals.pop(previous, None)
        if before:
            self._journals[rows[-1].hash] = before.plus(entries)
        return rows[-1].hash

    async def load(self, head: str) -> FoldedJournal:
        known = self._journals.get(head)
        if known:
            return known
        journal = FoldedJournal.of([entry for _, entry in await self.entries(head)])
        self._journals[head] = journal
        return journal

    async def of(self, run_id: str, head: str | None = None) -> FoldedJournal:
        """Load a run's journal at the head that its history names, or else at its newest entry."""
        return await self.load(await self.stored_head(run_id, head))

    async def stored_head(self, run_id: str, head: str | None) -> str:
        """A run's memo may name an entry a moment before the activity that carries it has stored it."""
        if head and (
            head in self._journals or await self._database.rows("select from journal where hash = $1", head)
        ):
            return head
        return await self.last_head(run_id)

    async def entries(self, head: str) -> list[tuple[str, Entry]]:
        rows = await self._database.rows(
            "with recursive back as ("
            " select hash, previous, body, 0 as depth from journal where hash = $1 union all"
            " select j.hash, j.previous, j.body, depth + 1 from back join journal j on j.hash = back.previous"
            ") select hash, body from back order by depth desc",
            head,
        )
        if not rows:
            raise NotFound("the database does not have this run's journal; do all workers use the same one?")
        return [(row["hash"], ENTRY.validate_json(row["body"])) for row in rows]

    async def event_ids(self, run_id: str) -> dict[str, str]:
        """Map each ending that a reset made again to the entry under whose hash it was first told."""
        was_reset = "select from journal where run = $1 group by previous having count(*) > 1 limit 1"
        if not await self._database.rows(was_reset, run_id):
            return {}
        rows = await self._database.rows(
            "select hash, previous, body from journal where run = $1 order by seq", run_id
        )
        return first_endings((row["hash"], row["previous"], ENTRY.validate_json(row["body"])) for row in rows)

    async def last_head(self, run_id: str) -> str:
        """Give the run's newest entry. This is for when Temporal has dropped the history that names the head."""
        row = await self._database.row(
            "select hash from journal where run = $1 order by seq desc limit 1", run_id
        )
        if row is None:
            raise NotFound(f"there is no run {run_id}; see `towpath list`")
        return str(row["hash"])

    async def budget(self, run_id: str, known: Budget, known_at: datetime | None) -> Budget:
        """Give the caps that a person has set since `known_at`, or else those that were known then.

        Earlier ones do not count, because a reset may have undone them.
        """
        row = await self._database.row(
            "select body, at from journal where run = $1"
            """ and substring(body for 17) = '{"kind":"resumed"'::bytea order by seq desc limit 1""",
            run_id,
        )
        if row is None or (known_at and row["at"] < known_at - _CLOCK_SKEW):
            return known
        return Resumed.model_validate_json(row["body"]).budget


async def _insert(connection: Connection, rows: list[LinkedEntry]) -> None:
    await connection.executemany(
        "insert into journal (hash, previous, run, body) values ($1, $2, $3, $4) on conflict do nothing", rows
    )
