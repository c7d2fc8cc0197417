"""A fork's journal: its source's up to the cut, then what the fork changes."""

from towpath.activities.host import Host
from towpath.activities.study import overridden
from towpath.contracts.attempt import Move
from towpath.contracts.base import digest
from towpath.contracts.calls import Opening
from towpath.contracts.cuts import cut, find_attempt
from towpath.contracts.definition import Definition
from towpath.contracts.errors import InvalidInput
from towpath.contracts.journal import Entry, Forked, Paused, Prepared, Steered
from towpath.contracts.money import Budget
from towpath.contracts.names import is_within, path_of, scope_of
from towpath.contracts.position import Position
from towpath.contracts.record import Record
from towpath.contracts.requests import ForkRequest
from towpath.contracts.state import Lineage, Wait
from towpath.contracts.steps import SetStep
from towpath.contracts.workspace import snapshot_of
from towpath.language.uses import reads
from towpath.store.facts import Facts


async def branch_off(
    host: Host, opening: Opening, request: ForkRequest
) -> tuple[Definition, Budget, str, list[Entry]]:
    """The fork's definition and budget, the entry that it shares last, and its own first entries."""
    journals = host.store.journals
    chain = await journals.chain(request.head or await journals.last_head(request.source))
    source = Record.of([entry for _, entry in chain])
    if source.position.run != request.source:
        raise InvalidInput(f"that journal is not the one of {request.source}")
    attempt = find_attempt(source, request.at)
    before = await host.store.facts.value(source.position.origin.definition, Definition)
    definition = _changed(before, request, attempt).but(author=before.author.but(date=opening.at))
    if request.turn == 0 and path_of(attempt) not in before.agents:
        raise InvalidInput(f"{attempt} has no turns; fork it without a turn", "unknown_cut")
    shared, entries = cut(source, attempt, prepared=bool(request.turn))
    if request.turn:
        move = await _move_at(host, source, attempt, request.turn)
        heard = [entry for entry in source.entries[shared:] if isinstance(entry, Steered)]
        kept = Record.of(list(source.entries[:shared])).position.steering.accepted
        entries = [*heard[: max(move.cursor.steered - kept, 0)], *entries]
        entries.append(
            Paused(attempt=attempt, cursor=move.cursor.afresh(), stop=None if request.message else move.stop)
        )
    position = Record.of([*source.entries[:shared], *entries]).position
    changed = {name for name, value in definition.variables.items() if value != before.variables[name]}
    voided, revisit = _voided(definition, position, changed, attempt)
    facts, budget = Facts(before.source.family), request.budget.over(source.position.budget)
    forked = Forked(
        run=opening.run,
        parent=Lineage(run=request.source, attempt=attempt, turn=request.turn),
        definition=facts.blob(definition),
        budget=budget,
        at=opening.at,
        pause=None if request.start else _pause(opening, position, attempt),
        voided=voided,
        revisit=revisit,
    )
    await host.store.facts.save(facts)
    told = [Steered(text=request.message)] if request.message.strip() else []
    return definition, budget, chain[shared - 1][0], [*entries, forked, *told]


def _changed(definition: Definition, request: ForkRequest, attempt: str) -> Definition:
    agents, path = definition.agents, path_of(attempt)
    if request.model and (request.turn or path not in agents):
        raise InvalidInput(
            "a model can be changed only at the start of an agent's attempt: its thinking is bound to it"
        )
    if request.model:
        agents = agents | {path: agents[path].but(model=request.model)}
    return definition.but(agents=agents, variables=overridden(definition.variables, request.variables))


async def _move_at(host: Host, source: Record, attempt: str, turn: int) -> Move:
    """Where the attempt stood once that turn's tool calls all had their results."""
    cursors = [e.cursor for e in source.entries if isinstance(e, Prepared | Paused) and e.attempt == attempt]
    frame = source.position.frames.get(scope_of(attempt))
    live = bool(frame and frame.open and frame.open.id == attempt)
    moves = await host.store.facts.moves(source.position.run, attempt, cursors[-1].trail, live)
    whole = {move.cursor.turn: move for move in moves if not move.cursor.pending}
    if turn not in whole:
        raise InvalidInput(
            f"{attempt} has no finished turn {turn}; choose from 0 to {max(whole, default=0)}", "unknown_cut"
        )
    move = whole[turn]
    return move if move.stop and move.stop.kind == "done" else move.but(stop=None)


def _voided(
    definition: Definition, position: Position, changed: set[str], attempt: str
) -> tuple[list[str], str | None]:
    """The evidence that read a changed variable, and the top-level step to go back to for it."""
    if not changed:
        return [], None
    pipeline, tainted, stale = definition.pipeline, set(changed), list[str]()
    for done in position.attempts:
        step = pipeline.step(done.step)
        if reads(step) & tainted or any(is_within(done.scope, one) for one in stale):
            stale.append(done.id)
            tainted |= step.values.keys() if isinstance(step, SetStep) else set()
    gathered = {one.attempt for one in position.evidence} | {
        one.id for one in position.attempts if one.outcome == "skipped"
    }
    voided = [one for one in stale if one in gathered and not is_within(attempt, one)]
    if not voided:
        return [], None
    setters = [one for one in stale if isinstance(pipeline.step(path_of(one)), SetStep)]
    first = min([voided[0], *setters], key=stale.index)
    return voided, path_of(first).partition("/")[0]


def _pause(opening: Opening, position: Position, attempt: str) -> Wait:
    return Wait(
        id=f"w-{digest(opening.run, 'paused')[:12]}",
        kind="paused",
        step=path_of(attempt),
        attempt=attempt,
        summary="the fork is ready, and starts when it is resumed",
        actions=["resume"],
        snapshot=snapshot_of(position.frames[scope_of(attempt)].latest).tree,
        since=opening.at,
    )
