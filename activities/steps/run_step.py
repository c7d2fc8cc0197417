"""The `run_step` activity: calls the handler for an open attempt's kind of step, and routes its result."""

from typing import Any

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from towpath.activities.context import WorkerContext
from towpath.activities.run.context import NextEntry, RunContext, StepContext, StepHandler
from towpath.activities.steps import (
    action,
    agent,
    approval_question,
    choice,
    component_map,
    condition_set_end,
    own_activity,
    shell,
    verify,
)
from towpath.activities.steps.recorded_steps import notice_of_divergence, recorded_result
from towpath.activities.workspace.machine_trouble import trouble_in
from towpath.contracts.errors import InvalidInput, TowpathError
from towpath.contracts.pipeline.applicability import why_skipped
from towpath.contracts.run import routing
from towpath.contracts.run.abridging import abridged_wait
from towpath.contracts.run.attempt_ids import path_of
from towpath.contracts.run.journal import Acquiring, Finished, Goto, Leave, Noticed, Result, WaitOpened
from towpath.contracts.run.position import OpenAttempt
from towpath.contracts.temporal.activity_stubs import ATTEMPT_FAILED, StepCall, StepEntries
from towpath.contracts.text import listing

HANDLERS: dict[str, StepHandler] = {
    "agent": agent.advance,
    "verify": verify.verify,
    "shell": shell.shell,
    "condition": condition_set_end.condition,
    "set": condition_set_end.assign,
    "end": condition_set_end.end,
    "approval": approval_question.approval,
    "question": approval_question.question,
    "choice": choice.choice,
    "action": action.action,
    "activity": own_activity.call_activity,
    "component": component_map.component,
    "map": component_map.fan_out,
}


async def run_step(worker: WorkerContext, call: StepCall) -> StepEntries:
    context = StepContext(await RunContext.load(worker, call.head), call.attempt)
    attempt = context.attempt
    differences: list[Noticed] = []
    if attempt.held and attempt.decision and attempt.wait and attempt.wait.kind == "loop":
        entry: Any = _past_cap(
            context, attempt.held, attempt.decision.text, attempt.decision.by or "a person"
        )
    else:
        entry = await _handle(context)
        if isinstance(entry, WaitOpened) and context.run.position.unwinding(context.scope):
            entry = context.failure("release_failed", entry.wait.summary)
        if isinstance(entry, Result):
            differences = await notice_of_divergence(context, entry)
            entry = await _finish(context, entry)
    if isinstance(entry, WaitOpened):
        wait = abridged_wait(entry.wait, len(context.run.position.frames))
        if wait.abridged:
            entry = WaitOpened(attempt=entry.attempt, wait=wait, whole=context.facts.blob(entry))
    await worker.store.facts.save(context.facts)
    entries = StepEntries(
        entries=[*(Noticed(text=text) for text in context.notices), *differences, entry], queue=worker.queue
    )
    if isinstance(entry, Finished) and entry.result.outcome in ("fail", "error"):
        # The entries travel as the details of a failure, so that Temporal's UI shows the step in red.
        raise ApplicationError(
            f"{entry.attempt}: {entry.result.summary}",
            entries,
            type=ATTEMPT_FAILED,
            non_retryable=True,
            category=ApplicationErrorCategory.BENIGN,
        )
    return entries


async def _handle(context: StepContext) -> NextEntry:
    try:
        before = await _before(context) if context.attempt == OpenAttempt(id=context.attempt.id) else None
        return before or await recorded_result(context) or await _handler(context)(context, context.step)
    except InvalidInput as mistake:
        return context.failure(mistake.code, mistake.message)
    except (TowpathError, OSError) as fault:
        trouble = trouble_in(fault)
        if trouble and context.step.kind in ("agent", "shell", "verify"):
            return context.wait_for_the_machine(trouble)
        if not context.run.position.unwinding(context.scope):
            raise
        # As a result it is retried, and the run goes on to release its other resources.
        return context.failure("release_failed", str(fault))


async def _before(context: StepContext) -> NextEntry | None:
    """Skip the step, or record what it acquires, before its handler is first called. None means neither."""
    step = context.step
    holds = context.frame.holds
    provided = await context.run.scopes.provided(context.scope)
    if not context.frame.detours:
        if not step.enabled:
            return context.result("skipped", "it is disabled")
        if why := context.run.kind.why_skipped(step):
            return context.result("skipped", why)
        if step.when is not None and not await context.evaluate(step.when):
            return context.result("skipped", f"its condition does not hold: {step.when}")
        estimate = provided["estimate"].output if "estimate" in provided else None
        if step.applies and (why := why_skipped(step.applies, estimate, context.definition.work)):
            return context.result("skipped", why)
        if step.releases and step.releases not in holds:
            return context.result("skipped", f"{step.releases} was never acquired")
        missing = [name for name in step.needs if name not in provided]
        if missing:
            return context.failure(
                "not_provided", f"it needs {listing(missing)}, and the step for that was skipped"
            )
    if not step.acquires or (step.acquires in holds and holds[step.acquires].attempt == context.attempt.id):
        return None
    block = context.definition.pipeline.block(path_of(context.scope))
    release = next(
        (sibling.id for sibling in block if sibling.enabled and sibling.releases == step.acquires), None
    )
    if release is None:
        context.notices.append(f"{step.acquires} is retained: nothing will release it, however the run ends")
    return Acquiring(attempt=context.attempt.id, name=step.acquires, release=release)


def _handler(context: StepContext) -> StepHandler:
    return context.run.kind.handlers.get(context.path) or HANDLERS[context.step.kind]


async def _finish(context: StepContext, result: Result) -> Finished | WaitOpened:
    route = routing.route(context.definition.pipeline, context.run.journal, context.attempt.id, result)
    if isinstance(route, routing.Capped):
        if context.definition.unattended and not (
            result.binding or context.run.scopes.unresolved(context.scope)
        ):
            return _past_cap(context, result, "proceed", "the unattended run")
        summary = (
            f"{context.path} has sent work back {route.rounds} times, and again "
            f"gives {result.outcome}: {result.summary}"
        )
        return await context.wait(
            "loop", summary, ["answer"], result, options=list(routing.LOOP_CHOICES), only_options=True
        )
    if isinstance(route, Goto) and route.cause == "retry":
        result = result.but(workspace=context.frame.workspace)
    detours = context.frame.detours
    if detours and detours[-1].releasing and isinstance(route, Leave) and route.error:
        context.notices.append(
            f"{context.step.releases} could not be released, and may still exist: {route.error.message}"
        )
    return Finished(attempt=context.attempt.id, result=result, route=route, detour=bool(detours))


def _past_cap(context: StepContext, result: Result, choice: str, who: str) -> Finished:
    attempt = context.attempt.id
    if choice == "proceed":
        context.notices.append(
            f"{who} proceeded past {attempt} at its loop's cap, although it gave {result.outcome}"
        )
        result = result.but(waived=True)
    return Finished(
        attempt=attempt,
        result=result,
        route=routing.past_cap(context.definition.pipeline, context.run.journal, attempt, result, choice),
    )
