"""One run as the database has it."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from towpath.contracts.money import Usage
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.run.attempt_ids import scope_of
from towpath.contracts.run.fold import admit, fold
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.journal import Admitted, Begun, Entry, Finished, Forked
from towpath.contracts.run.position import Position
from towpath.contracts.run.workspace import Snapshot, snapshot_of
from towpath.store import Store


@dataclass(frozen=True)
class StoredRun:
    store: Store
    journal: FoldedJournal
    definition: Definition
    spent: dict[str, Usage]
    """By attempt. A helper counts with the attempt that it worked for."""

    @classmethod
    async def load(cls, store: Store, run: str, head: str | None) -> Self:
        journal = await store.journals.of(run, head)
        spent = await store.spending.by_attempt(run)
        known = {attempt.id for attempt in journal.position.attempts}
        for helper in [name for name in spent if name not in known and scope_of(name) in known]:
            spent[scope_of(helper)] = spent.get(scope_of(helper), Usage()) + spent.pop(helper)
        return cls(
            store, journal, await store.facts.value(journal.position.origin.definition, Definition), spent
        )

    @property
    def position(self) -> Position:
        return self.journal.position

    @cached_property
    def starts(self) -> dict[str, Snapshot]:
        """The files with which each attempt began."""
        first, *rest = self.journal.entries
        assert isinstance(first, Admitted)
        position = admit(first)
        starts = {}
        for entry in rest:
            position = fold(position, entry)
            if isinstance(entry, Begun):
                starts[entry.attempt] = snapshot_of(position.frames[scope_of(entry.attempt)].workspace)
        return starts

    @cached_property
    def inherited(self) -> set[str]:
        entries = self.journal.entries
        cut = max((index for index, entry in enumerate(entries) if isinstance(entry, Forked)), default=0)
        return {entry.attempt for entry in entries[:cut] if isinstance(entry, Finished)}

    @cached_property
    def entries_of(self) -> dict[str, list[Entry]]:
        by_attempt = defaultdict[str, list[Entry]](list)
        for entry in self.journal.entries:
            by_attempt[getattr(entry, "attempt", "")].append(entry)
        return by_attempt
