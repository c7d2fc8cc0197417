"""An invocation of an agent program, from its start to its end. `turns.py` stores the turns in between."""

import asyncio
import json
import re
import tempfile
from pathlib import Path

from towpath import catalog
from towpath.activities.agent import structured_output
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.engines import Engine, check_installed, check_metered
from towpath.activities.agent.programs.dialects import Ending
from towpath.activities.agent.programs.gateway import Gateway, real_key
from towpath.activities.agent.programs.launch import prepare
from towpath.activities.agent.programs.narrator import Narrator
from towpath.activities.agent.programs.process import run_program
from towpath.activities.agent.programs.turns import ProgramTurns
from towpath.activities.agent.provider import messages
from towpath.activities.agent.provider.billing import check_key_is_rested, paying_key
from towpath.activities.connections.keys import connection_of, url_of
from towpath.activities.run.interruption import interruption, invocation_key, is_contained, policy_for
from towpath.activities.workspace import unadded
from towpath.activities.workspace.checkout import Checkout
from towpath.activities.workspace.directory_cache import Purpose
from towpath.activities.workspace.kept import Kept
from towpath.activities.workspace.machine_trouble import trouble_in
from towpath.contracts.errors import Refused
from towpath.contracts.pipeline.engine_needs import unmet
from towpath.contracts.roles import OnInterrupt
from towpath.contracts.run.agent import AgentResult, Cursor, Stop
from towpath.contracts.run.journal import Detail
from towpath.contracts.text import clip, preview
from towpath.git import GitError
from towpath.store.spending import Bill, Start

_WORD = re.compile(r"(?m)^[ *#]*(QUESTION|BLOCKED)\**:\**\s*(.+)", re.DOTALL)


async def invoke(effect: EffectBuilder, engine: Engine) -> AgentResult:
    config = effect.config
    permissions = config.agent.permissions
    stop = await _why_not(effect, engine)
    if stop:
        return AgentResult(cursor=effect.input.cursor.but(echo=""), stop=stop)
    cursor = await _add_messages_from_people(effect)
    if config.checks_follow:
        effect.directories.warm_caches(cursor.workspace)
    purpose: Purpose = "agent" if permissions.access == "write" else "copy"
    notes = await effect.ensure_servers()
    turns = None
    try:
        async with effect.directories.open(purpose, cursor.workspace) as checkout:
            if checkout.occupant:
                await checkout.undo()
            if cursor.place.directory != checkout.directory.id:
                await unadded.put_back(checkout, effect.worker.store, cursor.unadded)
            failure = await checkout.set_up()
            if failure:
                effect.say(messages.user(catalog.note("setup_failed", result=failure)))
            restarted, failure = await checkout.start_processes(permissions.network)
            for note in (*notes, *restarted, *filter(None, [failure])):
                effect.say(messages.user(note))
            turns = ProgramTurns(effect, cursor, checkout)
            with tempfile.TemporaryDirectory(
                dir=checkout.directory.root, ignore_cleanup_errors=True
            ) as scratch:
                return await _run(turns, engine, checkout, Path(scratch))
    except asyncio.CancelledError:
        # The turns so far are stored, so their cursor must reach the workflow, which then acts on the cancellation.
        if turns and turns.latest:
            return turns.latest
        raise
    except (OSError, GitError) as error:
        trouble = trouble_in(error)
        if not trouble:
            raise
        return AgentResult(
            cursor=turns.latest.cursor if turns and turns.latest else cursor,
            stop=Stop(kind="operator", text=trouble),
        )


async def _why_not(effect: EffectBuilder, engine: Engine) -> Stop | None:
    worker, agent = effect.worker, effect.config.agent
    try:
        check_installed(engine)
        tenant = (await worker.store.tenants.marks(effect.input.ticket.run)).tenant
        if tenant and await worker.store.tenants.caps_spend(tenant):
            check_metered(worker.settings, agent, tenant)
        if agent.connection:
            url = url_of(connection_of(worker.settings, agent.connection))
            await check_key_is_rested(worker, paying_key(url, await real_key(effect)))
    except Refused as refusal:
        return Stop(kind="provider", code=refusal.code, text=refusal.message)
    lacking = unmet(agent, effect.input.budget, engine.abilities(worker.settings))
    if lacking:
        return Stop(kind="budget", text=f"{agent.engine} cannot {' or '.join(lacking)}")
    match await interruption(worker, effect.key, _policy(effect)):
        case "report":
            effect.say(messages.user(catalog.note("program_interrupted")))
        case "ask":
            return Stop(kind="interrupted", text=f"{agent.engine}, in turn {effect.input.cursor.turn + 1}")
    return None


def _policy(effect: EffectBuilder) -> OnInterrupt:
    agent = effect.config.agent
    return policy_for(agent.on_interrupt, contained=is_contained(effect.worker, agent.permissions.network))


