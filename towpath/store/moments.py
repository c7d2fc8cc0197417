"""A run's earlier moments: its turns, its files at each, and the request that it was started with."""

from typing import Any

from towpath.contracts.base import digest
from towpath.contracts.delivery import SCORE_STEP
from towpath.contracts.errors import InvalidInput
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.plans import PlanRunRequest
from towpath.contracts.reading import RunSource, SourceQuery
from towpath.contracts.requests import PipelineFile, StartRequest
from towpath.contracts.run.agent import AgentResult
from towpath.contracts.run.attempt_ids import scope_of
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.fork_points import find_attempt
from towpath.contracts.run.journal import (
    AgentReady,
    AgentReturned,
    AttemptEntry,
    Begun,
    FilesReplaced,
    Finished,
)
from towpath.contracts.run.ways_back import present_files
from towpath.contracts.run.workspace import Workspace, snapshot_of
from towpath.store import Store


async def agent_results(store: Store, source: FoldedJournal, attempt: str) -> list[AgentResult]:
    cursors = [
        e.cursor for e in source.entries if isinstance(e, AgentReady | AgentReturned) and e.attempt == attempt
    ]
    frame = source.position.frames.get(scope_of(attempt))
    live = bool(frame and frame.open and frame.open.id == attempt)
    return [
        result
        for result, _ in await store.facts.agent_results(
            source.position.run, attempt, cursors[-1].trail, live
        )
    ]


async def result_at(store: Store, source: FoldedJournal, attempt: str, turn: int) -> AgentResult:
    """Where the attempt stood once that turn's tool calls all had their results."""
    results = await agent_results(store, source, attempt)
    whole = {result.cursor.turn: result for result in results if not result.cursor.pending}
    if turn not in whole:
        raise InvalidInput(
            f"{attempt} has no finished turn {turn}; choose from 0 to {max(whole, default=0)}", "unknown_cut"
        )
    result = whole[turn]
    return result if result.stop and result.stop.kind == "done" else result.but(stop=None)


async def source_of(store: Store, request: SourceQuery) -> RunSource:
    journal = await store.journals.of(request.run, request.head)
    definition = await store.facts.value(journal.position.origin.definition, Definition)
    files = present_files(journal.position)
    if request.at:
        files = await _files_at(store, journal, find_attempt(journal, request.at), request.turn)
    return RunSource(
        members=definition.source.parts,
        branch=definition.branch_of(request.run),
        snapshot=snapshot_of(files).commit,
        request=await request_of(store, journal, definition),
        follow_ups=[
            one.follow_up for one in journal.entries if isinstance(one, FilesReplaced) and one.follow_up
        ],
    )


async def _files_at(store: Store, journal: FoldedJournal, attempt: str, turn: int | None) -> Workspace:
    """Give the files after that turn, or else as the attempt left them."""
    if Begun(attempt=attempt) not in journal.on_this_base() and Begun(attempt=attempt) in journal.standing():
        raise InvalidInput(
            f"{attempt} belongs to the run that this one continues; check that run out", "unknown_cut"
        )
    own = [entry for entry in journal.entries if isinstance(entry, AttemptEntry) and entry.attempt == attempt]
    prepared = [entry for entry in own if isinstance(entry, AgentReady)]
    if turn is not None and not prepared:
        raise InvalidInput(f"{attempt} has no turns", "unknown_cut")
    if turn is not None:
        cursor = (await result_at(store, journal, attempt, turn)).cursor if turn else prepared[0].cursor
        return cursor.workspace
    results = [entry.result for entry in own if isinstance(entry, Finished)]
    if results:
        return results[-1].workspace
    moves = await agent_results(store, journal, attempt) if prepared else []
    if moves:
        return moves[-1].cursor.workspace
    then = FoldedJournal.of(list(journal.entries[: journal.entries.index(own[0])]))
    return then.position.frames[scope_of(attempt)].workspace


async def request_of(
    store: Store, journal: FoldedJournal, definition: Definition
) -> StartRequest | PlanRunRequest | None:
    """Give the run's request. That of a run of release 0.1.0 is worked out from the hashes of its arguments."""
    origin = journal.position.origin
    first = await store.journals.run(origin.family)
    if definition.request or definition.planning or first is None:
        return definition.request
    given = first.arguments
    repos = [part.repo for part in definition.source.parts]
    common: dict[str, Any] = {
        "base": definition.source.branch if "base" in given else None,
        "setup": definition.environment.setup if "setup" in given else None,
        "checks": definition.checks if "checks" in given else None,
        "budget": journal.position.budget,
        "unattended": definition.unattended,
    }
    if origin.plan:
        return PlanRunRequest(plan=origin.plan, repo=repos[0], **common)
    pipeline: str | PipelineFile = origin.pipeline
    if given.get("pipeline") != digest(origin.pipeline)[:16]:
        frozen = definition.pipeline.but(
            steps=[step for step in definition.pipeline.steps if step.id != SCORE_STEP]
        )
        pipeline = PipelineFile.of("pipeline.json", frozen.model_dump_json(exclude_defaults=True))
    return StartRequest(
        pipeline=pipeline,
        repo=repos[0] if len(repos) == 1 else repos,
        task=definition.task,
        variables=definition.variables if "variables" in given else {},
        scope=definition.environment.scope or None,
        deliver=origin.mode,
        **common,
    )
