"""All that a page says of one run."""

import json
import shlex
from collections import defaultdict
from dataclasses import dataclass, field

from towpath.contracts.errors import TowpathError
from towpath.contracts.files import StoredFile
from towpath.contracts.money import Usage
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.run.attempt_ids import scope_of
from towpath.contracts.run.fold import admit, fold
from towpath.contracts.run.journal import (
    Admitted,
    AgentReady,
    AgentReturned,
    Begun,
    Decided,
    Finished,
    Forked,
)
from towpath.contracts.run.ways_back import present_files
from towpath.contracts.run.workspace import Snapshot, snapshot_of
from towpath.contracts.state import Attempt, State
from towpath.contracts.text import clip
from towpath.report import graphs
from towpath.report.layout import Graph
from towpath.report.stored_run import Differ, StoredRun
from towpath.store import Store
from towpath.store.reader import said_in, state_at

_LINE = 6000
_DIFF = 100_000
_WHOLE_DIFF = 1_000_000


@dataclass
class PageBudget:
    """What is left of a page, in characters and in calls of git."""

    characters: int = 40_000_000
    diffs: int = 2000

    def fit(self, text: str, most: int) -> str:
        self.characters -= len(text := clip(text, most if self.characters > 0 else 100))
        return text


@dataclass
class TurnView:
    number: int
    lines: list[tuple[str, str]] = field(default_factory=list)
    diff: str = ""
    fork: str = ""


@dataclass
class AttemptView:
    attempt: Attempt
    fork: str
    usage: Usage | None
    """None if the run that this one was forked from paid for it."""
    turns: list[TurnView] = field(default_factory=list)
    decisions: list[Decided] = field(default_factory=list)
    output: str = ""
    files: list[StoredFile] = field(default_factory=list)
    diff: str = ""


@dataclass
class RunView:
    state: State
    task: str
    graph: Graph
    steps: dict[str, list[AttemptView]]
    costs: dict[str, Usage]
    traces: list[str]
    lineage: list[Forked]
    diff: str


async def gather(
    store: Store, differ: Differ | None, run_id: str, head: str | None, seen: State | None, room: PageBudget
) -> RunView:
    """Collect what the page shows. `seen` is the client's state of the run, which is newer than its journal."""
    journal = await store.journals.of(run_id, head)
    definition = await store.facts.value(journal.position.origin.definition, Definition)
    run = StoredRun(store, journal, definition, differ)
    state = await state_at(store, run_id, head)
    if seen:
        state = state.but(status=seen.status, error=seen.error, stall=seen.stall)
    spent = await store.spending.by_attempt(run_id)
    known = {attempt.id for attempt in state.attempts}
    for helper in [name for name in spent if name not in known and scope_of(name) in known]:
        spent[scope_of(helper)] = spent.get(scope_of(helper), Usage()) + spent.pop(helper)
    starts = _starts(run)
    inherited = _inherited(run)
    steps = defaultdict[str, list[AttemptView]](list)
    costs = dict[str, Usage]()
    for attempt in state.attempts:
        usage = spent.get(attempt.id, None if attempt.id in inherited else Usage())
        view = AttemptView(attempt, f"towpath fork {run_id} --at {shlex.quote(attempt.id)}", usage)
        await _fill(run, view, starts[attempt.id], room)
        steps[attempt.step].append(view)
        if attempt.id in spent:
            costs[attempt.step] = costs.get(attempt.step, Usage()) + spent[attempt.id]
    entries = run.journal.entries
    return RunView(
        state=state,
        task=clip(run.definition.task, 20_000),
        graph=graphs.of_block(run, state),
        steps=steps,
        costs=costs,
        traces=list(dict.fromkeys(filter(None, (getattr(entry, "trace", None) for entry in entries)))),
        lineage=[entry for entry in entries if isinstance(entry, Forked)],
        diff=await _whole_diff(run, room),
    )


