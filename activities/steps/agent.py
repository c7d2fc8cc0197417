"""The agent step: prepare an attempt, turn its stops into waits, and judge its result."""

import re
from collections.abc import Sequence
from typing import Any

from towpath import catalog
from towpath.activities.agent.engines import check_installed, check_window, engine_of, fit_agent
from towpath.activities.agent.pinned import pin
from towpath.activities.agent.provider import messages
from towpath.activities.agent.tools.toolbox import tools_for
from towpath.activities.run.context import NextEntry, StepContext
from towpath.activities.run.servers import servers_for
from towpath.activities.steps.agent_result import criteria_of, finish_attempt, texts_of
from towpath.activities.steps.prompts import first_message, from_people, helper_prompts, system_prompt
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput
from towpath.contracts.pipeline.steps import AgentStep
from towpath.contracts.roles import Agent
from towpath.contracts.run.abridging import SHORT_TEXT
from towpath.contracts.run.agent import AgentConfig, Cursor, Guards, Stop
from towpath.contracts.run.attempt_ids import branch_in, owner_of, path_of, scope_of, visit_of
from towpath.contracts.run.journal import (
    AgentReady,
    AgentReturned,
    Decided,
    Detail,
    FilesReplaced,
)
from towpath.contracts.run.people import statements_in_decision
from towpath.contracts.run.workspace import Place, snapshot_of
from towpath.contracts.tenants import CAP_REACHED
from towpath.contracts.text import clip, encodable, preview
from towpath.store.facts import Message


async def advance(context: StepContext, step: AgentStep) -> NextEntry:
    attempt = context.attempt
    stop = attempt.stop
    decision = attempt.decision
    if not (attempt.agent and attempt.cursor and stop):
        return await _prepare(context, step)
    if decision and _decides_on(stop, decision):
        cursor = _with_decision(attempt.cursor.but(long_answer=None), stop, decision)
        if cursor.answer and len(cursor.answer) > SHORT_TEXT:
            cursor = cursor.but(
                answer=None, long_answer=context.facts.blob(encodable(cursor.answer).encode())
            )
        statements = statements_in_decision(attempt.wait, decision) if attempt.wait else []
        if statements:
            cursor = await pin(context.worker.store, context.facts, cursor, from_people(statements))
        attached = [*cursor.attached, *decision.attachments][-limits.ATTACHMENTS_SHOWN :]
        return attempt.agent.but(cursor=cursor.but(attached=attached))
    match stop.kind:
        case "done":
            return await finish_attempt(context, step, stop)
        case "blocked":
            return context.result(
                "blocked", stop.text, Detail(output=stop.text, feedback=stop.text), binding=True
            )
        case "failed":
            return context.failure(stop.code, stop.text)
        case "question":
            return await context.wait("question", stop.text, ["answer"], options=stop.options)
        case "approval":
            return await context.wait("approval", stop.text, ["approve", "reject"])
        case "interrupted":
            return await context.wait(
                "interrupted", f"this command was cut off, and may have had effects: {stop.text}", ["resume"]
            )
        case "operator":
            return context.wait_for_the_machine(stop.text)
        case "budget" | "provider":
            reason = CAP_REACHED if stop.code == CAP_REACHED else None
            return await context.wait(stop.kind, stop.text, ["resume"], reason=reason)


def _decides_on(stop: Stop, decision: Decided) -> bool:
    """Tell whether the wait was for the agent's stop. It may have been for a loss, or for trouble of the machine's."""
    if stop.kind in ("question", "approval"):
        return decision.action != "resume"
    return stop.kind not in ("done", "blocked", "failed")


def _with_decision(cursor: Cursor, stop: Stop, decision: Decided) -> Cursor:
    """The answer is part of the next effect's key, so a command that a person releases is a new effect."""
    if stop.kind == "question":
        return cursor.but(answer=decision.text)
    if stop.kind not in ("approval", "interrupted"):
        return cursor.but(answer=None)
    if decision.action == "reject":
        reason = catalog.note("call_rejected", by=decision.by or "someone", text=decision.text)
        return cursor.but(answer=reason, call_allowed=False)
    return cursor.but(answer=decision.wait, call_allowed=True)


