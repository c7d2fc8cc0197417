"""What an agent is told as its attempt begins. The worker adds to the step's prompt all that the agent must know."""

import json
from collections.abc import Sequence

from towpath import catalog
from towpath.activities.agent.engines import engine_of
from towpath.activities.run.context import RunContext, StepContext
from towpath.activities.steps.agent_result import texts_of
from towpath.activities.steps.spec_files import spec_and_its_files
from towpath.activities.workspace.git import trees
from towpath.contracts.names import OUT_FOLDER
from towpath.contracts.pipeline.steps import AgentStep, MapStep
from towpath.contracts.planner.rules import PLANNER_ROLE
from towpath.contracts.roles import Agent
from towpath.contracts.run.agent import HelperPrompts
from towpath.contracts.run.attempt_ids import branch_in, is_visible_from, path_of
from towpath.contracts.run.statements import Statement
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.text import listing
from towpath.language.templates import references


def system_prompt(context: StepContext, step: AgentStep, agent: Agent) -> str:
    definition = context.definition
    parts = _for_any_agent(context, agent)
    branch = branch_in(context.scope)
    owner = definition.pipeline.step(path_of(branch)) if branch else None
    has_whole_change = owner is None or (isinstance(owner, MapStep) and owner.join == "rivals")
    if context.path in definition.writers and has_whole_change and not definition.execution:
        where = "your last reply" if agent.output is None else "a text field of your result"
        parts.append(catalog.note("describe_change", where=where))
        if definition.commit.recent:
            parts.append(catalog.note("recent_subjects", subjects=_bullets(definition.commit.recent)))
    if step.drops_changes:
        parts.append(
            catalog.note("scratch") if step.store is None else catalog.note("stored", folder=OUT_FOLDER)
        )
    return "\n\n".join(filter(None, [*parts, definition.instructions.text]))


def planner_prompt(context: StepContext, planner: Agent) -> str:
    return f"{planner.prompt}\n\n{context.definition.instructions.text}".rstrip()


def helper_prompts(context: StepContext, agent: Agent, prompt: str) -> HelperPrompts:
    def system(helper: Agent, *more: str) -> str:
        parts = [*_for_any_agent(context, helper), *more, context.definition.instructions.text]
        return "\n\n".join(filter(None, parts))

    background = [catalog.note("delegation_background", task=context.definition.task_in(context.scope))]
    statements = context.run.statements(only_read=True)
    if statements:
        background.append(from_people(statements))
    return HelperPrompts(
        delegates={
            name: planner_prompt(context, helper) if name == PLANNER_ROLE else system(helper)
            for name, helper in agent.delegates.items()
        },
        panel=[
            system(member, catalog.note("panel_member", framing=member.purpose)) for member in agent.panel
        ],
        panel_prompt=prompt if agent.panel else "",
        background="\n\n".join(background) if agent.delegates else "",
    )


def _for_any_agent(context: StepContext, agent: Agent) -> list[str]:
    definition = context.definition
    program = bool(engine_of(context.worker.settings, agent.engine).dialect)
    may = agent.permissions
    spec_folder = definition.spec_folder_in(context.scope)
    facts = [
        catalog.note("writable" if may.access == "write" else "read_only"),
        catalog.note("spec_writable" if may.artifacts == "write" else "spec_read_only", folder=spec_folder),
        catalog.note({True: "network_on", "packages": "network_packages", False: "network_off"}[may.network]),
    ]
    if may.access == "write" and definition.environment.setup:
        facts.append(catalog.note("setup_files"))
    if context.worker.sandbox.confined or definition.environment.image:
        facts.append(catalog.note("confined"))
    if program:
        facts.append(catalog.note("program_ends"))
    if agent.output is None:
        facts.append(catalog.note("end_by_reply"))
    elif program:
        facts.append(catalog.note("end_by_json", schema=json.dumps(agent.output)))
    else:
        facts.append(catalog.note("end_by_submit"))
    parts = [agent.prompt, catalog.prompt("workspace"), " ".join(facts)]
    if definition.environment.image:
        parts.append(catalog.note("image"))
    if definition.environment.processes:
        listed = _bullets(
            [f"{name}: {one.command}" for name, one in definition.environment.processes.items()]
        )
        parts.append(catalog.note("processes_for_a_program" if program else "processes", processes=listed))
    if definition.environment.setup:
        parts.append(catalog.note("setup", commands=_bullets(definition.environment.setup)))
    if definition.environment.format and may.access == "write":
        parts.append(catalog.note("format", commands=_bullets(definition.environment.format)))
    checks = definition.checks_in(context.scope)
    if checks:
        parts.append(catalog.note("checks", commands=_bullets(checks)))
    if definition.environment.scope:
        parts.append(catalog.note("scope", scope=definition.environment.scope))
    if definition.source.members:
        folders = ", ".join(f"{member.folder}/" for member in definition.source.members)
        parts.append(catalog.note("members", folders=folders))
    return parts


