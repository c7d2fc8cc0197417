"""A fork's journal: its source's up to the cut, then what the fork changes."""

from towpath.activities.admission.resolve_request import overridden
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.runtime.telemetry import trace_id
from towpath.contracts.errors import InvalidInput
from towpath.contracts.money import Budget
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.pipeline.steps import ConditionStep
from towpath.contracts.requests import ForkRequest
from towpath.contracts.run.agent import AgentResult
from towpath.contracts.run.attempt_ids import around, path_of, scope_of, top_level_attempt
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.fork_points import cut, find_attempt, rewind_to
from towpath.contracts.run.journal import AgentReady, AgentReturned, Entry, Forked, Steered
from towpath.contracts.run.position import Position
from towpath.contracts.run.wait_ids import person_wait_id
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.state import Lineage, Wait
from towpath.contracts.temporal.activity_stubs import OpenRequest
from towpath.language.uses import reads, steps_read
from towpath.store.facts import Facts


async def fork_journal(
    worker: WorkerContext, opening: OpenRequest, request: ForkRequest
) -> tuple[Definition, Budget, str, list[Entry]]:
    """Give the fork's definition and budget, the last entry that it shares with its source, and its first entries."""
    journals = worker.store.journals
    chain = await journals.entries(request.head or await journals.last_head(request.source))
    source = FoldedJournal.of([entry for _, entry in chain])
    if source.position.run != request.source:
        raise InvalidInput(f"that journal is not the one of {request.source}")
    attempt = find_attempt(source, request.at)
    before = await worker.store.facts.value(source.position.origin.definition, Definition)
    definition = _changed(before, request, attempt).but(
        author=before.author.but(date=opening.at), follows=None, credential=request.credential
    )
    if before.credential and not request.credential:
        raise InvalidInput(
            f"run {request.source} is paid for by a personal credential, so its fork must name one too"
        )
    began = any(isinstance(entry, AgentReady) and entry.attempt == attempt for entry in source.entries)
    if (request.turn and not began) or (request.turn == 0 and path_of(attempt) not in before.agents):
        raise InvalidInput(f"{attempt} has no turns; fork it without a turn", "unknown_cut")
    result = await _result_at(worker, source, attempt, request.turn) if request.turn else None
    shared, entries = cut(source, attempt, result.cursor if result else None)
    if result:
        entries.append(
            AgentReturned(
                attempt=attempt,
                cursor=result.cursor.with_limits_reset(),
                stop=None if request.message else result.stop,
            )
        )
    journal = FoldedJournal.of([*source.entries[:shared], *entries])
    entries += await _siblings_progress(worker, source, journal.position, attempt)
    position = journal.position
    # The cut may lie before an earlier fork's changes, so it is the definition in force there that counts.
    then = await worker.store.facts.value(position.origin.definition, Definition)
    changed = {name for name, value in definition.variables.items() if value != then.variables[name]}
    voided, revisit = _voided(definition, journal, changed)
    facts = Facts(before.source.family)
    budget = request.budget.over(source.position.budget)
    forked = Forked(
        run=opening.run,
        parent=Lineage(run=request.source, attempt=attempt, turn=request.turn),
        definition=facts.blob(definition),
        budget=budget,
        at=opening.at,
        pause=None if request.start else _pause(opening, position, attempt),
        voided=voided,
        marks=request.marks,
        trace=trace_id(),
        credential=request.credential,
        revisit=path_of(revisit) if revisit else None,
        at_once=bool(revisit) and _unchanged_since(journal, revisit or ""),
    )
    await worker.store.facts.save(facts)
    told = [Steered(text=request.message)] if request.message.strip() else []
    return definition, budget, chain[shared - 1][0], [*entries, forked, *told]


