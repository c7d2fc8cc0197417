"""An invocation of an agent program. It is one turn and one effect: a crash takes all of it back."""

import json
import re
from collections import deque
from typing import Literal

from towpath import catalog
from towpath.activities.agent import structured_output
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.engines import Engine, check_installed
from towpath.activities.agent.programs.dialects import Ending
from towpath.activities.agent.programs.gateway import Gateway
from towpath.activities.agent.programs.process import run_program
from towpath.activities.agent.progress import report_progress
from towpath.activities.agent.provider import messages
from towpath.activities.agent.tools.jobs import ensure_servers
from towpath.activities.runtime.interruption import interruption, is_contained, policy_for
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.directory_cache import Purpose
from towpath.activities.workspace.grants import secrets_of
from towpath.activities.workspace.sandbox.output import redact
from towpath.contracts.errors import Refused
from towpath.contracts.pipeline.engine_needs import unmet
from towpath.contracts.run.agent import AgentResult, Cursor, Stop
from towpath.contracts.run.journal import Detail
from towpath.contracts.text import clip, encodable, preview
from towpath.store.spending import Bill, Start

_PULSE_EVERY = 5
_MOST_LINES = 20_000
_WORD = re.compile(r"(?m)^[ *#]*(QUESTION|BLOCKED)\**:\**\s*(.+)", re.DOTALL)


class _Narrator:
    """Streams what a program does into the log. Its last words are held back: they may be its reply."""

    def __init__(self, effect: EffectBuilder, timeouts: Timeouts) -> None:
        self.reply = ""
        self.recent: deque[str] = deque(maxlen=20)
        self._effect = effect
        self._timeouts = timeouts
        self._lines = 0
        self._pulsed = -float(_PULSE_EVERY)

    async def tell(self, kind: Literal["model", "call", "result", "event"], text: str) -> None:
        self._timeouts.touch()
        text = encodable(
            redact(text, secrets_of(self._effect.worker.settings, self._effect.config.environment))
        )
        if kind == "model":
            self.reply = f"{self.reply}\n{text}".lstrip("\n")
        elif kind != "event":
            # While a command runs, the program says nothing, and keeps its own time.
            self._timeouts.patient = kind == "call"
            held = self.reply
            self.reply = ""
            await self._log("model", held)
        if kind != "model":
            await self._log(kind, text)
        if kind == "call" and self._timeouts.seconds - self._pulsed >= _PULSE_EVERY:
            self._pulsed = self._timeouts.seconds
            await report_progress(self._effect.worker, self._effect.input, text)

    async def _log(self, kind: str, text: str) -> None:
        request = self._effect.input
        self._lines = self._lines + bool(text)
        if text and self._lines <= _MOST_LINES:
            self.recent.append(f"[{kind}] {preview(text, 300)}")
            await self._effect.worker.store.notes.add(
                request.ticket.run, request.ticket.attempt, request.cursor.turn + 1, kind, text
            )


async def invoke(effect: EffectBuilder, engine: Engine) -> AgentResult:
    worker = effect.worker
    config = effect.config
    ticket = effect.input.ticket
    timeouts = effect.timeouts()
    gateway = Gateway(effect, timeouts)
    try:
        check_installed(engine)
        if config.agent.connection:
            await gateway.real_key()
    except Refused as refusal:
        return effect.hand_back(Stop(kind="provider", code=refusal.code, text=refusal.message))
    lacking = unmet(config.agent, effect.input.budget, engine.abilities(worker.settings))
    if lacking:
        return effect.hand_back(
            Stop(kind="budget", text=f"{config.agent.engine} cannot {' or '.join(lacking)}")
        )
    contained = is_contained(worker, config.agent.permissions.network)
    if (
        await interruption(worker, effect.key, policy_for(config.agent.on_interrupt, contained=contained))
        == "report"
    ):
        effect.say(messages.user(catalog.note("program_interrupted")))
    cursor = await _add_messages_from_people(effect)
    narrator = _Narrator(effect, timeouts)
    if cursor.repairs and config.agent.escalate_to:
        agent = config.agent.but(model=config.agent.escalate_to)
    else:
        agent = config.agent
    if config.checks_follow:
        effect.directories.prepare_for_checks(cursor.workspace)
    pinned = await effect.pinned_text(cursor)
    purpose: Purpose = "agent" if agent.permissions.access == "write" else "copy"
    notes = await ensure_servers(effect)
    async with effect.directories.open(purpose, cursor.workspace) as checkout:
        if checkout.occupant:
            await checkout.undo()
        failure = await checkout.set_up()
        if failure:
            effect.say(messages.user(catalog.note("setup_failed", result=failure)))
        restarted, failure = await checkout.start_processes(agent.permissions.network)
        for note in (*notes, *restarted, *filter(None, [failure])):
            effect.say(messages.user(note))
        # With no gateway to count its calls, the invocation stands for one, of unknown cost.
        model = None if agent.connection else agent.engine
        start = Start(effect.key, ticket.run, "", worker.process_queue, model, ticket.attempt)
        await worker.store.spending.begin(start)
        timeouts.touch()
        ending = await run_program(
            checkout, engine, agent, _prompt(effect, pinned), gateway, narrator.tell, timeouts
        )
        kept = await checkout.keep(agent.permissions, effect.facts, protect=config.environment.protect)
        for note in kept.notes:
            await narrator.tell("event", note)
        cursor = cursor.but(turn=cursor.turn + 1, workspace=checkout.workspace, place=checkout.place)
    if start.model and isinstance(ending, Ending):
        effect.facts.bill = Bill(start.id, ending.tokens, None)
    stop: Stop | None
    if isinstance(ending, Stop):
        stop = ending
    else:
        stop = _failure(agent.engine, ending, gateway, narrator, bool(agent.connection))
    said = catalog.note("program_halted", lines="\n".join(narrator.recent)) if stop else narrator.reply
    effect.say({"role": "assistant", "content": [{"type": "text", "text": said or "(no reply)"}]})
    cursor = cursor.with_dropped(kept.dropped)
    if stop:
        return await effect.commit(cursor, stop)
    if (kept.dropped or kept.left_out) and agent.permissions.access == "write" and not cursor.lapses:
        # A program hears of a write only once it has ended, so it is started once more to deal with that.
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


def _prompt(effect: EffectBuilder, pinned: str) -> str:
    root, task, *since = effect.conversation
    later = [messages.text_in(message) for message in since]
    if messages.last_reply(effect.conversation):
        transcript = messages.transcript(since, 100_000)
        later = [catalog.note("program_again", transcript=transcript)]
        if any(text not in transcript for text in pinned.split("\n\n")):
            later.insert(0, pinned)
    return "\n\n".join([root["system"], messages.text_in(task), *later])


def _failure(
    engine: str, ending: Ending, gateway: Gateway, narrator: _Narrator, metered: bool
) -> Stop | None:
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
