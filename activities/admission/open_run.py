"""Opening a run: a start, a fork and a resume each end in a journal entry to interpret from."""

from towpath.activities.admission.delivery_access import check_delivery
from towpath.activities.admission.fork import fork_journal
from towpath.activities.admission.freeze_definition import Admission, admit_request
from towpath.activities.admission.preflight import preflight
from towpath.activities.admission.resume import opened_at, resume_run
from towpath.activities.agent.engines import assumed_windows, fit_agents
from towpath.activities.agent.tools.outside_call import with_outside_tools
from towpath.activities.context import WorkerContext
from towpath.activities.run.webhooks import announce
from towpath.activities.runtime.telemetry import trace_id
from towpath.contracts.delivery import SCORE_STEP
from towpath.contracts.errors import Conflict, NotFound
from towpath.contracts.events import event_of
from towpath.contracts.money import Budget
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.plans import PlanRunRequest
from towpath.contracts.requests import (
    ForkRequest,
    Marks,
    RunRequest,
    StartRequest,
    conflict_between,
)
from towpath.contracts.roles import with_helpers
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.journal import Admitted, Ended, Entry, Noticed, RunInfo
from towpath.contracts.run.workspace import workspace_of
from towpath.contracts.state import Lineage
from towpath.contracts.temporal.activity_stubs import OpenedRun, OpenRequest
from towpath.contracts.text import preview
from towpath.store.journals import IMPORTED, RunRow


async def open_run(worker: WorkerContext, opening: OpenRequest) -> OpenedRun:
    journals = worker.store.journals
    run = await journals.run(opening.run)
    if run and run.execution == IMPORTED:
        raise Conflict(
            f"run {run.id} was imported, so it stays as it is; `towpath fork {run.id} --start` goes on from it"
        )
    if opening.restart.resume:
        if run is None:
            raise NotFound(f"there is no run {opening.run} to resume")
        return await resume_run(worker, run, opening.restart.resume)
    request = opening.restart.fork or opening.start
    assert request
    if run is None:
        run = await _create(worker, opening, request)
    conflict = conflict_between(run.id, run.arguments, request.arguments())
    if conflict:
        raise Conflict(conflict)
    if run.execution != opening.execution:
        # The run was started before, and Temporal has dropped that history since.
        opened = await opened_at(worker, run, await journals.last_head(run.id))
        return opened.but(repeat=True)
    opened = await opened_at(worker, run, run.head)
    # These entries never pass through `append_journal`, which announces the others.
    if opened.position.pause or opened.position.ended:
        entries = await journals.entries(run.head)
        name, entry = [pair for pair in entries if pair[1].kind in ("forked", "ended")][-1]
        await announce(worker, event_of(entry, name, run.id, 0, opening.at), request.marks)
    return opened


async def _create(worker: WorkerContext, opening: OpenRequest, request: RunRequest) -> RunRow:
    parent = request.retries
    shared = None
    if isinstance(request, ForkRequest):
        parent = request.source
        fork = await fork_journal(worker, opening, request)
        definition = fork.definition
        shared = fork.last_shared
        entries = fork.entries
        await preflight(worker, opening.run, _fitted(worker, definition, fork.budget), request.tenant)
        if fork.beneath:
            await worker.store.deliveries.stack(opening.run, fork.beneath)
    else:
        admission = await admit_request(worker, opening, request)
        asked = request if isinstance(request, StartRequest | PlanRunRequest) else None
        definition = admission.definition = admission.definition.but(
            credential=request.credential, request=asked
        )
        entries = await _admit(worker, opening, admission)
    row = RunRow(opening.run, definition.source.family, parent, opening.execution, request.arguments())
    return await worker.store.journals.create(row, shared, entries)


async def _admit(worker: WorkerContext, opening: OpenRequest, admission: Admission) -> list[Entry]:
    source = admission.definition.source
    budget = admission.budget.explicit()
    definition = _fitted(worker, admission.definition, budget)
    marks = opening.start.marks if opening.start else Marks()
    await preflight(worker, opening.run, definition, marks.tenant)
    admission.notices += await check_delivery(worker, opening.run, definition, admission.mode)
    definition = definition.but(agents=await with_outside_tools(worker, definition.agents))
    origin = RunInfo(
        definition=admission.facts.blob(definition),
        pipeline=admission.name,
        task=preview(definition.task),
        repo=source.repo,
        base=source.base,
        family=source.family,
        review=definition.pipeline.review,
        kind=worker.kinds[definition.kind].shown_as,
        plan=admission.plan,
        mode=admission.mode,
        skills=definition.skills,
        credential=definition.credential,
        marks=marks,
        task_queue=worker.shared_queue,
    )
    await worker.store.facts.save(admission.facts)
    step = definition.pipeline.steps[0].id
    workspace = workspace_of(source.origin)
    retries = opening.start.retries if opening.start else None
    entries: list[Entry] = [
        Admitted(
            run=opening.run,
            origin=origin,
            step=step,
            workspace=workspace,
            budget=budget,
            at=opening.at,
            trace=trace_id(),
            last=SCORE_STEP if admission.mode in ("auto", "dry-run") else None,
            parent=Lineage(run=retries, attempt="", kind="retry") if retries else None,
        )
    ]
    notices = [
        *admission.notices,
        *assumed_windows(worker.settings, with_helpers(definition.agents.values())),
    ]
    entries += [Noticed(text=text) for text in notices]
    if admission.failure:
        entries.append(Ended(status="failed", error=admission.failure))
        await worker.kinds[definition.kind].on_end(worker, FoldedJournal.of(entries))
    return entries


def _fitted(worker: WorkerContext, definition: Definition, budget: Budget) -> Definition:
    return definition.but(agents=fit_agents(worker.settings, definition.pipeline, definition.agents, budget))
