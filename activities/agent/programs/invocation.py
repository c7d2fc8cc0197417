"""An invocation of an agent program. It is one turn and one effect: a crash takes all of it back."""

import json
import re
from collections import deque
from typing import Literal

from towpath import catalog
from towpath.activities.agent import structured_output
from towpath.activities.agent.effect import Mover
from towpath.activities.agent.engines import Engine, check_installed
from towpath.activities.agent.programs.dialects import Ending
from towpath.activities.agent.programs.gateway import Gateway
from towpath.activities.agent.programs.process import run_program
from towpath.activities.agent.progress import pulse
from towpath.activities.agent.provider import messages
from towpath.activities.runtime.timeouts import Watch
from towpath.activities.workspace.checkout import bench_for, secrets_of
from towpath.activities.workspace.sandbox.output import redact
from towpath.contracts.errors import Refused
from towpath.contracts.pipeline.engine_needs import unmet
from towpath.contracts.run.agent import Cursor, Move, Stop
from towpath.contracts.run.journal import Detail
from towpath.contracts.run.workspace import Place
from towpath.contracts.text import clip, encodable, preview
from towpath.store.spending import Bill, Start

_PULSE_EVERY = 5
_MOST_LINES = 20_000
_WORD = re.compile(r"(?m)^[ *#]*(QUESTION|BLOCKED)\**:\**\s*(.+)", re.DOTALL)


class _Narrator:
    """Streams what a program does into the log. Its last words are held back: they may be its reply."""

    def __init__(self, mover: Mover, watch: Watch) -> None:
        self.reply = ""
        self.recent: deque[str] = deque(maxlen=20)
        self._mover, self._watch, self._lines = mover, watch, 0
        self._pulsed = -float(_PULSE_EVERY)

    async def tell(self, kind: Literal["model", "call", "result", "event"], text: str) -> None:
        self._watch.stir()
        text = encodable(redact(text, secrets_of(self._mover.host.policy, self._mover.brief.environment)))
        if kind == "model":
            self.reply = f"{self.reply}\n{text}".lstrip("\n")
        elif kind != "event":
            # While a command runs, the program says nothing, and keeps its own time.
            self._watch.patient = kind == "call"
            held, self.reply = self.reply, ""
            await self._log("model", held)
        if kind != "model":
            await self._log(kind, text)
        if kind == "call" and self._watch.seconds - self._pulsed >= _PULSE_EVERY:
            self._pulsed = self._watch.seconds
            await pulse(self._mover.host, self._mover.turn, text)

    async def _log(self, kind: str, text: str) -> None:
        turn, self._lines = self._mover.turn, self._lines + bool(text)
        if text and self._lines <= _MOST_LINES:
            self.recent.append(f"[{kind}] {preview(text, 300)}")
            await self._mover.host.store.notes.add(
                turn.ticket.run, turn.ticket.attempt, turn.cursor.turn + 1, kind, text
            )


async def invoke(mover: Mover, engine: Engine) -> Move:
    host, brief, ticket = mover.host, mover.brief, mover.turn.ticket
    gateway = Gateway(mover, watch := mover.watch())
    try:
        check_installed(engine)
        if brief.agent.connection:
            await gateway.real_key()
    except Refused as refusal:
        return mover.hand_back(Stop(kind="provider", code=refusal.code, text=refusal.message))
    if lacking := unmet(brief.agent, mover.turn.budget, engine.abilities(host.policy)):
        return mover.hand_back(
            Stop(kind="budget", text=f"{brief.agent.engine} cannot {' or '.join(lacking)}")
        )
    if await host.store.spending.began(mover.key):
        contained = host.sandbox.confined and not brief.agent.permissions.network
        match brief.agent.on_interrupt or ("rerun" if contained else "report"):
            case "ask":
                return mover.hand_back(Stop(kind="interrupted", text=f"the program {brief.agent.engine}"))
            case "report":
                mover.say(messages.user(catalog.note("program_interrupted")))
    cursor, narrator = _listen(mover), _Narrator(mover, watch)
    agent = (
        brief.agent.but(model=brief.agent.escalate_to)
        if cursor.repairs and brief.agent.escalate_to
        else brief.agent
    )
    async with bench_for(
        host, ticket.run, ticket.attempt, brief.source, brief.environment, cursor.workspace
    ) as bench:
        if failure := await bench.set_up():
            mover.say(messages.user(catalog.note("setup_failed", result=failure)))
        # With no gateway to count its calls, the invocation stands for one, of unknown cost.
        start = Start(mover.key, ticket.run, "", None if agent.connection else agent.engine, ticket.attempt)
        await host.store.spending.begin(start)
        watch.stir()
        ending = await run_program(bench, engine, agent, _prompt(mover), gateway, narrator.tell, watch)
        for note in await bench.keep(agent.permissions, mover.facts):
            await narrator.tell("event", note)
        place = Place(queue=host.queue, directory=bench.directory.id)
        cursor = cursor.but(turn=cursor.turn + 1, workspace=bench.workspace, place=place)
    if start.model and isinstance(ending, Ending):
        mover.facts.bill = Bill(start.id, ending.tokens, None)
    stop = (
        ending
        if isinstance(ending, Stop)
        else _failure(agent.engine, ending, gateway, narrator, bool(agent.connection))
    )
    said = catalog.note("program_halted", lines="\n".join(narrator.recent)) if stop else narrator.reply
    mover.say({"role": "assistant", "content": [{"type": "text", "text": said or "(no reply)"}]})
    return await mover.commit(*((cursor, stop) if stop else _hear(mover, cursor, said)))


def _listen(mover: Mover) -> Cursor:
    """Take in what people have said since the last invocation."""
    cursor, last = mover.turn.cursor, mover.conversation[-1]
    if cursor.answer and last["role"] == "assistant" and _WORD.search(messages.text_in(last)):
        mover.say(messages.user(cursor.answer))
    for steer in mover.turn.steers:
        mover.say(messages.user(catalog.note("steer", text=steer.text)))
        cursor = cursor.but(steered=steer.number)
    return cursor


def _prompt(mover: Mover) -> str:
    root, task, *since = mover.conversation
    later = [messages.text_in(message) for message in since]
    if messages.last_reply(mover.conversation):
        later = [catalog.note("program_again", transcript=messages.transcript(since, 100_000))]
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
        said = f"; it said: {preview(narrator.reply, 300)}" * bool(narrator.reply)
        return Stop(
            kind="failed",
            code="no_model_work",
            text=f"{engine} reported success, but no model did any work{said}",
        )
    return None


def _hear(mover: Mover, cursor: Cursor, text: str) -> tuple[Cursor, Stop | None]:
    if word := _WORD.search(text):
        return cursor, Stop(kind="question" if word[1] == "QUESTION" else "blocked", text=clip(word[2], 4000))
    if (schema := mover.brief.agent.output) is None:
        return cursor, Stop(kind="done", text=preview(text), output=mover.facts.blob(Detail(output=text)))
    value, issues = structured_output.accept(text, schema)
    if not issues:
        return cursor, structured_output.done(value, mover.facts)
    mover.say(
        messages.user(catalog.note("json_invalid", issues=json.dumps(issues, indent=1, ensure_ascii=False)))
    )
    return structured_output.repair(cursor, issues)
