"""Takes an open attempt one move further, by the handler for its kind of step."""

from collections.abc import Awaitable, Callable
from typing import Any

from towpath.activities.host import Host
from towpath.activities.planning import staging
from towpath.activities.planning import step as planner
from towpath.activities.steps import agent, branches, commands, logic, people
from towpath.activities.steps.visit import Next, Sight, Visit
from towpath.contracts import routing
from towpath.contracts.calls import Advance, StepCall
from towpath.contracts.errors import InvalidInput
from towpath.contracts.execution import STEPS
from towpath.contracts.journal import Finished, Goto, Noticed, Raised, Result
from towpath.contracts.position import Open

HANDLERS: dict[str, Callable[[Visit, Any], Awaitable[Next]]] = {
    "agent": agent.advance,
    "verify": commands.verify,
    "shell": commands.shell,
    "condition": logic.condition,
    "set": logic.assign,
    "end": logic.end,
    "approval": people.approval,
    "question": people.question,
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
        if isinstance(entry, Result):
            entry = await _finish(visit, entry)
    await host.store.facts.save(visit.facts)
    return Advance(entries=[*(Noticed(text=text) for text in visit.notices), entry], queue=host.queue)


async def _handle(visit: Visit) -> Next:
    step = visit.step
    try:
        if visit.attempt == Open(id=visit.attempt.id):
            if not step.enabled:
                return visit.result("skipped", "it is disabled")
            if step.when is not None and not await visit.evaluate(step.when):
                return visit.result("skipped", f"its condition does not hold: {step.when}")
        return await _handler(visit)(visit, step)
    except InvalidInput as mistake:
        return visit.failure(mistake.code, mistake.message)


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
    return Finished(attempt=visit.attempt.id, result=result, route=route)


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
