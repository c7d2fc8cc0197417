"""A fork's journal: its source's up to the cut, then what the fork changes."""

import re
from dataclasses import dataclass

from towpath.activities.admission.draft import Draft
from towpath.activities.admission.follow_up import follow_up, stay_on_branch, take_over
from towpath.activities.admission.reload import reload
from towpath.activities.admission.resolve_request import overridden
from towpath.activities.admission.rivals import set_up_rivals
from towpath.activities.agent.engines import engine_of
from towpath.activities.context import WorkerContext
from towpath.activities.run.commit_message import message_given_in
from towpath.activities.run.context import RunContext
from towpath.activities.runtime.telemetry import trace_id
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.money import Budget
from towpath.contracts.pipeline.definition import Definition, Playback
from towpath.contracts.pipeline.steps import ConditionStep
from towpath.contracts.requests import ForkRequest, StartRequest
from towpath.contracts.run.attempt_ids import around, path_of, scope_of, top_level_attempt
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.fork_points import cut, find_attempt, rewind_to
from towpath.contracts.run.journal import (
    AgentReady,
    AgentReturned,
    Begun,
    Entry,
    FilesReplaced,
    Forked,
    Noticed,
    Steered,
)
from towpath.contracts.run.position import Position
from towpath.contracts.run.wait_ids import person_wait_id
from towpath.contracts.run.ways_back import judged_again, present_files
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.state import Lineage, Wait
from towpath.contracts.temporal.activity_stubs import OpenRequest
from towpath.language.uses import reads, steps_read
from towpath.store.facts import Facts
from towpath.store.journals import IMPORTED
from towpath.store.moments import agent_results, result_at


@dataclass
class Fork:
    definition: Definition
    budget: Budget
    last_shared: str
    """The hash of the last entry that the fork shares with its source."""
    entries: list[Entry]
    beneath: str | None
    """The run whose delivery the fork stands on."""


async def fork_journal(worker: WorkerContext, opening: OpenRequest, request: ForkRequest) -> Fork:
    journals = worker.store.journals
    chain = await journals.entries(await journals.stored_head(request.source, request.head))
    source = FoldedJournal.of([entry for _, entry in chain])
    if source.position.run != request.source:
        raise InvalidInput(f"that journal is not the one of {request.source}")
    run = RunContext(
        worker, source, await worker.store.facts.value(source.position.origin.definition, Definition)
    )
    is_free = request.rerun is not None and not request.rerun.live
    if run.definition.credential and not (request.credential or is_free):
        raise InvalidInput(
            f"run {request.source} is paid for by a personal credential, so its fork must name one too"
        )
    if request.rerun or (request.best_of and not request.at):
        request = request.but(at=_first_attempt(run, request))
    row = await journals.run(request.source)
    is_imported = row is not None and row.execution == IMPORTED
    if is_imported and (request.follow_up or request.take_over):
        raise Refused(f"the branch of {run.id} is where it was exported from; fork it, with --message")
    attempt, shared, entries = await _cut(run, request)
    journal = FoldedJournal.of([*source.entries[:shared], *entries])
    entries += await _siblings_progress(worker, source, journal.position, attempt if request.at else "")
    journal = FoldedJournal.of([*source.entries[:shared], *entries])
    # The cut may lie before an earlier fork's changes, so it is the definition in force there that counts.
    then = await worker.store.facts.value(journal.position.origin.definition, Definition)

    draft = Draft(
        definition=_on_base_of(then, run.definition).but(author=then.author.but(date=opening.at)),
        budget=source.position.budget,
        facts=Facts(then.source.family),
        beneath=next(iter(await worker.store.deliveries.beneath(journal.position.run)), None),
    )
    approved = message_given_in(journal) or draft.definition.commit.message
    draft.definition = draft.definition.but(commit=draft.definition.commit.but(message=approved))
    if request.reload:
        await reload(run, opening, request, journal, draft)
    draft.definition = _changed(draft.definition, request, attempt)
    if request.take_over:
        await take_over(run, draft)
    elif not (request.at or request.follow_up or is_imported):
        await stay_on_branch(run, draft)
    rivalry: list[Entry] = []
    if request.follow_up:
        await follow_up(run, request, draft)
    elif request.rerun:
        playback = Playback(by=opening.run, head=chain[-1][0], asked=request.rerun)
        # A fork of a free rerun must name a credential as one of its source must.
        credential = request.credential or run.definition.credential
        draft.definition = draft.definition.but(playback=playback, credential=credential)
    elif request.best_of:
        rivalry = set_up_rivals(worker.settings, request, journal, attempt, draft)
    elif not request.at or _changes_settings(request):
        draft.replaced = _with_new_settings(journal, draft.definition, request)

    definition = draft.definition
    if request.commit_message:
        definition = definition.but(commit=definition.commit.but(message=request.commit_message))
    changed = {
        name for name, value in definition.variables.items() if value != then.variables.get(name, value)
    }
    voided, revisit = _voided(definition, journal, changed)
    budget = request.budget.over(draft.budget)
    forked = Forked(
        run=opening.run,
        parent=Lineage(
            run=request.source,
            attempt=attempt,
            turn=request.turn,
            kind="continue" if request.follow_up else "rerun" if request.rerun else "fork",
        ),
        definition=draft.facts.blob(definition),
        budget=budget,
        at=opening.at,
        pause=None if request.start else _pause(opening, journal.position, attempt),
        voided=voided,
        marks=request.marks.over(journal.position.origin.marks),
        trace=trace_id(),
        credential=request.credential,
        revisit=path_of(revisit) if revisit else None,
        at_once=bool(revisit) and _unchanged_since(journal, revisit or ""),
        mode=draft.mode,
        base=None if definition.source.base == then.source.base else definition.source.base,
        repo=None if definition.source.repo == journal.position.origin.repo else definition.source.repo,
    )
    await worker.store.facts.save(draft.facts)
    entries += [
        forked,
        *filter(None, [draft.replaced]),
        *rivalry,
        *(Noticed(text=text) for text in draft.notices),
    ]
    if request.message.strip():
        entries.append(Steered(text=request.message))
    return Fork(definition, budget, chain[shared - 1][0], entries, draft.beneath)


