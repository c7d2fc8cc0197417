"""One run as the database has it, which is all that a report needs but for its diffs."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.position import Position
from towpath.contracts.run.workspace import Snapshot, Source
from towpath.store import Store

Differ = Callable[[Source, Snapshot, Snapshot], Awaitable[str]]
"""Gives the diff between two snapshots. Only a worker can, as it has the base's files."""


@dataclass(frozen=True)
class StoredRun:
    store: Store
    journal: FoldedJournal
    definition: Definition
    differ: Differ | None

    @property
    def position(self) -> Position:
        return self.journal.position
