"""The handler for a planner run's agent step, and the log line that sums up such a run."""

import structlog

from towpath import catalog
from towpath.activities.agent.pinned import pin
from towpath.activities.agent.provider import messages
from towpath.activities.context import WorkerContext
from towpath.activities.planning.tools import planner_tools
from towpath.activities.run.context import NextEntry, RunContext, StepContext
from towpath.activities.steps import agent
from towpath.activities.steps.prompts import from_people, planner_prompt
from towpath.contracts.pipeline.steps import AgentStep
from towpath.contracts.planner.rendering import as_blueprint
from towpath.contracts.planner.rules import NUDGED_REQUESTS, PLANNER_STEP, Search, select_outcome
from towpath.contracts.plans import Plan
from towpath.contracts.run.agent import Stop
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.journal import AgentReady, AgentReturned, Detail
from towpath.contracts.run.state_view import outcome_of
from towpath.contracts.text import preview

log = structlog.get_logger()

_LOGGED = 10


async def advance(context: StepContext, step: AgentStep) -> NextEntry:
    attempt = context.attempt
    if not (attempt.cursor and attempt.cursor.memory and attempt.stop):
        return await _prepare(context)
    stop = attempt.stop
    search = await context.worker.store.facts.value(attempt.cursor.memory, Search)
    chosen = select_outcome(search.terminal)
    decision = attempt.decision
    # However the attempt stopped, a plan that was accepted stands.
    if chosen and chosen.tool == "submit_plan":
        plan = await context.worker.store.facts.value(chosen.value, Plan)
        shown = as_blueprint(plan) if plan.blueprint else ""
        return context.result("ok", plan.title, Detail(output={"plan": chosen.value, "shown": shown}))
    if stop.kind in ("budget", "provider", "operator", "approval", "interrupted"):
        return await agent.advance(context, step)
    if decision:
        fresh = Search(returned=search.returned, templates=search.templates)
        return await _go_on(
            context,
            catalog.note("clarified", text=decision.text),
            fresh,
            context.definition.agents[context.path].max_turns,
        )
    if chosen and chosen.tool == "request_clarification":
        return await context.wait("question", chosen.value, ["answer"])
    if chosen:
        return context.failure("blocker", chosen.value)
    if stop.kind == "failed" and stop.code != "max_turns":
        return context.failure("timeout" if stop.code == "timeout" else "loop_error", stop.text)
    if search.nudged:
        return context.failure(
            "no_outcome", "the planner gave no plan, question or blocker, even when nudged"
        )
    return await _go_on(
        context, catalog.note("nudge", count=NUDGED_REQUESTS), search.but(nudged=True), NUDGED_REQUESTS
    )


async def _prepare(context: StepContext) -> AgentReady:
    planning = context.definition.planning
    assert planning
    brief = (await context.worker.store.facts.blob(planning.prompt)).decode()
    # The brief has this run's own constraints and notes already.
    unsaid = [
        statement for statement in context.run.statements(only_read=True) if statement.text not in brief
    ]
    if unsaid:
        brief += "\n\n" + from_people(unsaid)
    feedback = await context.run.scopes.feedback("")
    if feedback:
        before = (await accepted_plan(context.run)).model_dump_json(exclude_defaults=True)
        brief += "\n\n" + catalog.note("sent_back", plan=before, feedback=feedback)
    planner = context.definition.agents[context.path]
    ready = await agent.begin(
        context,
        planner,
        planner_prompt(context, planner),
        planner_tools(planner),
        brief,
    )
    memory = context.facts.blob(Search(templates=planning.templates))
    return ready.but(
        guards=ready.guards.but(deadline=planning.timeout), cursor=ready.cursor.but(memory=memory)
    )


async def _go_on(context: StepContext, text: str, search: Search, turns: int) -> AgentReady:
    """Continue the planner's conversation with `text`. A nudge gets the time that is left; an answer resets it."""
    ready = context.attempt.agent
    cursor = context.attempt.cursor
    assert ready and cursor
    head = cursor.head
    conversation = await context.worker.store.facts.conversation(context.facts.family, cursor.head)
    reply = messages.last_reply(conversation)
    for call in (
        messages.calls_in(conversation[reply])[len(conversation) - reply - 1 :] if cursor.pending else ()
    ):
        head = context.facts.message(head, messages.tool_result(call, catalog.note("search_closed"), True))
    if context.attempt.decision:
        cursor = await pin(context.worker.store, context.facts, cursor, text)
    moved = cursor.with_limits_reset().but(
        head=context.facts.message(head, messages.user(text)), memory=context.facts.blob(search), pending=None
    )
    return ready.but(
        guards=ready.guards.but(max_turns=turns),
        cursor=moved.but(elapsed=cursor.elapsed if search.nudged else 0),
    )


async def accepted_plan(run: RunContext) -> Plan:
    return await run.worker.store.facts.value(
        (await run.scopes.names(""))["steps"][PLANNER_STEP]["output"]["plan"], Plan
    )


async def log_finish(worker: WorkerContext, journal: FoldedJournal) -> None:
    """Log a summary of a planner run. Text that a model wrote goes only under `prose`, which can be turned off."""
    stops: list[Stop] = []
    searches: dict[int, Search] = {}
    answers = 0
    for entry in journal.entries:
        # An answer starts the record of calls afresh.
        answers += entry.kind == "decided" and entry.action == "answer"
        if isinstance(entry, AgentReturned) and entry.cursor.memory:
            if entry.stop:
                stops.append(entry.stop)
            searches[answers] = await worker.store.facts.value(entry.cursor.memory, Search)
    calls = [call for search in searches.values() for call in search.terminal]
    issues = [issue for call in calls for issue in call.issues][:_LOGGED]
    log.info(
        "planner finished",
        run=journal.position.run,
        outcome=outcome_of(journal.position),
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
