"""The agent step: prepare an attempt, turn its stops into waits, and judge its result."""

import json
import re
from typing import Any

from towpath import catalog
from towpath.activities.agent.engines import engine_of
from towpath.activities.agent.provider import messages
from towpath.activities.agent.tools.declarations import tools_for
from towpath.activities.run.context import NextEntry, StepContext
from towpath.contracts.errors import InvalidInput
from towpath.contracts.names import OUT_FOLDER, SPEC_FOLDER
from towpath.contracts.pipeline.steps import AgentStep
from towpath.contracts.roles import Agent
from towpath.contracts.run.agent import AgentConfig, Cursor, Guards, Stop
from towpath.contracts.run.attempt_ids import path_of
from towpath.contracts.run.journal import AgentReady, Decided, Detail, Finished, Result, Steered
from towpath.contracts.run.workspace import Place, snapshot_of
from towpath.contracts.text import clip, preview
from towpath.language.templates import references

_BINDING = ("blocked", "blocker")
_FILES_IN_STATE = 10


async def advance(context: StepContext, step: AgentStep) -> NextEntry:
    attempt = context.attempt
    stop = attempt.stop
    decision = attempt.decision
    if not (attempt.agent and attempt.cursor and stop):
        return await _prepare(context, step)
    if decision:
        return attempt.agent.but(cursor=_with_decision(attempt.cursor, stop, decision))
    match stop.kind:
        case "done":
            return await _result_of(context, step, stop)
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
        case "budget" | "provider":
            return await context.wait(stop.kind, stop.text, ["resume"])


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
    agent = await _with_model(context, definition.agents[context.path])
    store = await context.file_store(step)
    untouched = snapshot_of(context.workspace).tree == definition.source.origin.tree
    if definition.environment.setup and untouched:
        # Before the first call, so that a broken setup costs nothing.
        async with context.open_checkout() as checkout:
            failure = await checkout.set_up()
        if failure:
            return await context.wait("operator", f"setup failed:\n{clip(failure, 3000)}", ["resume"])
    parts = [await context.render(step.prompt)]
    parts += [one.tells for one in (await context.run.scopes.provided(context.scope)).values() if one.tells]
    if not untouched and (diffstat := (await context.run.change(context.workspace)).diffstat):
        parts.append(catalog.note("earlier_work", diffstat=diffstat, base=definition.source.base[:12]))
    feedback = await context.run.scopes.feedback(context.scope)
    if feedback and "feedback" not in references(step.prompt)[0]:
        parts.append(catalog.note("feedback", feedback=feedback))
    parts += [catalog.note("steer", text=text) for text in _heard_by_discarded_tries(context)]
    prompt = "\n\n".join(parts).strip()
    if not prompt:
        return context.failure("template_error", "the prompt is empty")
    program = bool(engine_of(context.worker.settings, agent.engine).dialect)
    system = [_system(agent, definition.checks_in(context.scope), program)]
    scope = definition.environment.scope
    if scope:
        system.append(catalog.note("scope", scope=scope))
    members = definition.source.members
    if members:
        system.append(catalog.note("members", folders=", ".join(f"{member.folder}/" for member in members)))
    if step.drops_changes:
        system.append(catalog.note("stored", folder=OUT_FOLDER) if store else catalog.note("scratch"))
    return begin(context, agent, "\n\n".join(system), tools_for(agent), prompt).but(
        scratch=step.drops_changes
    )


async def _with_model(context: StepContext, agent: Agent) -> Agent:
    model = (await context.render(agent.model_template)).strip() if agent.model_template else ""
    if not re.fullmatch("[!-~]{0,200}", model):
        raise InvalidInput(f'"{preview(model)}" is not the name of a model', "template_error")
    return agent.but(model=model or agent.model)


def _heard_by_discarded_tries(context: StepContext) -> list[str]:
    """A retry is a new conversation, and what people said to the old one still holds."""
    said: list[str] = []
    retrying = False
    unheard = len(context.run.position.steers)
    for entry in context.run.journal.entries:
        if isinstance(entry, Steered):
            said.append(entry.text)
        elif isinstance(entry, Finished) and path_of(entry.attempt) in context.definition.agents:
            retrying = entry.cause == "retry"
            said = said if retrying else []
    return said[: max(len(said) - unheard, 0)] if retrying else []


def begin(
    context: StepContext, agent: Agent, system: str, tools: list[dict[str, Any]], prompt: str
) -> AgentReady:
    definition = context.definition
    facts = context.facts
    root = facts.message(None, {"model": agent.model, "system": system, "tools": tools})
    cursor = Cursor(
        head=facts.message(root, messages.user(prompt)),
        workspace=context.workspace,
        place=Place(queue=context.worker.queue),
        steered=context.run.position.steering.consumed,
    )
    config = facts.blob(
        AgentConfig(
            agent=agent,
            source=definition.source,
            environment=definition.environment,
            planning=definition.planning,
        )
    )
    guards = Guards(max_turns=agent.max_turns, max_repeats=agent.max_repeats, timeout=agent.timeout)
    return AgentReady(attempt=context.attempt.id, brief=config, guards=guards, cursor=cursor)


def _system(agent: Agent, checks: list[str], program: bool) -> str:
    may = agent.permissions
    facts = [
        catalog.note("writable" if may.access == "write" else "read_only"),
        catalog.note("spec_writable" if may.artifacts == "write" else "spec_read_only", folder=SPEC_FOLDER),
        catalog.note("network_on" if may.network else "network_off"),
    ]
    if program:
        facts.append(catalog.note("program_ends"))
    if agent.output is None or not program:
        facts.append(catalog.note("end_by_reply" if agent.output is None else "end_by_submit"))
    else:
        facts.append(catalog.note("end_by_json", schema=json.dumps(agent.output)))
    listed = [catalog.note("checks", commands="\n".join(f"- {check}" for check in checks))] if checks else []
    return "\n\n".join([agent.prompt, catalog.prompt("workspace"), " ".join(facts), *listed])


async def _result_of(context: StepContext, step: AgentStep, stop: Stop) -> Result:
    output = (await context.run.scopes.detail(stop.output)).output
    outcome = "ok"
    for name, test in step.outcomes.items():
        if await context.evaluate(test, output=output):
            outcome = name
            break
    template = "{{ output }}" if step.feedback is None else step.feedback
    feedback = "" if outcome == "ok" else await context.render(template, output=output)
    files = []
    store = await context.file_store(step)
    if store and context.attempt.cursor:
        async with context.open_checkout(context.attempt.cursor.workspace) as checkout:
            files = await store.collect(context.run.id, checkout.directory.worktree.folder)
    rating = output.get("rating") if isinstance(output, dict) else None
    evidence = context.evidence(
        "review", outcome == "ok", stop.text, rating if isinstance(rating, int | float) else None
    ).but(files=files[:_FILES_IN_STATE])
    detail = Detail(output=output, feedback=feedback, files=files)
    return context.result(
        outcome, stop.text, detail, evidence=evidence if step.verdict else None, binding=outcome in _BINDING
    )