def _first_attempt(run: RunContext, request: ForkRequest) -> str:
    """Give the attempt with which the run's own work began: for rivals, the first that writes."""
    if request.rerun:
        if any(re.fullmatch(r"rivals\d+", step.id) for _, step in run.definition.pipeline.walk()):
            raise Refused(
                f"the rivals of {run.id} are in no pipeline's file; rerun the run that it was forked from"
            )
        for path, agent in run.definition.agents.items():
            if engine_of(run.worker.settings, agent.engine).dialect:
                raise Refused(
                    f"{path} ran on {agent.engine}, a program whose replies cannot be played", "engine_cannot"
                )
    for entry in run.journal.on_this_base():
        if isinstance(entry, Begun) and (request.rerun or path_of(entry.attempt) in run.definition.writers):
            return entry.attempt
    raise Refused(f"run {run.id} has begun no such work yet")


async def _cut(run: RunContext, request: ForkRequest) -> tuple[str, int, list[Entry]]:
    """Give the attempt that the fork is at, how many entries it shares with its source, and its next entries."""
    source = run.journal
    if request.follow_up and (request.at or request.take_over):
        raise InvalidInput("a follow-up goes on from the run's end, on the run's own branch")
    if not request.at:
        if request.turn is not None or request.model or not source.position.attempts:
            raise InvalidInput("say which attempt to go back to, with --at", "unknown_cut")
        if any(frame.detours for frame in source.position.frames.values()):
            raise Refused(f"run {run.id} is acquiring or releasing a resource; try again in a moment")
        return source.position.attempts[-1].id, len(source.entries), []
    attempt = find_attempt(source, request.at)
    began = any(isinstance(entry, AgentReady) and entry.attempt == attempt for entry in source.entries)
    if (request.turn and not began) or (request.turn == 0 and path_of(attempt) not in run.definition.agents):
        raise InvalidInput(f"{attempt} has no turns; fork it without a turn", "unknown_cut")
    result = await result_at(run.worker.store, source, attempt, request.turn) if request.turn else None
    shared, entries = cut(source, attempt, result.cursor if result else None)
    if result:
        stop = None if request.message else result.stop
        entries.append(AgentReturned(attempt=attempt, cursor=result.cursor.with_limits_reset(), stop=stop))
    return attempt, shared, entries


def _on_base_of(then: Definition, latest: Definition) -> Definition:
    """Give the latest settings with the base that the cut's files were made from, and a branch of its own."""
    if then.source.base != latest.source.base:
        latest = latest.but(source=then.source, diff_base=then.diff_base, commit=then.commit)
    return latest.but(follows=None, takes_over=None, playback=None)


def _changes_settings(request: ForkRequest) -> bool:
    return request.reload or request.checks is not None or request.setup is not None


def _with_new_settings(journal: FoldedJournal, definition: Definition, request: ForkRequest) -> FilesReplaced:
    """An agent at work has the old settings in its conversation's root, so it begins again with its files."""
    files = present_files(journal.position)
    entry = judged_again(journal, definition, files).but(restart_agents=_changes_settings(request))
    if request.at and (entry.step is None or not journal.position.evidence):
        return entry.but(step=None, revisit=entry.revisit if journal.position.evidence else None)
    return entry


def _changed(definition: Definition, request: ForkRequest, attempt: str) -> Definition:
    agents = definition.agents
    path = path_of(attempt)
    if request.model and (request.turn or path not in agents or path in definition.rival_starts):
        raise InvalidInput(
            "a model can be changed only at the start of an agent's attempt: its thinking is bound to it"
        )
    if request.model:
        agents = agents | {path: agents[path].but(model=request.model, model_template=None)}
    settings = request.model_dump(include={"checks", "setup"}, exclude_none=True)
    if definition.request:
        # A later reload or retry keeps what this fork was given.
        asked = definition.request.but(**settings)
        if isinstance(asked, StartRequest):
            asked = asked.but(variables=asked.variables | request.variables)
        definition = definition.but(request=asked)
    return definition.but(
        agents=agents,
        variables=overridden(definition.variables, request.variables),
        checks=settings.get("checks", definition.checks),
        environment=definition.environment.but(setup=settings.get("setup", definition.environment.setup)),
        credential=request.credential,
    )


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
            and (results := await agent_results(worker.store, source, other.id))
        ):
            entries.append(AgentReturned(attempt=other.id, cursor=results[-1].cursor, stop=results[-1].stop))
    return entries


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
        tree=snapshot_of(position.frames.get(scope_of(attempt), position.frames[""]).latest).tree,
        since=opening.at,
    )