def _changed(definition: Definition, request: ForkRequest, attempt: str) -> Definition:
    agents = definition.agents
    path = path_of(attempt)
    if request.model and (request.turn or path not in agents):
        raise InvalidInput(
            "a model can be changed only at the start of an agent's attempt: its thinking is bound to it"
        )
    if request.model:
        agents = agents | {path: agents[path].but(model=request.model, model_template=None)}
    return definition.but(agents=agents, variables=overridden(definition.variables, request.variables))


async def _agent_results(worker: WorkerContext, source: FoldedJournal, attempt: str) -> list[AgentResult]:
    cursors = [
        e.cursor for e in source.entries if isinstance(e, AgentReady | AgentReturned) and e.attempt == attempt
    ]
    frame = source.position.frames.get(scope_of(attempt))
    live = bool(frame and frame.open and frame.open.id == attempt)
    return [
        result
        for result, _ in await worker.store.facts.agent_results(
            source.position.run, attempt, cursors[-1].trail, live
        )
    ]


async def _siblings_progress(
    worker: WorkerContext, source: FoldedJournal, position: Position, attempt: str
) -> list[Entry]:
    """Agents that are still at work in other branches have got further than the journal says."""
    entries: list[Entry] = []
    for other in (frame.open for frame in position.frames.values() if frame.open):
        if (
            other.id != attempt
            and other.cursor
            and not other.stop
            and (results := await _agent_results(worker, source, other.id))
        ):
            entries.append(AgentReturned(attempt=other.id, cursor=results[-1].cursor, stop=results[-1].stop))
    return entries


async def _result_at(worker: WorkerContext, source: FoldedJournal, attempt: str, turn: int) -> AgentResult:
    """Where the attempt stood once that turn's tool calls all had their results."""
    results = await _agent_results(worker, source, attempt)
    whole = {result.cursor.turn: result for result in results if not result.cursor.pending}
    if turn not in whole:
        raise InvalidInput(
            f"{attempt} has no finished turn {turn}; choose from 0 to {max(whole, default=0)}", "unknown_cut"
        )
    result = whole[turn]
    return result if result.stop and result.stop.kind == "done" else result.but(stop=None)


def _voided(
    definition: Definition, journal: FoldedJournal, changed: set[str]
) -> tuple[list[str], str | None]:
    """List the attempts that depended on a changed variable, and give the top-level attempt to redo for them."""
    pipeline = definition.pipeline
    variables = set(changed)
    stale: dict[str, str] = {}
    sources = []
    voided = []
    for done in journal.results() if changed else ():
        step = pipeline.step(path_of(done.attempt))
        upstream = [stale[name] for name in steps_read(step) & stale.keys()]
        owners = [pipeline.step(path) for path in around(path_of(done.attempt))]
        if upstream or any(
            reads(one) & variables or steps_read(one) & stale.keys() for one in (step, *owners)
        ):
            stale[step.id] = done.attempt
            sources += upstream
            if step.assigned_variables:
                sources.append(done.attempt)
                variables.update(step.assigned_variables)
            chose = done.result.outcome == "skipped" or isinstance(step, ConditionStep)
            if done.result.evidence or chose:
                voided.append(done.attempt)
    if not voided:
        return [], None
    first = next(done.attempt for done in journal.results() if done.attempt in (*voided, *sources))
    return voided, top_level_attempt(first)


def _unchanged_since(journal: FoldedJournal, attempt: str) -> bool:
    """Tell whether the files are as they were at the attempt, so that going back to it skips no check."""
    top = journal.position.frames[""]
    return (
        top.open is None
        and snapshot_of(rewind_to(journal, attempt).workspace).tree == snapshot_of(top.workspace).tree
    )


def _pause(opening: OpenRequest, position: Position, attempt: str) -> Wait:
    return Wait(
        id=person_wait_id(opening.run, "paused"),
        kind="paused",
        step=path_of(attempt),
        attempt=attempt,
        summary="the fork is ready, and starts when it is resumed",
        actions=["resume"],
        tree=snapshot_of(position.frames[scope_of(attempt)].latest).tree,
        since=opening.at,
    )
