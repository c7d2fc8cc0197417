"""Reading a run's outline, and an attempt's record, from the database."""

import contextlib
import json
from collections import defaultdict

from towpath.contracts import limits
from towpath.contracts.commit_messages import without_proposal
from towpath.contracts.errors import NotFound
from towpath.contracts.files import StoredFile
from towpath.contracts.money import Usage
from towpath.contracts.outline import Approval, AttemptRecord, Outline, SentBack, Turn
from towpath.contracts.planner.rendering import as_text
from towpath.contracts.plans import Plan
from towpath.contracts.reading import AttemptQuery, OutlineQuery
from towpath.contracts.run.agent import AgentResult
from towpath.contracts.run.attempt_ids import path_of, scope_of
from towpath.contracts.run.chain_position import FrozenChain
from towpath.contracts.run.journal import (
    Admitted,
    AgentReady,
    AgentReturned,
    Decided,
    FilesReplaced,
    Finished,
    Forked,
)
from towpath.contracts.run.people import decisions_in
from towpath.contracts.run.workspace import Snapshot, snapshot_of
from towpath.contracts.state import Attempt
from towpath.contracts.text import clip, preview, suggest
from towpath.report import graphs, relatives
from towpath.report.stored_run import StoredRun
from towpath.store import Store
from towpath.store.reader import said_in

_LINE = 6000
_PROMPT = 30_000
_OUTPUT = 20_000


async def read_contents(store: Store, request: OutlineQuery | AttemptQuery) -> Outline | AttemptRecord:
    moment = await store.chains.latest(request.run)
    if moment and isinstance(request, OutlineQuery):
        frozen = await store.facts.value(moment.position.frozen, FrozenChain)
        return Outline(
            graph=graphs.of_chain(frozen.chain, request.state or moment.state()),
            related=await relatives.planner_of(store, frozen.request.plan),
        )
    run = await StoredRun.load(store, request.run, request.head)
    if isinstance(request, OutlineQuery):
        return await outline_of(run)
    attempts = {attempt.id: attempt for attempt in run.position.attempts}
    if request.attempt not in attempts:
        raise NotFound(
            f'run {request.run} has no attempt "{preview(request.attempt)}"; {suggest(request.attempt, attempts)}'
        )
    return await record_of(
        run, attempts[request.attempt], range(request.first_turn, request.first_turn + limits.TURNS_ON_A_PAGE)
    )


async def outline_of(run: StoredRun) -> Outline:
    entries = run.journal.entries
    costs = dict[str, Usage]()
    for attempt in run.position.attempts:
        if attempt.id in run.spent:
            costs[attempt.step] = costs.get(attempt.step, Usage()) + run.spent[attempt.id]
    accounts = {
        entry.attempt: without_proposal(_as_text((await run.store.facts.detail(entry.result.detail)).output))
        for entry in run.journal.last_writes(run.definition.writers)
    }
    plan = await _plan_of(run)
    return Outline(
        task=clip(run.definition.task, _OUTPUT),
        graph=graphs.of_block(run),
        plan=as_text(plan) if plan else "",
        plan_graph=graphs.of_plan(plan, run) if plan else None,
        accounts={attempt: clip(text, limits.MESSAGE) for attempt, text in accounts.items() if text},
        sent_back=[
            SentBack(by=decision.by, attempt=wait.attempt, text=decision.text, snapshot=wait.commit)
            for _, wait, decision in decisions_in(run.journal.on_this_base())
            if decision.action == "request-changes" and wait.commit
        ],
        files=await stored_files(run),
        costs=costs,
        lineage={
            entry.run: entry.parent
            for entry in entries
            if isinstance(entry, Admitted | Forked) and entry.parent
        },
        follow_ups=[one.follow_up for one in entries if isinstance(one, FilesReplaced) and one.follow_up],
        approvals=[
            Approval(wait=one.wait, by=one.by, text=one.text)
            for one in entries
            if isinstance(one, Decided) and one.action == "approve" and one.text
        ],
        beneath=await relatives.unmerged_beneath(run.store, run.position.run),
        continued_by=await relatives.continued_by(run.store, run.position.run),
        related=await relatives.of_run(run.store, run.position),
        traces=list(dict.fromkeys(filter(None, (getattr(entry, "trace", None) for entry in entries)))),
    )


