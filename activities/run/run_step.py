"""Takes an open attempt one move further, by the handler for its kind of step."""

from collections.abc import Awaitable, Callable
from typing import Any

from towpath.activities.planning import plan_run_step
from towpath.activities.planning import planner_step as planner
from towpath.activities.run.context import Next, Sight, Visit
from towpath.activities.run.steps import (
    action,
    agent,
    approval_question,
    choice,
    commands,
    component_map,
    condition_set_end,
)
from towpath.activities.runtime.context import Host
from towpath.contracts.errors import InvalidInput
from towpath.contracts.pipeline.applicability import why_skipped
from towpath.contracts.planner.scheduling import STEPS
from towpath.contracts.run import routing
from towpath.contracts.run.attempt_ids import path_of
from towpath.contracts.run.journal import Acquiring, Finished, Goto, Leave, Noticed, Raised, Result
from towpath.contracts.run.position import Open
from towpath.contracts.temporal.activity_stubs import Advance, StepCall
from towpath.contracts.text import listing

HANDLERS: dict[str, Callable[[Visit, Any], Awaitable[Next]]] = {
    "agent": agent.advance,
    "verify": commands.verify,
    "shell": commands.shell,
    "condition": condition_set_end.condition,
    "set": condition_set_end.assign,
    "end": condition_set_end.end,
    "approval": approval_question.approval,
    "question": approval_question.question,
    "choice": choice.choice,
    "action": action.action,
    "component": component_map.component,
    "map": component_map.fan_out,
}


async def run_step(host: Host, call: StepCall) -> Advance:
    visit = Visit(await Sight.at(host, call.head), call.attempt)
    attempt = visit.attempt
    if attempt.held and attempt.decision:
        entry: Any = _past_cap(visit, attempt.held, attempt.decision.text, attempt.decision.by or "a person")
    else:
        entry = await _handle(visit)
        if isinstance(entry, Raised) and visit.sight.position.unwinding(visit.scope):
            entry = visit.failure("release_failed", entry.wait.summary)
        if isinstance(entry, Result):
            entry = await _finish(visit, entry)
    await host.store.facts.save(visit.facts)
    return Advance(entries=[*(Noticed(text=text) for text in visit.notices), entry], queue=host.queue)


async def _handle(visit: Visit) -> Next:
    try:
        before = await _before(visit) if visit.attempt == Open(id=visit.attempt.id) else None
        return before or await _handler(visit)(visit, visit.step)
    except InvalidInput as mistake:
        return visit.failure(mistake.code, mistake.message)


async def _before(visit: Visit) -> Next | None:
    """What comes in place of a step's work, or ahead of it."""
    step, holds = visit.step, visit.frame.holds
    provided = await visit.sight.scopes.provided(visit.scope)
    if not visit.frame.detours:
        if not step.enabled:
            return visit.result("skipped", "it is disabled")
        if step.when is not None and not await visit.evaluate(step.when):
            return visit.result("skipped", f"its condition does not hold: {step.when}")
        estimate = provided["estimate"].output if "estimate" in provided else None
        if step.applies and (why := why_skipped(step.applies, estimate, visit.definition.work)):
            return visit.result("skipped", why)
        if step.releases and step.releases not in holds:
            return visit.result("skipped", f"{step.releases} was never acquired")
        if missing := [name for name in step.needs if name not in provided]:
            return visit.failure(
                "not_provided", f"it needs {listing(missing)}, and the step for that was skipped"
            )
    if not step.acquires or (step.acquires in holds and holds[step.acquires].attempt == visit.attempt.id):
        return None
    block = visit.definition.pipeline.block(path_of(visit.scope))
    release = next((one.id for one in block if one.enabled and one.releases == step.acquires), None)
    if release is None:
        visit.notices.append(f"{step.acquires} is retained: nothing will release it, however the run ends")
    return Acquiring(attempt=visit.attempt.id, name=step.acquires, release=release)


def _handler(visit: Visit) -> Callable[[Visit, Any], Awaitable[Next]]:
    if visit.definition.planning and visit.step.kind == "agent":
        return planner.advance
    return (
        plan_run_step.advance
        if visit.definition.execution and visit.path == STEPS
        else HANDLERS[visit.step.kind]
    )


async def _finish(visit: Visit, result: Result) -> Finished | Raised:
    route = routing.route(visit.definition.pipeline, visit.sight.record, visit.attempt.id, result)
    if isinstance(route, routing.Capped):
        if visit.definition.unattended and not (result.binding or visit.sight.scopes.unresolved(visit.scope)):
            return _past_cap(visit, result, "proceed", "the unattended run")
        summary = (
            f"{visit.path} has sent work back {route.rounds} times, and again "
            f"gives {result.outcome}: {result.summary}"
        )
        return await visit.wait(
            "loop", summary, ["answer"], result, options=list(routing.LOOP_CHOICES), only_options=True
        )
    if isinstance(route, Goto) and route.cause == "retry":
        result = result.but(workspace=visit.frame.workspace)
    detours = visit.frame.detours
    if detours and detours[-1].releasing and isinstance(route, Leave) and route.error:
        visit.notices.append(
            f"{visit.step.releases} could not be released, and may still exist: {route.error.message}"
        )
    return Finished(attempt=visit.attempt.id, result=result, route=route, detour=bool(detours))


def _past_cap(visit: Visit, result: Result, choice: str, who: str) -> Finished:
    attempt = visit.attempt.id
    if choice == "proceed":
        visit.notices.append(
            f"{who} proceeded past {attempt} at its loop's cap, although it gave {result.outcome}"
        )
        result = result.but(waived=True)
    return Finished(
        attempt=attempt,
        result=result,
        route=routing.past_cap(visit.definition.pipeline, visit.sight.record, attempt, result, choice),
    )
