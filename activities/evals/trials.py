"""The activities of an evaluation: `open_eval` and `attend_trial`."""

import asyncio
import contextlib

from towpath import catalog
from towpath.activities.admission.resolve_request import resolve_request
from towpath.activities.checks.apart import SetupFailed
from towpath.activities.context import WorkerContext
from towpath.activities.evals.grading import grader_for
from towpath.activities.run.as_client import transport_of
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.git.deliverable import patch
from towpath.activities.workspace.git.mirror import Mirror
from towpath.client.run import Run
from towpath.contracts.errors import TowpathError, Unavailable
from towpath.contracts.evals import EvalRequest, Trial, TrialCall
from towpath.contracts.run.ways_back import present_files
from towpath.contracts.state import State, Wait
from towpath.contracts.temporal.activity_stubs import Done
from towpath.contracts.tenants import CAP_REACHED
from towpath.contracts.text import listing, preview

_POLL = 0.5
_NOT_THE_ENTRANTS = ("internal_error", "terminated", "timed_out", "unavailable", "git_failed", "fetch_failed")
_NOTE = 120


async def open_eval(worker: WorkerContext, request: EvalRequest) -> Done:
    """Refuse before any run is paid for."""
    suite = request.suite
    starts = [suite.start_request(suite.tasks[0], entrant.pipeline) for entrant in request.entrants]
    resolved = [await resolve_request(worker.settings, start) for start in starts]
    mirror = Mirror(worker.settings.home, resolved[0].members[0].repo)
    for task in suite.tasks:
        await mirror.fetch(task.commit)
    return Done()


async def attend_trial(worker: WorkerContext, call: TrialCall) -> Trial:
    """Stand in for the people that the run asks for, and judge what it comes to."""
    run = Run(transport_of(worker), call.trial.run)
    while True:
        with contextlib.suppress(Unavailable):
            state = await run.wait()
            if state.ended:
                break
            with contextlib.suppress(TowpathError):
                await _close(run, state.waiting[0])
        await asyncio.sleep(_POLL)
    spending = worker.store.spending
    trial = call.trial.but(
        cost=round(await spending.charged([run.id]), 6), seconds=(await spending.usage(run.id)).active_seconds
    )
    if state.status != "succeeded":
        return await _unfinished(worker, trial, state)
    ended = await RunContext.latest(worker, run.id)
    change = await ended.change(present_files(ended.position))
    solution = await patch(ended.snapshots.git, ended.definition.source.base, change.tree)
    async with grader_for(worker, call.candidate) as grader:
        try:
            outcomes = await grader.grade(solution)
        except SetupFailed as failure:
            try:
                await grader.grade_true_fix()
            except SetupFailed:
                return trial.but(outcome="error", note=preview(failure.message, _NOTE))
            return trial.but(outcome="unsolved", note=preview(failure.message, _NOTE))
        missed = await grader.tests_missed(outcomes)
    if missed:
        return trial.but(outcome="unsolved", note=preview(f"these do not pass: {listing(missed)}", _NOTE))
    ran = next((one for one in outcomes if not one.passed), outcomes[0])
    note = ran.ending if ran.edited else ran.outcome.output.strip().rpartition("\n")[2]
    return trial.but(outcome="solved" if ran.passed else "unsolved", note=preview(note, _NOTE))


async def _close(run: Run, wait: Wait) -> None:
    """A wait for the provider or for the tenant's cap stays, since it is not the entrant's doing."""
    if wait.approvers or wait.quorum > 1:
        await run.cancel()
    elif wait.kind == "approval" and "request-changes" in wait.actions:
        await run.approve(wait.id, by="the evaluation", request_id=wait.id)
    elif wait.kind == "approval":
        await run.reject(wait.id, by="the evaluation", request_id=wait.id)
    elif wait.kind == "question":
        text = wait.options[0] if wait.only_options else catalog.note("nobody_to_ask")
        await run.answer(wait.id, text, request_id=wait.id)
    elif wait.kind != "provider" and wait.reason != CAP_REACHED:
        await run.cancel()


async def _unfinished(worker: WorkerContext, trial: Trial, state: State) -> Trial:
    if state.error:
        is_error = not state.base or state.error.code in _NOT_THE_ENTRANTS
        return trial.but(outcome="error" if is_error else "failed", note=preview(state.error.message, _NOTE))
    frames = (await worker.store.journals.of(state.id)).position.frames.values()
    wait = next((frame.open.wait for frame in frames if frame.open and frame.open.waiting), None)
    if wait is None:
        return trial.but(note="it was cancelled")
    outcome = {"budget": "capped", "operator": "error", "provider": "error"}.get(wait.kind, "failed")
    return trial.but(outcome=outcome, note=preview(wait.summary, _NOTE))
