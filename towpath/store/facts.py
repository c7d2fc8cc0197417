"""Blobs, messages, snapshot packs, and the effects that commit them together."""

import json
from dataclasses import dataclass, field
from typing import IO, Any, TypeVar

import asyncpg
from cachetools import LRUCache

from towpath.contracts import limits
from towpath.contracts.base import Model, digest_bytes
from towpath.contracts.errors import NotFound
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.run.agent import AgentConfig, AgentResult
from towpath.contracts.run.journal import Detail
from towpath.contracts.run.relocation import Relocation
from towpath.store.database import Database
from towpath.store.spending import Bill

M = TypeVar("M", bound=Model)

_PACK_PART = 4 * limits.MIB
_PACK_SIGNATURE = b"PACK"

Message = dict[str, Any]
"""A message in the Messages API's form. A conversation's first one holds the model, system prompt and tools."""


def result_text(block: Message) -> str:
    """Give a tool result's text, which comes first if the result has images too."""
    content = block["content"]
    return content if isinstance(content, str) else str(content[0]["text"])


class Stored(dict[str, Any]):
    """A message that will be sent with every later turn, and so is worth serialising only once."""

    sent: bytes | None = None


@dataclass
class Facts:
    """Facts on their way to one transaction. Their hashes are known at once."""

    family: str
    blobs: dict[str, bytes] = field(default_factory=dict)
    messages: list[tuple[str, str | None, bytes]] = field(default_factory=list)
    packs: list[tuple[str, str | None, bytes]] = field(default_factory=list)
    bill: Bill | None = None

    def blob(self, value: bytes | Model) -> str:
        body = value if isinstance(value, bytes) else value.model_dump_json().encode()
        name = digest_bytes(body)
        self.blobs[name] = body
        return name

    def message(self, previous: str | None, message: Message) -> str:
        body = json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        name = digest_bytes((previous or "").encode() + body)
        self.messages.append((name, previous, body))
        return name


@dataclass(frozen=True)
class Effect:
    key: str
    run: str
    attempt: str
    seconds: float
    previous: str = ""
    turn: int | None = None


class FactStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._values: LRUCache[str, Model] = LRUCache(512)
        self._conversations: LRUCache[str, tuple[Message, ...]] = LRUCache(256)

    async def save(self, facts: Facts) -> None:
        if facts.blobs or facts.messages or facts.packs or facts.bill:
            await self._record(facts, None)

    async def commit(self, effect: Effect, facts: Facts, result: M) -> M:
        """Record an effect. The first write wins, and what comes back is the stored row."""
        body = result.model_dump_json(exclude_defaults=True).encode()
        hashes = [name for name, _, _ in facts.messages]
        place = (effect.key, effect.previous, effect.run, effect.attempt, effect.turn)
        row = await self._record(facts, (*place, hashes, effect.seconds, body, None, None))
        if row["stored"] == body:
            return result
        return type(result).model_validate_json(row["stored"])

    async def _record(self, facts: Facts, effect: tuple[object, ...] | None) -> asyncpg.Record:
        bill = facts.bill
        (row,) = await self._database.rows(
            "with saving as (insert into savings select id, $7, $8 from starts where id = $6 on conflict do nothing)"
            " select stored from record($1, $2, $3, $4, $5)",
            [(name, facts.family, body) for name, body in facts.blobs.items()],
            *(
                [(name, facts.family, *rest) for name, *rest in linked]
                for linked in (facts.messages, facts.packs)
            ),
            bill and bill.row(),
            effect,
            *(
                (bill.start, bill.saved, bill.miss)
                if bill and (bill.saved or bill.miss)
                else (None, None, None)
            ),
        )
        self._remember(facts)
        return row

    async def effect(self, key: str, kind: type[M]) -> M | None:
        row = await self._database.row("select body from effects where key = $1", key)
        return kind.model_validate_json(row["body"]) if row else None

    async def agent_results(
        self, run: str, attempt: str, trail: str, live: bool
    ) -> list[tuple[AgentResult, list[str]]]:
        """An attempt's moves up to `trail`, oldest first, each with the hashes of its messages.

        If `live`, also those that the run made after it.
        """
        rows = await self.agent_effects(run, attempt, trail, live)
        return [(AgentResult.model_validate_json(row["body"]), row["messages"]) for row in rows]

    async def agent_effects(self, run: str, attempt: str, trail: str, live: bool) -> list[asyncpg.Record]:
        rows = await self._database.rows(
            "with recursive back as ("
            " select *, 0 as depth from effects where key = $1 union all"
            " select e.*, depth + 1 from back join effects e on e.key = back.previous"
            ") select * from back order by depth desc",
            trail,
        )
        if live:
            later = await self._database.rows(
                "select * from effects where run = $1 and attempt = $2 and turn is not null order by seq",
                *(run, attempt),
            )
            after = {row["previous"]: row for row in later}
            while row := after.get(trail):
                rows.append(row)
                trail = row["key"]
        return rows

    async def messages(self, names: list[str]) -> dict[str, Message]:
        rows = await self._database.rows("select hash, body from messages where hash = any($1)", names)
        return {row["hash"]: json.loads(row["body"]) for row in rows}

    async def blob(self, name: str, family: str | None = None) -> bytes:
        row = await self._database.row(
            "select body from blobs where hash = $1 and family = coalesce($2, family) limit 1", name, family
        )
        if row is None:
            raise NotFound(f"the database has no blob {name}; do all workers use the same one?")
        return bytes(row["body"])

    async def save_upload(self, run: str, body: bytes) -> None:
        """Store a blob for a run that may not have begun yet, and whose family then is its own id."""
        row = await self._database.row("select family from runs where id = $1", run)
        facts = Facts(row["family"] if row else run)
        facts.blob(body)
        await self.save(facts)

    async def value(self, name: str, kind: type[M]) -> M:
        known = self._values.get(name)
        if isinstance(known, kind):
            return known
        value = kind.model_validate_json(await self.blob(name))
        if isinstance(value, Definition | AgentConfig):
            moved = await self.relocation(value.source.family)
            value = moved.applied_to(value) if moved else value
        self._values[name] = value
        return value

    async def relocation(self, family: str) -> Relocation | None:
        row = await self._database.row("select body from imports where family = $1", family)
        return Relocation.model_validate_json(row["body"]) if row else None

    async def detail(self, name: str | None) -> Detail:
        return await self.value(name, Detail) if name else Detail()

    async def conversation(self, family: str, head: str) -> tuple[Message, ...]:
        known = self._conversations.get(head)
        if known:
            return known
        rows = await self._database.rows(
            "with recursive back as ("
            " select previous, body, 0 as depth from messages where hash = $1 and family = $2 union all"
            " select m.previous, m.body, depth + 1 from back"
            " join messages m on m.hash = back.previous and m.family = $2"
            ") select body from back order by depth desc",
            *(head, family),
        )
        if not rows:
            raise NotFound(f"the database has no conversation {head}; do all workers use the same one?")
        conversation = tuple(Stored(json.loads(row["body"])) for row in rows)
        self._conversations[head] = conversation
        return conversation

    async def add_pack(self, facts: Facts, commit: str, parent: str, file: IO[bytes]) -> None:
        """Add a snapshot's pack to `facts`. A large one is stored at once as blobs, and its row lists those."""
        pack = file.read(_PACK_PART)
        if len(pack) == _PACK_PART:
            names = []
            while pack:
                part = Facts(facts.family)
                names.append(part.blob(pack))
                await self.save(part)
                pack = file.read(_PACK_PART)
            pack = json.dumps(names).encode()
        facts.packs.append((commit, parent, pack))

    async def read_pack(self, family: str, commit: str, file: IO[bytes]) -> None:
        row = await self._database.row(
            "select pack from snapshots where commit = $1 and family = $2", commit, family
        )
        assert row is not None
        if row["pack"].startswith(_PACK_SIGNATURE):
            file.write(row["pack"])
            return
        for name in json.loads(row["pack"]):
            file.write(await self.blob(name, family))

    async def ancestry(self, family: str, commit: str) -> list[str]:
        """A snapshot and those that it was made from, oldest first."""
        rows = await self._database.rows(
            "with recursive back as ("
            " select commit, parent, 0 as depth from snapshots where commit = $1 and family = $2 union all"
            " select s.commit, s.parent, depth + 1 from back"
            " join snapshots s on s.commit = back.parent and s.family = $2"
            ") select commit from back order by depth desc",
            *(commit, family),
        )
        return [row["commit"] for row in rows]

    async def snapshot_parents(self, family: str) -> dict[str, str]:
        rows = await self._database.rows("select commit, parent from snapshots where family = $1", family)
        return {row["commit"]: row["parent"] for row in rows}

    async def save_patch(self, run: str, commit: str, patch: bytes, final: bool = False) -> None:
        """Store a diff. A `final` diff is that of the commit, with the spec if that is committed."""
        await self._database.row(
            "insert into patches values ($1, $2, $3, $4) on conflict (commit, run, final)"
            " do update set body = excluded.body where patches.body <> excluded.body",
            *(commit, run, final, patch),
        )

    async def patch(self, run: str, commit: str, offset: int, length: int) -> bytes | None:
        row = await self._database.row(
            "select substring(body from $3 for $4) as part from patches where commit = $1 and run = $2"
            " order by final desc limit 1",
            *(commit, run, min(offset + 1, 2**31 - 1), length),
        )
        return bytes(row["part"]) if row else None

    async def save_receipt(self, run: str, repo: str, receipt: M) -> M:
        body = receipt.model_dump_json().encode()
        await self._database.row(
            "insert into receipts (run, repo, body) values ($1, $2, $3) on conflict do nothing",
            run,
            repo,
            body,
        )
        return await self.receipt(run, repo, type(receipt)) or receipt

    async def receipt(self, run: str, repo: str, kind: type[M]) -> M | None:
        row = await self._database.row("select body from receipts where run = $1 and repo = $2", run, repo)
        return kind.model_validate_json(row["body"]) if row else None

    def _remember(self, facts: Facts) -> None:
        """Extend the cached conversations, so that the next turn need not read its own from Postgres."""
        for name, previous, body in facts.messages:
            before = self._conversations.pop(previous, None) if previous else ()
            if before is not None:
                self._conversations[name] = (*before, Stored(json.loads(body)))