async def _prepare(context: StepContext, step: AgentStep) -> NextEntry:
    definition = context.definition
    shared = definition.rival_starts.get(context.path)
    if shared and visit_of(context.attempt.id) == 1:
        return (await context.worker.store.facts.value(shared, AgentReady)).but(attempt=context.attempt.id)
    agent = await _with_templates(context, definition.agents[context.path])
    # A store that does not exist must fail before the agent is paid.
    await context.file_store(step)
    failure = await _fault_on_the_base(context, agent)
    if failure:
        return await context.wait("operator", clip(failure, 3000), ["resume"])
    system = system_prompt(context, step, agent)
    tools = tools_for(agent)
    earlier = None
    can_continue = engine_of(context.worker.settings, agent.engine).keeps_conversation(
        context.worker.settings
    )
    sent_back = _sent_back_from_outside(context) if can_continue else None
    if sent_back or (step.conversation == "continue" and can_continue):
        # A follow-up keeps the conversation even if a later release would word its system prompt otherwise.
        root = None if sent_back and sent_back.follow_up else _root(agent, system, tools)
        earlier = await _earlier_conversation(context, root, unfinished_too=sent_back is not None)
    protect = await _protected(context)
    criteria = await criteria_of(context, step)
    prompt = await first_message(context, step, protect, criteria, continued=earlier is not None)
    if not prompt:
        return context.failure("template_error", "the prompt is empty")
    ready = await begin(context, agent, system, tools, prompt, protect, earlier)
    return ready.but(scratch=step.drops_changes)


async def _fault_on_the_base(context: StepContext, agent: Agent) -> str | None:
    """Get the project's environment ready before the first call, so that a broken one costs nothing."""
    environment = context.definition.environment
    on_base = snapshot_of(context.workspace).tree == context.definition.source.origin.tree
    if not (on_base and (environment.needs_preparing or environment.processes)):
        return None
    async with context.directories.open("agent", context.workspace) as checkout:
        failure = await checkout.set_up()
        if failure:
            return f"setup failed:\n{failure}"
        # The task may be to mend a process, so a person who has seen its failure can go on regardless.
        agents = context.definition.agents
        is_first = not any(path_of(entry.attempt) in agents for entry in context.run.journal.results())
        if environment.processes and is_first and not context.attempt.waits:
            return (await checkout.start_processes(agent.permissions.network))[1]
    return None


async def _protected(context: StepContext) -> list[str]:
    """List what the project, this step and the steps around it protect."""
    protect = list(context.definition.environment.protect)
    attempt = context.attempt.id
    while attempt:
        scope = scope_of(attempt)
        setting = context.definition.pipeline.step(path_of(attempt)).protected
        for text in await texts_of(context.run, scope, setting):
            # An expression lists paths, so its `index.js` is one file, and not that name in every folder.
            is_bare_name = isinstance(setting, str) and re.fullmatch(r"[^/*?]+", text)
            protect.append(f"/{text}" if is_bare_name else text)
        attempt = owner_of(scope)
    return list(dict.fromkeys(protect))


def _sent_back_from_outside(context: StepContext) -> FilesReplaced | None:
    """Give the entry with which a follow-up or a reload began, if this is the first writer since."""
    writers = context.definition.writers
    if context.path not in writers:
        return None
    for entry in reversed(context.run.journal.entries):
        if isinstance(entry, FilesReplaced) and entry.restart_agents:
            return entry
        if isinstance(entry, AgentReady) and path_of(entry.attempt) in writers:
            break
    return None


