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
from towpath.contracts.run.agent import Carried, ProgressReport
from towpath.contracts.run.attempt_ids import branch_in
from towpath.contracts.run.fold import fold
from towpath.contracts.run.journal import (
    AgentReturned,
    Ended,
    Entry,
    Finished,
    Noticed,
    Steered,
    WaitOpened,
    linked,
)
from towpath.contracts.run.resources import may_remain
from towpath.contracts.state import Progress, State
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.temporal.activity_stubs import Append, Appended, Carrier, OpenedRun, StepCall
from towpath.workflows.activity_calls import SECOND_RELEASE, call, finish_despite_cancel
from towpath.workflows.visibility import SMALL_MEMO, MemoMirror

log = structlog.get_logger()

_BATCH = 25
_BATCH_BYTES = limits.MIB
_CARRIED_BYTES = 32 * limits.KIB
_NEVER_CARRIED = (WaitOpened, Ended, Steered)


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
        self.uses_queue = self.position.origin.marks.tenant is not None and workflow.patched("tenant-queue")
        """A run that began under release 0.2.0 goes over to the queue when an activity's result says so."""
        self.queued: Progress | None = None
        self.cached_at = 0
        """When the provider last read the conversation of an agent that has returned since."""
        self._unsaved: list[Entry] = []
        self._saving = asyncio.Lock()
        self._head_to_be: str | None = None
        self._opening: dict[str, Any] = {}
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
            if isinstance(entry, AgentReturned):
                self.cached_at = max(self.cached_at, entry.cursor.cached_at)
            self.moved_at = workflow.now()
            log.info(entry.kind, run=self.position.run, attempt=getattr(entry, "attempt", None))

    def end(self, ended: Ended) -> None:
        self.add(*(Noticed(text=text) for text in may_remain(self.position.unreleased)), ended)

    async def save(self) -> str:
        """Store the entries that were added, update the memo, and give the journal's head."""
        await finish_despite_cancel(self._store())
        self.mirror()
        return self.head

    async def hand_over(self) -> Carried | None:
        """Give the entries that were added to the next activity to store, or else store them now.

        They stay unsaved until a result confirms them, and storing them twice does no harm. While a map is at work
        nothing is carried, because a late activity would then tidy up for a position that other branches have left.
        """
        entries = self._unsaved
        fits = 0 < len(entries) <= _BATCH and sum(map(json_size, entries)) <= _CARRIED_BYTES
        is_plain = not any(isinstance(entry, _NEVER_CARRIED) for entry in entries)
        is_alone = not (self._saving.locked() or any(map(branch_in, self.position.frames)))
        if not (fits and is_plain and is_alone and workflow.patched(SECOND_RELEASE)):
            await self.save()
            return None
        self._head_to_be = linked(self.position.run, self.head, entries)[-1].hash
        return Carried(
            run=self.position.run, head=self.head, entries=[one.model_dump(mode="json") for one in entries]
        )

    async def next_call(self, **fields: Any) -> StepCall:
        """Make the input of a step's activity, and show the state at which it runs."""
        carried = await self.hand_over()
        # An agent's return is concluded at once, and nobody needs to see the moment between.
        if carried and not isinstance(self._unsaved[-1], AgentReturned):
            self.mirror()
        return StepCall(head="" if carried else self.head, carried=carried, **fields)

    def confirm(self, call: StepCall, result: Carrier) -> None:
        """Take note that a call's entries are stored, unless `save` has dealt with them meanwhile."""
        if call.carried and result.stored and call.carried.head == self.head and not self._saving.locked():
            self._stored(len(call.carried.entries), result.stored)

    def _stored(self, count: int, stored: Appended) -> None:
        del self._unsaved[:count]
        self.head, self._head_to_be = stored.head, None
        self.usage = self.usage.latest(stored.usage)
        self.uses_queue = self.uses_queue or stored.uses_queue
        if stored.lacks_place and not self.uses_queue:
            self.has_place = False

    async def _store(self) -> None:
        # Each entry is linked to the one before, so parallel branches must append one at a time.
        async with self._saving:
            while self._unsaved:
                batch = self._next_batch()
                append = Append(run=self.position.run, head=self.head, entries=batch)
                stored = await call(activity_stubs.append_journal, append, summary=_label(batch[-1]))
                self._stored(len(batch), stored)
            self.position = self.position.but(steers=abridged_steers(self.position.steers, self.head))

    def _next_batch(self) -> list[Entry]:
        batch = self._unsaved[:_BATCH]
        sizes = itertools.accumulate(map(json_size, batch))
        fitting = max(sum(size <= _BATCH_BYTES for size in sizes), 1)
        if fitting < len(batch) and workflow.patched("bounded-batches"):
            return batch[:fitting]
        return batch

    def for_new_history(self) -> OpenedRun:
        position = abridged_position(self.position, self.head)
        return OpenedRun(
            head=self.head,
            position=position,
            usage=self.usage,
            arguments=self.arguments,
            history_events=limits.HISTORY_EVENTS,
            has_place=self.has_place,
        )

    def show_opening(self, opening: dict[str, Any]) -> None:
        """Say how the start was received. A run that goes straight on says so with its first step."""
        self._opening = {memos.OPENING: opening}
        if self.position.pause or self.position.ended or not workflow.patched(SECOND_RELEASE):
            self.mirror()

    def mirror(self) -> None:
        state = self.state
        before = self.shown.memo
        kept = {key: before[key] for key in (memos.OPENING,) if key in before}
        own: dict[str, Any] = {memos.HEAD: self._head_to_be or self.head, memos.ARGUMENTS: self.arguments}
        if self.position.unreleased and workflow.patched("held-in-memo"):
            own[memos.HELD] = memos.within(limits.KIB, dict.fromkeys(self.position.unreleased))
        self.shown.show(state, self._memo_of(state) | own | kept | self._opening)

    def _memo_of(self, state: State) -> dict[str, Any]:
        memo = self._memos.small(state)
        if memo:
            return memo
        if workflow.patched(SMALL_MEMO):
            return self._memos.outline(state)
        memo = self._memos.whole(state)
        if memo:
            return memo
        return (
            self._memos.abridged(state) if workflow.patched("bounded-memo") else self._memos.unbounded(state)
        )


def _label(entry: Entry) -> str:
    what = f"gave {entry.result.outcome}" if isinstance(entry, Finished) else entry.kind
    return f"record · {getattr(entry, 'attempt', 'run')[-100:]} {what}"
