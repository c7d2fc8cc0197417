"""A planner run's one step, and the saving of its plan."""

from datetime import UTC, datetime

import asyncpg
import structlog

from towpath import catalog
from towpath.activities.agent.provider import messages
from towpath.activities.planning.subjects.idea import bootstrap
from towpath.activities.planning.tools import planner_tools
from towpath.activities.run.context import Next, Sight, Visit
from towpath.activities.run.steps import agent
from towpath.activities.runtime.context import Host
from towpath.contracts.errors import Error
from towpath.contracts.pipeline.steps import AgentStep
from towpath.contracts.planner.rendering import as_blueprint
from towpath.contracts.planner.rules import NUDGED_REQUESTS, Search, select_outcome
from towpath.contracts.plans import Plan, StoredPlan, plan_id
from towpath.contracts.run.agent import Stop
from towpath.contracts.run.folded_journal import Record
from towpath.contracts.run.journal import Detail, Ended, Paused, Prepared
from towpath.contracts.run.state_view import outcome_of
from towpath.contracts.temporal.activity_stubs import Settled, StepCall
from towpath.contracts.text import preview

log = structlog.get_logger()

_LOGGED = 10


async def advance(visit: Visit, step: AgentStep) -> Next:
    attempt = visit.attempt
    if not (attempt.cursor and attempt.cursor.memory and attempt.stop):
        return await _prepare(visit)
    stop, search = attempt.stop, await visit.host.store.facts.value(attempt.cursor.memory, Search)
    chosen, decision = select_outcome(search.terminal), attempt.decision
    # However the attempt stopped, a plan that was accepted stands.
    if chosen and chosen.tool == "submit_plan":
        plan = await visit.host.store.facts.value(chosen.value, Plan)
        shown = as_blueprint(plan) if plan.blueprint else ""
        return visit.result("ok", plan.title, Detail(output={"plan": chosen.value, "shown": shown}))
    if stop.kind in ("budget", "provider", "approval", "interrupted"):
        return await agent.advance(visit, step)
    if decision:
        fresh = Search(returned=search.returned, templates=search.templates)
        return await _go_on(
            visit,
            catalog.note("clarified", text=decision.text),
            fresh,
            visit.definition.agents[visit.path].max_turns,
        )
    if chosen and chosen.tool == "request_clarification":
        return await visit.wait("question", chosen.value, ["answer"])
    if chosen:
        return visit.failure("blocker", chosen.value)
    if stop.kind == "failed" and stop.code != "max_turns":
        return visit.failure("timeout" if stop.code == "timeout" else "loop_error", stop.text)
    if search.nudged:
        return visit.failure("no_outcome", "the planner gave no plan, question or blocker, even when nudged")
    return await _go_on(
        visit, catalog.note("nudge", count=NUDGED_REQUESTS), search.but(nudged=True), NUDGED_REQUESTS
    )


async def _prepare(visit: Visit) -> Prepared:
    planning = visit.definition.planning
    assert planning
    brief = (await visit.host.store.facts.blob(planning.prompt)).decode()
    if feedback := await visit.sight.scopes.feedback(""):
        before = (await _accepted(visit.sight)).model_dump_json(exclude_defaults=True)
        brief += "\n\n" + catalog.note("sent_back", plan=before, feedback=feedback)
    ready = agent.begin(
        visit, planner := visit.definition.agents[visit.path], planner.prompt, planner_tools(planner), brief
    )
    memory = visit.facts.blob(Search(templates=planning.templates))
    return ready.but(
        guards=ready.guards.but(deadline=planning.timeout), cursor=ready.cursor.but(memory=memory)
    )


async def _go_on(visit: Visit, text: str, search: Search, turns: int) -> Prepared:
    """The same conversation, with the same tools. A nudge gets what is left of the time; an answer, all of it."""
    ready, cursor = visit.attempt.agent, visit.attempt.cursor
    assert ready and cursor
    head, conversation = (
        cursor.head,
        await visit.host.store.facts.conversation(visit.facts.family, cursor.head),
    )
    reply = messages.last_reply(conversation)
    for call in (
        messages.calls_in(conversation[reply])[len(conversation) - reply - 1 :] if cursor.pending else ()
    ):
        head = visit.facts.message(head, messages.tool_result(call, catalog.note("search_closed"), True))
    moved = cursor.afresh().but(
        head=visit.facts.message(head, messages.user(text)), memory=visit.facts.blob(search), pending=""
    )
    return ready.but(
        guards=ready.guards.but(max_turns=turns),
        cursor=moved.but(elapsed=cursor.elapsed if search.nudged else 0),
    )


async def _accepted(sight: Sight) -> Plan:
    return await sight.host.store.facts.value(
        (await sight.scopes.names(""))["steps"]["plan"]["output"]["plan"], Plan
    )


async def save_plan(host: Host, call: StepCall) -> Settled:
    sight = await Sight.at(host, call.head)
    planning, run, project = sight.definition.planning, sight.position.run, sight.definition.source.repo
    assert planning
    plan = StoredPlan(
        id=plan_id(project, run),
        location=project,
        subject=planning.ground.subject,
        snapshot=planning.snapshot,
        parent=planning.parent,
        run=run,
        goal=sight.definition.task,
        at=datetime.now(UTC),
        plan=await _accepted(sight),
    )
    try:
        plan = await host.store.plans.save(plan)
    except asyncpg.PostgresError:
        log.exception("plan not saved", run=run)
        message = (
            "the plan could not be saved, and the worker's log says why; resume saves it with no model call"
        )
        return Settled(
            ended=Ended(status="failed", error=Error(code="save_failed", message=message, retryable=True))
        )
    if plan.subject == "idea":
        await bootstrap(sight.definition, plan.plan, run)
    return Settled(
        ended=Ended(status="succeeded", summary=f"{plan.id}: {preview(plan.plan.title)}", plan=plan.id)
    )


async def log_finish(host: Host, record: Record) -> None:
    """Whatever a model wrote is under `prose`, and nowhere else."""
    stops: list[Stop] = []
    searches: dict[int, Search] = {}
    answers = 0
    for entry in record.entries:
        # An answer starts the record of calls afresh.
        answers += entry.kind == "decided" and entry.action == "answer"
        if isinstance(entry, Paused) and entry.cursor.memory:
            stops += [entry.stop] if entry.stop else []
            searches[answers] = await host.store.facts.value(entry.cursor.memory, Search)
    calls = [call for search in searches.values() for call in search.terminal]
    issues = [issue for call in calls for issue in call.issues][:_LOGGED]
    log.info(
        "planner finished",
        run=record.position.run,
        outcome=outcome_of(record.position),
        attempts=sum(call.tool == "submit_plan" for call in calls),
        rejections=[issue.code for issue in issues],
        refusals=sum(search.refusals for search in searches.values()),
        finish_reasons=[stop.code or stop.kind for stop in stops][-_LOGGED:],
        prose={
            "rejections": [preview(f"{issue.path}: {issue.message}") for issue in issues],
            "said": [preview(call.value) for call in calls if call.tool != "submit_plan" and call.value][
                :_LOGGED
            ],
        },
    )
