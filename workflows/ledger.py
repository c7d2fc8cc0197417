"""A run's position inside its workflow: folded at once, stored soon after, and mirrored for onlookers."""

import asyncio
from typing import Any

import structlog
from temporalio import workflow
from temporalio.common import SearchAttributeKey

from towpath.contracts import calls, names, view
from towpath.contracts.attempt import Report
from towpath.contracts.calls import Append, Opened
from towpath.contracts.fold import fold
from towpath.contracts.journal import Entry
from towpath.contracts.state import State
from towpath.workflows.calling import call, despite_cancel

log = structlog.get_logger()

_BATCH = 25


class Ledger:
    def __init__(self, opened: Opened) -> None:
        self.head = opened.head
        self.position = opened.position
        self.usage = opened.usage
        self.arguments = opened.arguments
        self.reports: dict[str, Report] = {}
        self._unsaved: list[Entry] = []
        self._saving = asyncio.Lock()
        self.memo: dict[str, Any] = dict(workflow.memo())
        self._attributes: dict[str, str] = {}

    @property
    def state(self) -> State:
        return view.state_of(self.position, self.usage, list(self.reports.values()))

    def note(self, *entries: Entry) -> None:
        for entry in entries:
            self.position = fold(self.position, entry)
            self._unsaved.append(entry)
            log.info(entry.kind, run=self.position.run, attempt=getattr(entry, "attempt", None))

    async def save(self) -> str:
        """Store what was noted, show it, and give the journal's head."""
        await despite_cancel(self._store())
        self.mirror()
        return self.head

    async def _store(self) -> None:
        async with self._saving:
            while self._unsaved:
                batch = self._unsaved[:_BATCH]
                append = Append(run=self.position.run, head=self.head, entries=batch)
                stored = await call(calls.append_journal, append, summary=batch[-1].kind)
                del self._unsaved[: len(batch)]
                self.head, self.usage = stored.head, self.usage.latest(stored.usage)

    def carried(self) -> Opened:
        return Opened(head=self.head, position=self.position, usage=self.usage, arguments=self.arguments)

    def mirror(self, **extra: Any) -> None:
        """Write what changed to the memo and search attributes, so that looking needs no worker."""
        state = self.state
        kept = {key: self.memo[key] for key in (view.OPENING,) if key in self.memo}
        memo = view.memo_of(state) | {view.HEAD: self.head, view.ARGUMENTS: self.arguments} | kept | extra
        changed = {
            key: memo.get(key) for key in sorted(memo | self.memo) if memo.get(key) != self.memo.get(key)
        }
        if changed:
            workflow.upsert_memo(changed)
        self.memo = memo
        # Unlike the static summary, the details outlive continue-as-new.
        workflow.set_current_details(view.headline(state))
        attributes = {
            names.PIPELINE_ATTRIBUTE: state.pipeline,
            names.REPO_ATTRIBUTE: state.repo[-250:],
            names.STATUS_ATTRIBUTE: state.status,
            names.WAIT_ATTRIBUTE: state.waiting[0].kind if state.waiting else "",
            names.ERROR_ATTRIBUTE: state.error.code if state.error else "",
            names.PARENT_ATTRIBUTE: state.parent.run if state.parent else "",
        }
        keys = [
            SearchAttributeKey.for_keyword(name)
            for name, value in attributes.items()
            if value != self._attributes.get(name, "")
        ]
        if keys:
            workflow.upsert_search_attributes(
                [
                    key.value_set(attributes[key.name]) if attributes[key.name] else key.value_unset()
                    for key in keys
                ]
            )
        self._attributes = attributes
