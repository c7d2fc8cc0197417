"""Logs, diffs and old states, read straight from the facts."""

import base64
import itertools
import json
from collections.abc import Iterator
from typing import Any

from towpath.contracts import limits
from towpath.contracts.base import Model, json_size
from towpath.contracts.errors import NotFound, error_for
from towpath.contracts.events import event_of
from towpath.contracts.reading import (
    AnyQuery,
    DiffQuery,
    DocumentQuery,
    EventQuery,
    LogLine,
    LogQuery,
    Output,
    OutputQuery,
    Page,
    PlanQuery,
    RecordQuery,
    SourceQuery,
    StateQuery,
    TenantQuery,
    TotalsQuery,
)
from towpath.contracts.run import memos
from towpath.contracts.run.attempt_ids import name_of, path_of
from towpath.contracts.run.commands import CommandResult
from towpath.contracts.run.journal import (
    ENTRY,
    Admitted,
    AgentReady,
    Begun,
    BranchesReleased,
    Decided,
    Detoured,
    Ended,
    Entry,
    FilesReplaced,
    Finished,
    Forked,
    Noticed,
    Reopened,
    Resumed,
    Steered,
    WaitOpened,
)
from towpath.contracts.run.resources import may_remain
from towpath.contracts.run.state_view import state_of
from towpath.contracts.run.wait_ids import FIRST_TIMER
from towpath.contracts.state import State
from towpath.contracts.text import clip, listing, preview
from towpath.store import Store
from towpath.store.facts import Message, result_text
from towpath.store.moments import source_of

_ROWS = 100
_EVENTS = 20
_LINE = 4000
_ROW = 128_000


async def read(store: Store, query: AnyQuery) -> Page | None:
    """Answer a query from the database, or give None if only a worker can answer it."""
    match query:
        case RecordQuery():
            return await _record(store, query.run)
        case LogQuery():
            after = await _before_the_last(store, query.run, query.tail) if query.tail else 0
            return await _logs(store, query.run, max(query.after, after))
        case EventQuery():
            return await _events(store, query.run, query.after)
        case DocumentQuery():
            statement = "select substring(body from $2 for $3) as part from reports where id = $1"
            row = await store.database.row(
                statement, query.document, min(query.after + 1, 2**31 - 1), limits.PAGE_BYTES
            )
            if row is None:
                raise NotFound("the worker no longer keeps that document; ask for it again")
            return _page(row["part"], query.after)
        case TenantQuery():
            return _part_of(await store.tenants.get(query.tenant), query.after)
        case TotalsQuery():
            return _part_of(await store.spending.report(query.usage), query.after)
        case PlanQuery():
            plan = await store.plans.get(query.plan)
            return Page(plan=plan) if json_size(plan) < limits.MIB else _part_of(plan, query.after)
        case SourceQuery():
            return _part_of(await source_of(store, query), query.after)
        case StateQuery():
            return _part_of(await state_at(store, query.run, query.head), query.after)
        case DiffQuery():
            part = await store.facts.patch(query.run, query.patch_name, query.after, limits.PAGE_BYTES)
            return None if part is None else _page(part, query.after)
        case OutputQuery():
            return _part_of(await _output(store, query.run, query.head, query.at), query.after)
    return None


def _page(part: bytes, offset: int) -> Page:
    more = offset + len(part) if len(part) == limits.PAGE_BYTES else None
    return Page(data=base64.b64encode(part).decode(), next=more)


def _part_of(value: Model, offset: int) -> Page:
    return _page(value.model_dump_json().encode()[offset : offset + limits.PAGE_BYTES], offset)


async def state_at(store: Store, run: str, head: str | None) -> State:
    """Give the run's whole state, as far as the database knows it."""
    position = (await store.journals.of(run, head)).position
    state = state_of(position, await store.spending.usage(run))
    moved = await store.facts.relocation(position.origin.family)
    if moved:
        state = state.but(repo=moved.repo, task_queue=None)
    deliveries = (await store.deliveries.of([run])).get(run, state.deliveries)
    return state.but(forks=await store.journals.forks(run), deliveries=deliveries)


