"""Takes an open attempt one move further, by the handler for its kind of step."""

from collections.abc import Awaitable, Callable
from typing import Any

from towpath.activities.host import Host
from towpath.activities.planning import staging
from towpath.activities.planning import step as planner
from towpath.activities.steps import actions, agent, branches, choosing, commands, logic, people
from towpath.activities.steps.visit import Next, Sight, Visit
from towpath.contracts import routing
from towpath.contracts.attempt_ids import path_of
from towpath.contracts.calls import Advance, StepCall
from towpath.contracts.errors import InvalidInput
from towpath.contracts.execution import STEPS
from towpath.contracts.gates import why_skipped
from towpath.contracts.journal import Acquiring, Finished, Goto, Leave, Noticed, Raised, Result
from towpath.contracts.position import Open
from towpath.contracts.text import listing

HANDLERS: dict[str, Callable[[Visit, Any], Awaitable[Next]]] = {
    "agent": agent.advance,
    "verify": commands.verify,
    "shell": commands.shell,
    "condition": logic.condition,
    "set": logic.assign,
    "end": logic.end,
    "approval": people.approval,
    "question": people.question,
    "choice": choosing.choice,
    "action": actions.action,
    "component": branches.component,
    "map": branches.fan_out,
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
        staging.advance if visit.definition.execution and visit.path == STEPS else HANDLERS[visit.step.kind]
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
