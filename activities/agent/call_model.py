"""One turn: the model replies once."""

from towpath import catalog
from towpath.activities.agent import structured_output
from towpath.activities.agent.effect import Mover
from towpath.activities.agent.engines import engine_of
from towpath.activities.agent.provider import messages, prices
from towpath.activities.agent.provider.anthropic import Reply
from towpath.activities.agent.provider.errors import Fault
from towpath.activities.agent.provider.request import consult
from towpath.activities.agent.tools.declarations import label
from towpath.activities.runtime.context import Host
from towpath.activities.runtime.telemetry import count, span
from towpath.contracts.run.agent import Cursor, Move, Stop, Turn
from towpath.contracts.run.journal import Detail
from towpath.contracts.text import preview

_FULL = 0.85
_LAPSES = 4
_CHARACTERS_A_TOKEN = 2


async def take_turn(host: Host, turn: Turn) -> Move:
    mover = await Mover.at(host, turn)
    if isinstance(mover, Move):
        return mover
    agent = mover.brief.agent
    with span(
        "turn", run=turn.ticket.run, attempt=turn.ticket.attempt, turn=turn.cursor.turn + 1, model=agent.model
    ):
        if (engine := engine_of(host.policy, agent.engine)).dialect:
            from towpath.activities.agent.programs.invocation import invoke

            move = await invoke(mover, engine)
        else:
            move = await _take_turn(mover)
    count("turns", move.cursor.turn - turn.cursor.turn, engine=agent.engine)
    return move


async def _take_turn(mover: Mover) -> Move:
    cursor, agent = mover.turn.cursor, mover.brief.agent
    if cursor.lapses >= _LAPSES:
        text = f"{cursor.lapses} replies in a row were cut off; raise max_output_tokens, or shorten the task"
        return mover.hand_back(Stop(kind="failed", code="no_progress", text=text))
    if cursor.repairs and agent.escalate_to and mover.conversation[0]["model"] != agent.escalate_to:
        cursor = _escalate(mover, cursor, agent.escalate_to)
    window = _window(mover, mover.conversation[0]["model"])
    expected = (
        cursor.context
        + messages.unsent_bytes(mover.conversation) // 3
        + min(agent.max_output_tokens, window // 4)
    )
    if expected > window * _FULL and messages.last_reply(mover.conversation):
        return await _compact(mover, cursor, window)
    for steer in mover.turn.steers:
        mover.say(messages.user(catalog.note("steer", text=steer.text)))
        cursor = cursor.but(steered=steer.number)
    if mover.conversation[-1]["role"] == "assistant" and not cursor.paused:
        mover.say(messages.user(catalog.note("go_on")))
    reply = await consult(
        mover.host, mover.turn, agent, mover.conversation, cursor.context, mover.facts, mover.watch()
    )
    if isinstance(reply, Stop):
        return mover.hand_back(reply)
    if isinstance(reply, Fault):
        if not messages.last_reply(mover.conversation):
            return mover.hand_back(
                Stop(kind="failed", code=reply.code, text=f"the prompt alone is too long ({reply.text})")
            )
        return await mover.commit(cursor.but(context=window, lapses=cursor.lapses + 1))
    context = (
        reply.tokens.total if reply.tokens else cursor.context + messages.unsent_bytes(mover.conversation)
    )
    if reply.stop_reason == "model_context_window_exceeded":
        context = max(context, window)
    return await mover.commit(
        *_hear(mover, cursor.but(turn=cursor.turn + 1, context=context, paused=False), reply)
    )


def _hear(mover: Mover, cursor: Cursor, reply: Reply) -> tuple[Cursor, Stop | None]:
    message, reason = reply.message, reply.stop_reason
    calls, text, schema = messages.calls_in(message), messages.text_in(message), mover.brief.agent.output
    if reason == "refusal":
        # It stays out of the conversation, so that a resume asks afresh.
        return cursor, Stop(
            kind="failed", code="model_refusal", text=f"the model declined: {preview(text, 300)}".strip(": ")
        )
    if calls or text:
        mover.say(message)
    lapsed = cursor.but(lapses=cursor.lapses + 1)
    if reason in ("max_tokens", "model_context_window_exceeded", "schema_enforcement_failed"):
        why = catalog.note("unenforced_call" if reason == "schema_enforcement_failed" else "cut_call")
        for answer in [messages.tool_result(call, why, True) for call in calls] or [
            messages.user(catalog.note("cut_reply"))
        ]:
            mover.say(answer)
        return lapsed, None
    if not (calls or text or cursor.lapses) and reason != "pause_turn":
        # Models sometimes say nothing in mid-task. Only a second silence is taken for the end.
        mover.say(messages.user(catalog.note("go_on")))
        return lapsed, None
    cursor = cursor.but(lapses=0)
    if calls:
        return cursor.but(pending=label(calls[0])), None
    if reason == "pause_turn":
        return cursor.but(paused=True), None
    if schema is None:
        return cursor, Stop(kind="done", text=preview(text), output=mover.facts.blob(Detail(output=text)))
    value, issues = structured_output.accept(text, schema)
    if not issues:
        return cursor, structured_output.done(value, mover.facts)
    mover.say(messages.user(catalog.note("submit_missing")))
    return structured_output.repair(cursor, issues)


def _window(mover: Mover, model: str) -> int:
    return prices.window_of(mover.host.policy, mover.brief.agent.connection, model)


def _escalate(mover: Mover, cursor: Cursor, model: str) -> Cursor:
    root, prompt, *rest = mover.conversation
    mover.start_over(root | {"model": model})
    mover.say(prompt)
    mover.say(
        messages.user(catalog.note("escalated", transcript=messages.transcript(rest, _window(mover, model))))
    )
    return cursor.but(context=0)


async def _compact(mover: Mover, cursor: Cursor, window: int) -> Move:
    """Begin again from the prompt and the model's own notes."""
    root, prompt, *_ = mover.conversation
    # Each lapse was an estimate that proved too hopeful.
    most = int(window * _CHARACTERS_A_TOKEN * 0.7**cursor.lapses)
    question = messages.user(
        catalog.note("summarize", transcript=messages.transcript(mover.conversation[1:], most))
    )
    aside = [root | {"system": catalog.note("summarizer"), "tools": []}, question]
    reply = await consult(mover.host, mover.turn, mover.brief.agent, aside, 0, mover.facts, mover.watch())
    if isinstance(reply, Stop):
        return mover.hand_back(reply)
    if isinstance(reply, Fault) or not (notes := messages.text_in(reply.message)):
        return await mover.commit(cursor.but(lapses=cursor.lapses + 1))
    mover.start_over(root)
    mover.say(prompt)
    mover.say(messages.user(catalog.note("compacted", notes=notes)))
    return await mover.commit(cursor.but(context=0, paused=False))