async def _whole_diff(run: StoredRun, room: PageBudget) -> str:
    files = snapshot_of(present_files(run.position))
    stored = await run.store.facts.patch(run.position.run, files.commit, 0, 4 * _WHOLE_DIFF)
    if stored is None:
        return await _diff(run, run.definition.source.origin, files, room)
    return room.fit(stored.decode(errors="replace"), _WHOLE_DIFF)


def _starts(run: StoredRun) -> dict[str, Snapshot]:
    first, *rest = run.journal.entries
    assert isinstance(first, Admitted)
    position = admit(first)
    starts = {}
    for entry in rest:
        position = fold(position, entry)
        if isinstance(entry, Begun):
            starts[entry.attempt] = snapshot_of(position.frames[scope_of(entry.attempt)].workspace)
    return starts


def _inherited(run: StoredRun) -> set[str]:
    entries = run.journal.entries
    cut = max((index for index, entry in enumerate(entries) if isinstance(entry, Forked)), default=0)
    return {entry.attempt for entry in entries[:cut] if isinstance(entry, Finished)}


async def _fill(run: StoredRun, view: AttemptView, start: Snapshot, room: PageBudget) -> None:
    own = [entry for entry in run.journal.entries if getattr(entry, "attempt", None) == view.attempt.id]
    view.decisions = [entry for entry in own if isinstance(entry, Decided) and entry.action != "expire"]
    results = [entry.result for entry in own if isinstance(entry, Finished)]
    end = start
    cursors = [entry.cursor for entry in own if isinstance(entry, AgentReady | AgentReturned)]
    if cursors:
        end = await _turns(run, view, cursors[0].head, cursors[-1].trail, start, room)
    if results:
        detail = await run.store.facts.detail(results[-1].detail)
        end = snapshot_of(results[-1].workspace)
        view.output = room.fit(_as_text(detail.output), 20_000)
        view.files = detail.files
    view.diff = await _diff(run, start, end, room)


def _as_text(output: object) -> str:
    if isinstance(output, dict) and "exit_code" in output and isinstance(output.get("output"), str):
        command = f"$ {output['command']}\n" if "command" in output else ""
        return f"{command}{output['output']}\n[exit code {output['exit_code']}]"
    if isinstance(output, str):
        return output
    if output:
        return json.dumps(output, indent=1, ensure_ascii=False)
    return ""


async def _turns(
    run: StoredRun, view: AttemptView, prompt: str, trail: str, files: Snapshot, room: PageBudget
) -> Snapshot:
    store = run.store
    run_id = run.position.run
    attempt = view.attempt.id
    frame = run.position.frames.get(scope_of(attempt))
    opened = frame and frame.open
    results = await store.facts.agent_results(run_id, attempt, trail, bool(opened and opened.id == attempt))
    messages = await store.facts.messages([prompt, *(name for _, names in results for name in names)])
    turns = {0: TurnView(0, [(kind, room.fit(text, 30_000)) for kind, text in said_in(messages[prompt])])}
    for number, kind, text in await store.notes.of(run_id, attempt):
        turns.setdefault(number, TurnView(number)).lines.append((kind, room.fit(text, _LINE)))
    for result, names in results:
        number = result.cursor.turn
        turn = turns.setdefault(number, TurnView(number))
        turn.lines += [
            (kind, room.fit(text, _LINE)) for name in names for kind, text in said_in(messages[name])
        ]
        if not result.cursor.pending:
            turn.diff += await _diff(run, files, files := snapshot_of(result.cursor.workspace), room)
            turn.fork = f"{view.fork} --turn {number}"
    view.turns = [turns[number] for number in sorted(turns)]
    return files


async def _diff(run: StoredRun, before: Snapshot, after: Snapshot, room: PageBudget) -> str:
    if before.tree == after.tree:
        return ""
    if run.differ is None:
        return "[No worker was up to make this diff.]"
    room.diffs -= 1
    try:
        if room.diffs < 0:
            return "[The page has no room for more diffs.]"
        return room.fit(await run.differ(run.definition.source, before, after), _DIFF)
    except TowpathError as error:
        return f"[This diff cannot be made: {error.message}]"
