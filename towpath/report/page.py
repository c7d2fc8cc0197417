"""The report: one page that has all of a run, and stands alone."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from towpath.contracts.errors import NotFound, TowpathError
from towpath.contracts.outline import AttemptRecord, Outline
from towpath.contracts.reading import OutlineQuery
from towpath.contracts.run.ways_back import present_files
from towpath.contracts.run.workspace import Snapshot, Source, snapshot_of
from towpath.contracts.state import State
from towpath.contracts.text import clip
from towpath.report.contents import outline_of, read_contents, record_of
from towpath.report.stored_run import StoredRun
from towpath.report.templating import render_template
from towpath.store import Store
from towpath.store.reader import state_at

Differ = Callable[[Source, Snapshot, Snapshot], Awaitable[str]]
"""Gives the diff between two snapshots. Only a worker can, as it has the base's files."""

_DIFF = 100_000
_WHOLE_DIFF = 1_000_000


@dataclass
class _Room:
    """What is left of the page, in characters and in calls of git."""

    characters: int = 40_000_000
    diffs: int = 2000

    def fit(self, text: str, most: int) -> str:
        text = clip(text, most if self.characters > 0 else 100)
        self.characters -= len(text)
        return text


@dataclass
class _Story:
    state: State
    outline: Outline
    diff: str
    records: list[AttemptRecord] = field(default_factory=list)
    diffs: dict[tuple[str, str], str] = field(default_factory=dict)
    """The diff of each turn's and attempt's change."""


async def render_report(store: Store, state: State, head: str | None, differ: Differ | None) -> str:
    room = _Room()
    if await store.chains.latest(state.id):
        chain = await read_contents(store, OutlineQuery(run=state.id, state=state))
        begun = [spec.run_id for spec in state.specs if spec.run_id and await store.journals.run(spec.run_id)]
        stories = [await _story(store, differ, run, None, room) for run in begun]
    elif await store.journals.run(state.id):
        chain = None
        stories = [await _story(store, differ, state.id, head, room)]
        # The client's state is newer than the journal.
        state = stories[0].state = stories[0].state.but(
            status=state.status, error=state.error, stall=state.stall
        )
    else:
        raise NotFound(f"run {state.id} has not been admitted, so there is nothing to report")
    values = {"state": state, "chain": chain, "stories": stories, "now": datetime.now(UTC)}
    return await asyncio.to_thread(render_template, "report.html", **values)


async def _story(store: Store, differ: Differ | None, run_id: str, head: str | None, room: _Room) -> _Story:
    run = await StoredRun.load(store, run_id, head)
    state = await state_at(store, run_id, head)
    story = _Story(state, await outline_of(run), await _whole_diff(run, differ, room))
    for attempt in state.attempts:
        record = await record_of(run, attempt, range(2**31))
        turns = [
            turn.but(lines=[(kind, room.fit(text, len(text))) for kind, text in turn.lines])
            for turn in record.turns
        ]
        story.records.append(record.but(turns=turns, output=room.fit(record.output, len(record.output))))
        for change in filter(None, [*(turn.change for turn in turns), record.change]):
            story.diffs[change] = story.diffs.get(change) or await _diff(run, differ, change, room)
    return story


async def _whole_diff(run: StoredRun, differ: Differ | None, room: _Room) -> str:
    start, files = run.definition.source.origin, snapshot_of(present_files(run.position))
    stored = await run.store.facts.patch(run.position.run, files.commit, 0, 4 * _WHOLE_DIFF)
    if stored is not None:
        return room.fit(stored.decode(errors="replace"), _WHOLE_DIFF)
    return "" if start.tree == files.tree else await _diff(run, differ, (start.commit, files.commit), room)


async def _diff(run: StoredRun, differ: Differ | None, change: tuple[str, str], room: _Room) -> str:
    if differ is None:
        return "[No worker was up to make this diff.]"
    room.diffs -= 1
    if room.diffs < 0:
        return "[The page has no room for more diffs.]"
    before, after = (Snapshot(commit=commit, tree=commit) for commit in change)
    try:
        return room.fit(await differ(run.definition.source, before, after), _DIFF)
    except TowpathError as error:
        return f"[This diff cannot be made: {error.message}]"
