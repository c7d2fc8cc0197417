"""A journal in full, for activities. Workflows keep only its position."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from towpath.contracts.run.attempt_ids import branch_in, owner_of, path_of
from towpath.contracts.run.fold import admit, fold
from towpath.contracts.run.journal import Admitted, Begun, Entry, FilesReplaced, Finished, Forked, Resumed
from towpath.contracts.run.position import Position

_ACCOUNTS = 5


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

    @cached_property
    def kept_branches(self) -> set[str]:
        """The rivals whose files were taken."""
        return {entry.result.kept for entry in self.results() if entry.result.kept}

    def last_writes(
        self, writers: Collection[str], wanted: Callable[[str], bool] = lambda _: True
    ) -> list[Finished]:
        """Give the last few successes of the steps that change the source, without the rivals that were not kept."""
        found = [
            entry
            for entry in self.results()
            if path_of(entry.attempt) in writers
            and entry.result.outcome == "ok"
            and wanted(entry.attempt)
            and not self.has_lost(entry.attempt)
        ]
        return found[-_ACCOUNTS:]

    def has_lost(self, attempt: str) -> bool:
        """Tell whether the attempt is in a rival branch whose files were not taken."""
        branch = branch_in(attempt)
        judged = {owner_of(kept) for kept in self.kept_branches}
        return owner_of(branch) in judged and branch not in self.kept_branches

    def home_of(self, attempt: str) -> str:
        """Give the map's branch that holds the attempt. A rival that was kept counts as the scope around it."""
        branch = branch_in(attempt)
        while branch in self.kept_branches:
            branch = branch_in(owner_of(branch))
        return branch

    def on_this_base(self) -> list[Entry]:
        """Give the standing entries that make the run's own commit, which in a follow-up are not all of them."""
        entries = self.standing()
        starts = [
            index
            for index, entry in enumerate(entries)
            if isinstance(entry, FilesReplaced) and entry.new_base
        ]
        return entries[max(starts, default=0) :]

    @property
    def follow_up(self) -> str | None:
        """What a person has asked for last, if this run continues another."""
        replaced = (entry for entry in reversed(self.standing()) if isinstance(entry, FilesReplaced))
        return next((entry.follow_up for entry in replaced if entry.follow_up), None)

    def results_on_this_base(self) -> list[Finished]:
        attempts = {entry.attempt for entry in self.on_this_base() if isinstance(entry, Finished)}
        return [entry for entry in self.results() if entry.attempt in attempts]

    def fresh(self) -> list[Entry]:
        """Give the entries since a person last restarted the run. Loops and retries count from there."""
        start = 0
        ended = False
        for index, entry in enumerate(self.entries):
            if isinstance(entry, Forked | FilesReplaced) or (
                isinstance(entry, Resumed) and (ended or entry.rewind)
            ):
                start = index
            ended = entry.kind == "ended"
        return list(self.entries[start:])
