"""A journal in full, for activities. Workflows keep only its position."""

from dataclasses import dataclass
from typing import Self

from towpath.contracts.run.fold import admit, fold
from towpath.contracts.run.journal import Admitted, Begun, Entry, Finished, Forked, Resumed
from towpath.contracts.run.position import Position


@dataclass(frozen=True)
class FoldedJournal:
    entries: tuple[Entry, ...]
    position: Position

    @classmethod
    def of(cls, entries: list[Entry]) -> Self:
        first = entries[0]
        assert isinstance(first, Admitted)
        return cls((first,), admit(first)).plus(entries[1:])

    def plus(self, entries: list[Entry]) -> Self:
        position = self.position
        for entry in entries:
            position = fold(position, entry)
        return type(self)((*self.entries, *entries), position)

    def standing(self) -> list[Entry]:
        """The entries that `resume --from` has not undone."""
        kept: list[Entry] = []
        for entry in self.entries:
            if isinstance(entry, Resumed) and entry.rewind:
                del kept[kept.index(Begun(attempt=entry.rewind.attempt)) :]
            kept.append(entry)
        return kept

    def results(self) -> list[Finished]:
        """Each standing attempt's last result, oldest first."""
        latest: dict[str, Finished] = {}
        for entry in self.standing():
            if isinstance(entry, Finished):
                latest.pop(entry.attempt, None)
                latest[entry.attempt] = entry
        return list(latest.values())

    def fresh(self) -> list[Entry]:
        """Give the entries since a person last restarted the run. Loops and retries count from there."""
        start = 0
        ended = False
        for index, entry in enumerate(self.entries):
            if isinstance(entry, Forked) or (isinstance(entry, Resumed) and (ended or entry.rewind)):
                start = index
            ended = entry.kind == "ended"
        return list(self.entries[start:])