async def _run(turns: ProgramTurns, engine: Engine, checkout: Checkout, scratch: Path) -> AgentResult:
    effect = turns.effect
    worker, agent, ticket = effect.worker, effect.config.agent, effect.input.ticket
    timeouts = effect.timeouts()
    gateway = Gateway(turns, timeouts)
    narrator = Narrator(turns, timeouts)
    launch = await prepare(turns, engine, gateway.key, scratch)
    # With no gateway to count its calls, the invocation stands for one, of unknown cost.
    model = None if agent.connection else agent.engine
    start = Start(invocation_key(effect.key), ticket.run, "", worker.process_queue, model, ticket.attempt)
    await worker.store.spending.begin(start)
    if not turns.folder:
        await turns.begin_turn()
    timeouts.touch()
    ending = await run_program(checkout, engine, agent.permissions, launch, gateway, narrator.tell, timeouts)
    if turns.folder and gateway.halt.done():
        await checkout.undo()
        return await _at_last_turn(turns, gateway.halt.result())
    kept = await turns.keep(in_mid_turn=False)
    for note in kept.notes:
        await narrator.tell("event", note)
    stop = ending if isinstance(ending, Stop) else None
    if isinstance(ending, Ending):
        stop = _failure(agent.engine, ending, gateway, narrator, bool(agent.connection))
        if start.model:
            turns.effect.facts.bill = Bill(start.id, ending.tokens, None)
    return await _end(turns, stop, kept, narrator)


async def _at_last_turn(turns: ProgramTurns, stop: Stop | None) -> AgentResult:
    """The gateway has ended the program, which will go on from its last stored turn."""
    effect = turns.effect
    if stop is None:
        return turns.latest or await effect.commit(turns.cursor)
    if turns.has_reply and _policy(effect) != "rerun" and stop.kind not in ("approval", "interrupted"):
        effect.say(messages.user(catalog.note("program_interrupted")))
    return await _commit_stopped(effect, turns.cursor, stop)


async def _commit_stopped(effect: EffectBuilder, cursor: Cursor, stop: Stop) -> AgentResult:
    """A helper goes through its stored effects again after a wait, so the reason for the wait is not among them."""
    if effect.input.ticket.parent and stop.kind in ("budget", "provider"):
        return (await effect.commit(cursor)).but(stop=stop)
    return await effect.commit(cursor, stop)


async def _end(turns: ProgramTurns, stop: Stop | None, kept: Kept, narrator: Narrator) -> AgentResult:
    effect, cursor = turns.effect, turns.cursor
    said = catalog.note("program_halted", lines="\n".join(narrator.recent)) if stop else narrator.reply
    effect.say({"role": "assistant", "content": [{"type": "text", "text": said or "(no reply)"}]})
    if stop:
        return await _commit_stopped(effect, cursor, stop)
    if (
        (kept.dropped or kept.left_out)
        and effect.config.agent.permissions.access == "write"
        and not cursor.lapses
    ):
        # The program has not heard of these writes, so it is started once more to deal with them.
        effect.say(messages.user("\n".join(kept.notes)))
        return await effect.commit(cursor.but(lapses=1))
    return await effect.commit(*_apply_reply(effect, cursor, said))


async def _add_messages_from_people(effect: EffectBuilder) -> Cursor:
    """Take in what people have said since the last invocation."""
    cursor = effect.input.cursor
    last = effect.conversation[-1]
    if cursor.answer and last["role"] == "assistant" and _WORD.search(messages.text_in(last)):
        effect.say(messages.user(cursor.answer))
    return await effect.add_steering(cursor)


def _failure(engine: str, ending: Ending, gateway: Gateway, narrator: Narrator, metered: bool) -> Stop | None:
    if gateway.fault and (ending.failure or not gateway.answered):
        waits = gateway.fault.remedy in ("retry", "wait")
        return Stop(kind="provider" if waits else "failed", code=gateway.fault.code, text=gateway.fault.text)
    if ending.failure:
        return Stop(
            kind="failed", code="program_failed", text=f"{engine} failed: {preview(ending.failure, 800)}"
        )
    if not (gateway.answered if metered else narrator.reply or narrator.recent):
        said = f"; it said: {preview(narrator.reply, 300)}" if narrator.reply else ""
        return Stop(
            kind="failed",
            code="no_model_work",
            text=f"{engine} reported success, but no model did any work{said}",
        )
    return None


def _apply_reply(effect: EffectBuilder, cursor: Cursor, text: str) -> tuple[Cursor, Stop | None]:
    word = _WORD.search(text)
    if word:
        return cursor, Stop(kind="question" if word[1] == "QUESTION" else "blocked", text=clip(word[2], 4000))
    schema = effect.config.agent.output
    if schema is None:
        return cursor, Stop(kind="done", text=preview(text), output=effect.facts.blob(Detail(output=text)))
    value, issues = structured_output.accept(text, schema)
    if not issues:
        return cursor, structured_output.done(value, effect.facts)
    effect.say(
        messages.user(catalog.note("json_invalid", issues=json.dumps(issues, indent=1, ensure_ascii=False)))
    )
    return structured_output.repair(cursor, issues)