async def _output(store: Store, run: str, head: str | None, at: str) -> Output:
    results = (await store.journals.of(run, head)).results()
    for entry in reversed(results):
        if at in ("", entry.attempt, path_of(entry.attempt), name_of(entry.attempt)):
            detail = await store.facts.detail(entry.result.detail)
            return Output(
                attempt=entry.attempt, outcome=entry.result.outcome, output=detail.output, files=detail.files
            )
    choices = listing((entry.attempt for entry in results), 40) or "none has finished yet"
    raise NotFound(f'run {run} has no finished attempt "{preview(at)}"; choose from: {choices}')


async def _events(store: Store, run: str, after: int) -> Page:
    """Give a page of events. A chain's events are its own and those of its specs' runs."""
    moment = await store.chains.latest(run)
    runs = [*moment.position.earlier, *moment.position.runs, moment.position.run_or_none] if moment else [run]
    query = (
        "select hash, run, seq, at, body from journal where run = any($1) and seq > $2 order by seq limit $3"
    )
    rows = await store.database.rows(query, runs, after, _EVENTS)
    sizes = itertools.accumulate((len(row["body"]) for row in rows), initial=0)
    fitting = [row for row, before in zip(rows, sizes, strict=False) if before < limits.PAGE_BYTES]
    ids: dict[str, str] = {}
    for one in {row["run"] for row in rows}:
        ids |= await store.journals.event_ids(one)
    found = [
        event_of(
            ENTRY.validate_json(row["body"]),
            ids.get(row["hash"], row["hash"]),
            row["run"],
            row["seq"],
            row["at"],
        )
        for row in rows
    ]
    own = await store.chains.events(run, after, _EVENTS) if moment else []
    own += await store.deliveries.events([one for one in runs if one], after, _EVENTS)
    cursors = sorted([*(row["seq"] for row in rows), *(event.cursor for event in own)])[:_EVENTS]
    if len(fitting) < len(rows):
        cursors = [cursor for cursor in cursors if cursor <= fitting[-1]["seq"]]
    events = sorted(
        (one for one in (*found, *own) if one and one.cursor in cursors), key=lambda one: one.cursor
    )
    return Page(events=events, next=max(cursors, default=None))


async def _record(store: Store, run: str) -> Page:
    moment = await store.chains.latest(run)
    if moment:
        return Page(state=moment.state(), chain=moment.position)
    head = await store.journals.last_head(run)
    position = (await store.journals.load(head)).position
    state = await state_at(store, run, head)
    if not state.ended:
        error = error_for("history_lost", "Temporal no longer has this run; resume it")
        notices = [*state.notices, *may_remain(position.unreleased)]
        state = state.but(status="failed", error=error, waiting=[], notices=notices)
    return Page(state=memos.bounded(state), requests=position.requests)


async def _before_the_last(store: Store, run: str, count: int) -> int:
    """Give the cursor after which the log has so many more entries."""
    latest = " union all ".join(
        f"(select seq from {table} where run = $1 order by seq desc limit $2 + 1)"
        for table in ("journal", "notes", "effects")
    )
    row = await store.database.row(f"{latest} order by seq desc offset $2 limit 1", run, count)
    return row["seq"] if row else 0