async def first_message(
    context: StepContext, step: AgentStep, protect: list[str], criteria: list[str], continued: bool
) -> str:
    """Write the attempt's first message. An agent that is `continued` has its own earlier work before it."""
    run = context.run
    prompt = await context.render(step.prompt)
    parts = [prompt]
    follow_up = run.journal.follow_up
    if follow_up:
        earlier = [] if continued else [catalog.note("earlier_request", prompt=prompt)]
        parts = [catalog.note("follow_up", text=follow_up), *([prompt] if step.verdict else earlier)]
    if not continued:
        parts += await spec_and_its_files(context)
    if criteria:
        numbered = "\n".join(f"{number}. {criterion}" for number, criterion in enumerate(criteria, 1))
        parts.append(catalog.note("criteria", criteria=numbered))
    kinds = await texts_of(run, context.scope, step.must_store)
    if kinds:
        parts.append(catalog.note("must_store", folder=OUT_FOLDER, kinds=", ".join(kinds)))
    parts += [detail.tells for detail in (await run.scopes.provided(context.scope)).values()]
    parts += await _from_the_plan(context)
    before = context.definition.diff_base or context.definition.source.base
    if (
        context.definition.diff_base
        or snapshot_of(context.workspace).tree != context.definition.source.origin.tree
    ):
        diffstat = await trees.diffstat(run.snapshots.git, before, (await run.change(context.workspace)).tree)
        if diffstat:
            parts.append(catalog.note("earlier_work", diffstat=diffstat, base=before[:12]))
    if context.definition.diff_base:
        parts.append(catalog.note("follows_up", base=context.definition.diff_base[:12]))
    if step.verdict or (context.path in context.definition.writers and not continued):
        parts += await _accounts(context, prompt)
    for entry in run.journal.last_writes(context.definition.writers)[-1:] if continued else ():
        formatted = (await run.scopes.detail(entry.result.detail)).formatted
        parts += [catalog.note("formatted", paths=listing(formatted, 50))] if formatted else []
    if step.verdict:
        parts += await _for_a_judge(context)
    if protect and context.definition.agents[context.path].permissions.access == "write":
        parts.append(catalog.note("protects", paths=listing(protect, 50)))
    feedback = await run.scopes.feedback(context.scope)
    if feedback and "feedback" not in references(step.prompt)[0]:
        parts.append(catalog.note("feedback", feedback=feedback))
    statements = run.statements(only_read=True)
    if statements:
        parts.append(from_people(statements))
    return "\n\n".join(part.strip() for part in parts if part.strip())


def from_people(statements: Sequence[Statement]) -> str:
    blocks = []
    for statement in statements:
        heading = catalog.note(
            f"said_{statement.kind}", by=statement.by or "The task's owner", about=statement.about
        )
        blocks.append(f"{heading}\n{statement.text}")
    return catalog.note("from_people", statements="\n\n".join(blocks))


async def _from_the_plan(context: StepContext) -> list[str]:
    briefing = context.definition.briefing
    if briefing is None:
        return []
    accounts = dict(briefing.accounts)
    execution = context.definition.execution
    own = execution.step_of(context.scope) if execution else None
    for need in own.needs if own else ():
        accounts[need] = await _account_of_step(context.run, need)
    parts = [catalog.note("plan_goal", goal=briefing.goal)] if briefing.goal else []
    return parts + [
        catalog.note("dependency", step=name, account=text) for name, text in accounts.items() if text
    ]


async def _account_of_step(run: RunContext, name: str) -> str:
    execution = run.definition.execution
    assert execution

    def belongs(attempt: str) -> bool:
        step = execution.step_of(attempt)
        return step is not None and step.id == name

    return "\n\n".join((await run.accounts(belongs)).values())


async def _accounts(context: StepContext, prompt: str) -> list[str]:
    """Give the accounts of the agents that wrote in this scope's line, unless the step's prompt quotes them."""

    def is_relevant(attempt: str) -> bool:
        return is_visible_from(attempt, context.scope) or not branch_in(context.scope)

    accounts = await context.run.accounts(is_relevant)
    return [
        catalog.note("account", attempt=attempt, account=text)
        for attempt, text in accounts.items()
        if text not in prompt
    ]


async def _for_a_judge(context: StepContext) -> list[str]:
    parts = []
    earlier = [
        entry
        for entry in context.run.journal.results()
        if entry.result.evidence
        and path_of(entry.attempt) == context.path
        and is_visible_from(entry.attempt, context.scope)
    ]
    if earlier:
        parts.append(catalog.note("earlier_review", review=await context.run.output_text(earlier[-1])))
    warnings = await context.run.test_warnings(context.scope, context.workspace)
    if warnings:
        parts.append(catalog.note("test_warnings", warnings=_bullets(warnings)))
    return parts


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
