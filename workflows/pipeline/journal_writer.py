"""A run's position inside its workflow. Entries are folded at once, stored soon after, and shown in the memo."""

import asyncio
import itertools
from typing import Any

import structlog
from temporalio import workflow

from towpath.contracts import limits
from towpath.contracts.base import json_size
from towpath.contracts.run import memos, state_view
from towpath.contracts.run.abridging import abridged_position, abridged_steers
from towpath.contracts.run.agent import ProgressReport
from towpath.contracts.run.fold import fold
from towpath.contracts.run.journal import Ended, Entry, Finished, Noticed
from towpath.contracts.run.resources import may_remain
from towpath.contracts.state import Progress, State
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.temporal.activity_stubs import Append, OpenedRun
from towpath.workflows.activity_calls import call, finish_despite_cancel
from towpath.workflows.visibility import MemoMirror

log = structlog.get_logger()

_BATCH = 25
_BATCH_BYTES = limits.MIB


class JournalWriter:
    def __init__(self, opened: OpenedRun) -> None:
        self.head = opened.head
        self.position = opened.position
        self.usage = opened.usage
        self.arguments = opened.arguments
        self.history_events = opened.history_events
        self.reports: dict[str, ProgressReport] = {}
        self.has_place = opened.has_place
        """Whether the run is one of those that its tenant may have at once."""
        self.queued: Progress | None = None
        self._unsaved: list[Entry] = []
        self._saving = asyncio.Lock()
        self._memos = memos.MemoBuilder()
        self.shown = MemoMirror()
        self.moved_at = workflow.now()

    @property
    def state(self) -> State:
        state = state_view.state_of(self.position, self.usage, list(self.reports.values()))
        return state.but(moved_at=self.moved_at, progress=[self.queued] if self.queued else state.progress)

    def add(self, *entries: Entry) -> None:
        for entry in entries:
            self.position = fold(self.position, entry)
            self._unsaved.append(entry)
            self.moved_at = workflow.now()
            log.info(entry.kind, run=self.position.run, attempt=getattr(entry, "attempt", None))

    def end(self, ended: Ended) -> None:
        self.add(*(Noticed(text=text) for text in may_remain(self.position.unreleased)), ended)

    async def save(self) -> str:
        """Store the entries that were added, update the memo, and give the journal's head."""
        await finish_despite_cancel(self._store())
        self.mirror()
        return self.head

    async def _store(self) -> None:
        # Each entry is linked to the one before, so parallel branches must append one at a time.
        async with self._saving:
            while self._unsaved:
                batch = self._next_batch()
                append = Append(run=self.position.run, head=self.head, entries=batch)
                stored = await call(activity_stubs.append_journal, append, summary=_label(batch[-1]))
                del self._unsaved[: len(batch)]
                self.head, self.usage = stored.head, self.usage.latest(stored.usage)
                self.has_place = self.has_place and not stored.lacks_place
            self.position = self.position.but(steers=abridged_steers(self.position.steers, self.head))

    def _next_batch(self) -> list[Entry]:
        batch = self._unsaved[:_BATCH]
        sizes = itertools.accumulate(map(json_size, batch))
        fitting = max(sum(size <= _BATCH_BYTES for size in sizes), 1)
        if fitting < len(batch) and workflow.patched("bounded-batches"):
            return batch[:fitting]
        return batch

    def carried(self) -> OpenedRun:
        position = abridged_position(self.position, self.head)
        return OpenedRun(
            head=self.head,
            position=position,
            usage=self.usage,
            arguments=self.arguments,
            history_events=limits.HISTORY_EVENTS,
            has_place=self.has_place,
        )

    def mirror(self, **extra: Any) -> None:
        state = self.state
        before = self.shown.memo
        kept = {key: before[key] for key in (memos.OPENING,) if key in before}
        own: dict[str, Any] = {memos.HEAD: self.head, memos.ARGUMENTS: self.arguments}
        if self.position.unreleased and workflow.patched("held-in-memo"):
            own[memos.HELD] = list(dict.fromkeys(self.position.unreleased))
        self.shown.show(state, self._memo_of(state) | own | kept | extra)

    def _memo_of(self, state: State) -> dict[str, Any]:
        memo = self._memos.whole(state)
        if memo:
            return memo
        return (
            self._memos.abridged(state) if workflow.patched("bounded-memo") else self._memos.unbounded(state)
        )


def _label(entry: Entry) -> str:
    what = f"gave {entry.result.outcome}" if isinstance(entry, Finished) else entry.kind
    return f"record · {getattr(entry, 'attempt', 'run')[-100:]} {what}"