async def _logs(store: Store, run: str, after: int) -> Page:
    rows = await store.database.rows(
        "(select seq, at, body, null as attempt, null::int as turn, null::text[] as messages, null as kind from journal"
        "  where run = $1 and seq > $2 order by seq limit $3) union all"
        " (select seq, at, body, attempt, turn, null, kind from notes"
        "  where run = $1 and seq > $2 order by seq limit $3) union all"
        " (select seq, at, body, attempt, turn, messages, null from effects"
        "  where run = $1 and seq > $2 order by seq limit $3) order by seq limit $3",
        *(run, after, _ROWS),
    )
    entries = {row["seq"]: ENTRY.validate_json(row["body"]) for row in rows if row["attempt"] is None}
    prompts = {
        seq: [e.cursor.head] for seq, e in entries.items() if isinstance(e, AgentReady) and not e.cursor.trail
    }
    names = {row["seq"]: row["messages"] or prompts.get(row["seq"], []) for row in rows}
    messages = await store.facts.messages([name for some in names.values() for name in some])
    lines: list[LogLine] = []
    size = 0
    for row in rows:
        entry = entries.get(row["seq"])
        said = [line for name in names[row["seq"]] for line in said_in(messages[name])]
        if entry and (event := _event(entry)):
            said.append(("event", event))
        elif row["kind"]:
            said.append((row["kind"], row["body"].decode()))
        elif not entry and row["turn"] is None:
            said.append(("command", str(CommandResult.model_validate_json(row["body"]))))
        place = {"cursor": row["seq"], "at": row["at"], "turn": row["turn"]}
        attempt = row["attempt"] or getattr(entry, "attempt", "")
        # A page ends only between rows, so one reply of very many tool calls must fit in it.
        length = min(_LINE, _ROW // max(len(said), 1))
        added = [LogLine(**place, attempt=attempt, kind=kind, text=clip(text, length)) for kind, text in said]
        lines += added
        size += sum(map(json_size, added))
        if size > limits.PAGE_BYTES:
            return Page(lines=lines, next=row["seq"])
    return Page(lines=lines, next=rows[-1]["seq"] if rows else None)


def said_in(message: Message) -> Iterator[tuple[Any, str]]:
    for block in message.get("content", []):
        match block["type"]:
            case "text":
                yield "model" if message["role"] == "assistant" else "user", block["text"]
            case "tool_use":
                yield "call", f"{block['name']} {json.dumps(block['input'], ensure_ascii=False)}"
            case "tool_result":
                yield "result", result_text(block)
            case "thinking" | "reasoning" if block.get("thinking") or block.get("text"):
                yield "model", block.get("thinking") or block["text"]


def _event(entry: Entry) -> str | None:
    match entry:
        case Admitted(origin=origin):
            return f"admitted: {origin.pipeline} on {origin.repo} at {origin.base[:10]}"
        case Noticed(text=text):
            return f"notice: {text}"
        case Begun():
            return "began"
        case WaitOpened(wait=wait) if wait.kind != "timer" or wait.id == FIRST_TIMER:
            return f"waits ({wait.kind}): {wait.summary}"
        case Detoured():
            return f"{'releasing' if entry.releasing else 'acquiring'} {entry.name} out of turn"
        case Decided() if not entry.ends_timer:
            return f"{entry.action}{f' by {entry.by}' if entry.by else ''}: {entry.text}".removesuffix(": ")
        case Finished(result=result):
            return f"{result.outcome}: {result.summary}".removesuffix(": ")
        case Steered(text=text):
            return f"steered{f' by {entry.by}' if entry.by else ''}: {text}"
        case FilesReplaced():
            return str(entry)
        case Forked(parent=parent) if parent.kind == "continue":
            return f"continues {parent.run}"
        case Forked(parent=parent):
            return f"forked from {parent.run} at {parent.attempt}"
        case BranchesReleased(statuses=statuses):
            return ", ".join(f"{step} {status}" for step, status in statuses.items())
        case Reopened():
            return f"sent back to {entry.step}: {entry.why}"
        case Resumed():
            return f"resumed{f' by {entry.by}' if entry.by else ''}: {entry.text}".removesuffix(": ")
        case Ended():
            return f"{entry.status}: {entry.error.message if entry.error else entry.summary}".removesuffix(
                ": "
            )
    return None
