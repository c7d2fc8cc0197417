"""Helpers: the delegates that an agent asks, and the panel that works before it. Each is a child attempt.

A call that needs them is made twice. The first time, it gives their inputs, which the attempt's workflow runs. The
second time, it has their results. Their effects are stored like any others, so if the attempt stops in between, to ask
for them again costs nothing.
"""

import json

from towpath import catalog
from towpath.activities.agent.attachments import attachments_of
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.pinned import pin
from towpath.activities.agent.provider import messages
from towpath.contracts import limits
from towpath.contracts.planner.rendering import as_text
from towpath.contracts.planner.rules import Planning, PlanRules, Search, select_outcome
from towpath.contracts.plans import Plan
from towpath.contracts.roles import Agent
from towpath.contracts.run.agent import (
    AgentInput,
    AgentResult,
    Cursor,
    Guards,
    HelperPrompts,
    HelperResult,
    Stop,
)
from towpath.contracts.run.attempt_ids import attempt_id
from towpath.contracts.run.workspace import Place
from towpath.contracts.text import clip, preview
from towpath.store.facts import Facts


async def hear_panel(effect: EffectBuilder) -> AgentResult:
    """Have each member do the step, and put their results before the agent."""
    cursor = effect.input.cursor
    members = effect.config.agent.panel
    if not effect.input.helped:
        prompt = effect.config.helpers.panel_prompt
        requests = [
            await input_for_helper(
                effect, f"member-{number}", member, effect.config.helpers.panel[number - 1], prompt
            )
            for number, member in enumerate(members, 1)
        ]
        return AgentResult(cursor=cursor, helpers=requests)
    results = [await text_of_helper(effect, one) for one in effect.input.helped]
    if not any(succeeded for _, succeeded in results):
        failure = f"no member of the panel gave a result; the first: {effect.input.helped[0].stop.text}"
        # With a trail of its own, a resumed attempt asks the members afresh.
        return await effect.commit(cursor, Stop(kind="failed", code="step_failed", text=failure))
    parts = [
        catalog.note("panel_result", framing=preview(member.purpose), result=clip(text, 2 * limits.MESSAGE))
        for member, (text, _) in zip(members, results, strict=True)
    ]
    text = catalog.note("panel_results", results="\n".join(parts))
    effect.say(messages.user(text))
    return await effect.commit(
        await pin(effect.worker.store, effect.facts, cursor.but(awaits_panel=False), text)
    )


async def input_for_helper(
    effect: EffectBuilder, name: str, helper: Agent, system: str, prompt: str, plans: bool = False
) -> AgentInput:
    request = effect.input
    facts = Facts(effect.facts.family)
    helper = helper.but(outside=[tool for tool in helper.outside if tool.read_only and not tool.approval])
    config = effect.config.but(
        agent=helper,
        planning=_planning(effect) if plans else None,
        attachments=attachments_of(effect, request.cursor),
        helpers=HelperPrompts(),
        checks_follow=False,
        keeps_files=False,
    )
    tools = effect.worker.kinds[config.run_kind].tools(helper)
    root = facts.message(None, {"model": helper.model, "system": system, "tools": tools})
    cursor = Cursor(
        head=facts.message(root, messages.user(prompt)),
        workspace=request.cursor.workspace,
        trail=effect.key,
        place=Place(queue=effect.worker.queue),
        memory=facts.blob(Search()) if plans else None,
    )
    parent = request.ticket.attempt
    ticket = request.ticket.but(
        attempt=attempt_id(parent, name, max(request.cursor.turn, 1)), brief=facts.blob(config), parent=parent
    )
    await effect.worker.store.facts.save(facts)
    guards = Guards(max_turns=helper.max_turns, max_repeats=helper.max_repeats, timeout=helper.timeout)
    return request.but(ticket=ticket, cursor=cursor, guards=guards, steers=[], helped=[], passed_over="")


def _planning(effect: EffectBuilder) -> Planning:
    """A delegated plan is checked as any is, but it is carried out by the agent that asked for it."""
    rules = PlanRules(
        subject="repository", roles=["coder"], templates=["fix"], ceiling=effect.worker.settings.resources
    )
    return Planning(ground=rules, snapshot="", parent=None, facts=[], prompt="", templates={}, timeout=0)


async def text_of_helper(effect: EffectBuilder, result: HelperResult) -> tuple[str, bool]:
    """Give what a helper came to, and whether that is an answer."""
    facts = effect.worker.store.facts
    reason = result.stop.text
    if result.memory:
        chosen = select_outcome((await facts.value(result.memory, Search)).terminal)
        if chosen and chosen.tool == "submit_plan":
            return as_text(await facts.value(chosen.value, Plan)), True
        reason = chosen.value if chosen else reason
    elif result.stop.kind == "done":
        output = (await facts.detail(result.stop.output)).output
        return output if isinstance(output, str) else json.dumps(output, indent=1, ensure_ascii=False), True
    return catalog.note("helper_failed", reason=reason), False