async def _earlier_conversation(
    context: StepContext, root: Message | None, unfinished_too: bool
) -> Cursor | None:
    """Find the latest conversation of the same role in this branch, if it has that model, prompt and tools."""
    agents = context.definition.agents
    facts = context.worker.store.facts
    for entry in reversed(context.run.journal.standing()):
        if not isinstance(entry, AgentReturned) or not (
            unfinished_too or (entry.stop and entry.stop.kind == "done")
        ):
            continue
        same_branch = context.run.journal.home_of(entry.attempt) == branch_in(context.attempt.id)
        if same_branch and agents[path_of(entry.attempt)].prompt == agents[context.path].prompt:
            cursor = await _last_whole_turn(context, entry)
            if cursor and root in (None, (await facts.conversation(context.facts.family, cursor.head))[0]):
                return cursor
            return None
    return None


async def _last_whole_turn(context: StepContext, entry: AgentReturned) -> Cursor | None:
    """A conversation cannot go on after a tool call that has no result."""
    if entry.cursor.pending is None:
        return entry.cursor
    results = await context.worker.store.facts.agent_results(
        "", entry.attempt, entry.cursor.trail, live=False
    )
    return next((result.cursor for result, _ in reversed(results) if result.cursor.pending is None), None)


def _root(agent: Agent, system: str, tools: list[dict[str, Any]]) -> Message:
    return {"model": agent.model, "system": system, "tools": tools}


async def _with_templates(context: StepContext, agent: Agent) -> Agent:
    """Fill in a model, an engine or a connection that is known only now, and check it as admission would have."""
    chosen = {}
    for name in ("model", "engine", "connection"):
        template = getattr(agent, f"{name}_template")
        value = (await context.render(template)).strip() if template else ""
        if not re.fullmatch("[!-~]{0,200}", value):
            raise InvalidInput(f'"{preview(value)}" is not the name of a {name}', "template_error")
        if value and (name, value) != ("engine", agent.engine):
            chosen[name] = value
    if chosen.keys() <= {"model"}:
        if chosen and agent.engine == "openai":
            check_window(context.worker.settings, agent.but(**chosen))
        return agent.but(**chosen)
    if "engine" in chosen:
        agent = agent.but(model="", connection="")
    agent = fit_agent(context.worker.settings, context.path, agent.but(**chosen), context.run.position.budget)
    check_installed(engine_of(context.worker.settings, agent.engine))
    return agent


async def begin(
    context: StepContext,
    agent: Agent,
    system: str,
    tools: list[dict[str, Any]],
    prompt: str,
    protect: Sequence[str] = (),
    earlier: Cursor | None = None,
) -> AgentReady:
    """Start a conversation, or go on with the one that ended at `earlier`. Turns count from 1 either way."""
    definition = context.definition
    facts = context.facts
    cursor = Cursor(
        head="",
        workspace=context.workspace,
        place=Place(queue=context.worker.queue),
        steered=context.run.position.steering.consumed,
        awaits_panel=bool(agent.panel),
    )
    helpers = helper_prompts(context, agent, prompt)
    if earlier:
        prompt = catalog.note("next_round", prompt=prompt)
        cursor = cursor.but(
            head=earlier.head,
            context=earlier.context,
            cached_at=earlier.cached_at,
            place=earlier.place,
            session=earlier.session,
            played=earlier.played,
        )
        cursor = await pin(context.worker.store, facts, cursor, prompt)
    else:
        cursor = cursor.but(head=facts.message(None, _root(agent, system, tools)))
    config = AgentConfig(
        agent=agent,
        source=definition.source,
        environment=definition.environment.but(protect=list(protect)),
        planning=definition.planning,
        has_servers=bool(await servers_for(context.run, context.attempt.id)),
        checks_follow=definition.pipeline.runs_commands_beside(context.path),
        instruction_folders=definition.instructions.folders,
        attachments=[
            *definition.attachments,
            *(one for said in context.run.statements() for one in said.attachments),
        ],
        helpers=helpers,
        keeps_files=context.step.file_store is not None,
        playback=definition.playback,
    )
    return AgentReady(
        attempt=context.attempt.id,
        brief=facts.blob(config),
        guards=Guards(max_turns=agent.max_turns, max_repeats=agent.max_repeats, timeout=agent.timeout),
        cursor=cursor.but(head=facts.message(cursor.head, messages.user(prompt))),
    )