async def stored_files(run: StoredRun) -> list[StoredFile]:
    storing = {
        path for path, step in run.definition.pipeline.walk() if step.file_store or step.kind == "action"
    }
    results = [entry.result for entry in run.journal.results() if path_of(entry.attempt) in storing]
    files = [file for result in results for file in (await run.store.facts.detail(result.detail)).files]
    return list({file.location: file for file in files}.values())


async def _plan_of(run: StoredRun) -> Plan | None:
    plan = run.position.origin.plan or (run.position.ended and run.position.ended.plan)
    # An imported run comes without its plan.
    with contextlib.suppress(NotFound):
        return (await run.store.plans.get(plan)).plan if plan else None
    return None


async def record_of(run: StoredRun, attempt: Attempt, wanted: range) -> AttemptRecord:
    """Give the attempt's record, with the turns whose numbers are `wanted`."""
    own = run.entries_of[attempt.id]
    record = AttemptRecord(
        attempt=attempt,
        usage=run.spent.get(attempt.id, None if attempt.id in run.inherited else Usage()),
        decisions=[
            f"{entry.by or 'Someone'}: {entry.action} {entry.text}"
            for entry in own
            if isinstance(entry, Decided) and entry.action != "expire"
        ],
    )
    start = end = run.starts[attempt.id]
    cursors = [entry.cursor for entry in own if isinstance(entry, AgentReady | AgentReturned)]
    if cursors:
        frame = run.position.frames.get(scope_of(attempt.id))
        is_open = bool(frame and frame.open and frame.open.id == attempt.id)
        moves = await run.store.facts.agent_results(run.position.run, attempt.id, cursors[-1].trail, is_open)
        last = moves[-1][0].cursor if moves else cursors[0]
        turns = await _turns(run, attempt.id, cursors[0].head, moves, wanted)
        record = record.but(turns=turns, last_turn=last.turn)
        end = snapshot_of(last.workspace)
    results = [entry.result for entry in own if isinstance(entry, Finished)]
    if results:
        detail = await run.store.facts.detail(results[-1].detail)
        record = record.but(output=clip(_as_text(detail.output), _OUTPUT), files=detail.files)
        end = snapshot_of(results[-1].workspace)
    return record.but(change=_change(start, end))


async def _turns(
    run: StoredRun, attempt: str, prompt: str, moves: list[tuple[AgentResult, list[str]]], wanted: range
) -> list[Turn]:
    named = [name for result, names in moves if result.cursor.turn in wanted for name in names]
    messages = await run.store.facts.messages([prompt, *named])
    lines = defaultdict[int, list[tuple[str, str]]](list)
    lines[0] = [(kind, clip(text, _PROMPT)) for kind, text in said_in(messages[prompt])]
    for number, kind, text in await run.store.notes.of(run.position.run, attempt):
        lines[number].append((kind, clip(text, _LINE)))
    files = run.starts[attempt]
    changes: dict[int, tuple[str, str] | None] = {0: None}
    for result, names in moves:
        number = result.cursor.turn
        if number in wanted:
            lines[number] += [
                (kind, clip(text, _LINE)) for name in names for kind, text in said_in(messages[name])
            ]
        if not result.cursor.pending:
            after = snapshot_of(result.cursor.workspace)
            # A compaction comes after the turn whose number it has, and changes nothing.
            changes[number] = _change(files, after) or changes.get(number)
            files = after
    return [
        Turn(number=number, lines=lines[number], change=changes.get(number), whole=number in changes)
        for number in sorted(lines)
        if number in wanted
    ]


def _change(before: Snapshot, after: Snapshot) -> tuple[str, str] | None:
    return None if before.tree == after.tree else (before.commit, after.commit)


def _as_text(output: object) -> str:
    if isinstance(output, dict) and "exit_code" in output and isinstance(output.get("output"), str):
        command = f"$ {output['command']}\n" if "command" in output else ""
        return f"{command}{output['output']}\n[exit code {output['exit_code']}]"
    if isinstance(output, str):
        return output
    if output:
        return json.dumps(output, indent=1, ensure_ascii=False)
    return ""
