"""One turn: the model replies once."""

import re
import time

from towpath import catalog
from towpath.activities.agent import attachments, compaction, structured_output
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.engines import engine_of
from towpath.activities.agent.helpers import hear_panel
from towpath.activities.agent.provider import messages, models, output_limit
from towpath.activities.agent.provider.errors import ProviderError
from towpath.activities.agent.provider.reply import ModelReply
from towpath.activities.agent.provider.request import call_for, request_reply
from towpath.activities.agent.tools.toolbox import pending_call
from towpath.activities.runtime.telemetry import count, span
from towpath.contracts.run.agent import AgentResult, Cursor, Stop
from towpath.contracts.run.journal import Detail
from towpath.contracts.text import preview

_LAPSES = 4
_CALL_AS_TEXT = re.compile(r"(?<![`\"'])(<tool_call>\s*[{<]|<function=\w+>|\[TOOL_CALLS\])")
"""How a local model's call looks if its server has failed to read it as one."""


async def take_turn(effect: EffectBuilder) -> AgentResult:
    worker = effect.worker
    request = effect.input
    if request.cursor.awaits_panel:
        return await hear_panel(effect)
    agent = effect.config.agent
    with span(
        "turn",
        run=request.ticket.run,
        attempt=request.ticket.attempt,
        turn=request.cursor.turn + 1,
        model=agent.model,
    ):
        engine = engine_of(worker.settings, agent.engine)
        if engine.dialect:
            from towpath.activities.agent.programs.invocation import invoke

            result = await invoke(effect, engine)
        else:
            result = await _take_turn(effect)
    count("turns", result.cursor.turn - request.cursor.turn, engine=agent.engine)
    return result


async def _take_turn(effect: EffectBuilder) -> AgentResult:
    cursor = effect.input.cursor
    agent = effect.config.agent
    if cursor.lapses >= _LAPSES:
        text = f"{cursor.lapses} replies in a row were cut off or unusable; raise max_output_tokens, or see the log"
        return effect.hand_back(Stop(kind="failed", code="no_progress", text=text))
    if cursor.played:
        cursor = await compaction.after_playback(effect, cursor)
    if cursor.repairs and agent.escalate_to:
        fallback = models.fallback_for(effect.worker.settings, agent.connection, agent.escalate_to)
        if effect.conversation[0]["model"] not in (agent.escalate_to, fallback):
            cursor = await compaction.hand_to(effect, cursor, agent.escalate_to, "escalated")
    window = effect.window
    limit = output_limit.wanted(agent, cursor, effect.model_facts, window)
    if compaction.is_due(effect, cursor, min(limit, window // 4)):
        return await compaction.compact(effect, cursor, limit)
    cursor = await effect.add_steering(cursor)
    await attachments.show_new(effect, cursor)
    if effect.conversation[-1]["role"] == "assistant" and not cursor.paused:
        effect.say(messages.user(catalog.note("go_on")))
    max_tokens = output_limit.within_window(limit, window, compaction.tokens_used(effect, cursor))
    cursor = cursor.but(cached_at=int(time.time()))
    reply = await request_reply(effect, call_for(effect, effect.conversation, max_tokens), cursor.context)
    if isinstance(reply, Stop):
        return effect.hand_back(reply)
    if isinstance(reply, ProviderError):
        return await _after_refusal(effect, cursor, reply)
    fallback = models.fallback_for(effect.worker.settings, agent.connection, effect.conversation[0]["model"])
    if reply.stop_reason == "refusal" and fallback:
        return await _after_declining(effect, cursor, fallback, reply)
    if reply.tokens:
        context = reply.tokens.total
    else:
        context = cursor.context + messages.unsent_bytes(effect.conversation)
    if reply.stop_reason == "model_context_window_exceeded":
        context = max(context, window)
    if reply.stop_reason == "max_tokens":
        cursor = output_limit.after_a_cut(agent, cursor, limit)
    return await effect.commit(
        *apply_reply(effect, cursor.but(turn=cursor.turn + 1, context=context, paused=False), reply)
    )


async def _after_declining(
    effect: EffectBuilder, cursor: Cursor, fallback: str, reply: ModelReply
) -> AgentResult:
    """Harmless work can trip a model's classifiers. The provider's advice is to ask another model."""
    ticket = effect.input.ticket
    why = f" ({preview(reply.refusal)})" if reply.refusal else ""
    event = f"{effect.conversation[0]['model']} declined{why}, so {fallback} takes over"
    await effect.worker.store.notes.add(ticket.run, ticket.attempt, cursor.turn + 1, "event", event)
    return await effect.commit(await compaction.hand_to(effect, cursor, fallback, "played"))


async def _after_refusal(effect: EffectBuilder, cursor: Cursor, refusal: ProviderError) -> AgentResult:
    """Have the next turn ask for a shorter reply or a valid call, or compact first."""
    if refusal.remedy == "correct":
        effect.say(messages.user(catalog.note("call_refused", why=refusal.text)))
        return await effect.commit(cursor.but(lapses=cursor.lapses + 1))
    if refusal.suspects_conversation:
        cursor = cursor.but(refused_at=cursor.turn)
    if refusal.longest_reply:
        return await effect.commit(cursor.but(output_limit=refusal.longest_reply))
    if not messages.last_reply(effect.conversation):
        text = f"the prompt alone is too long ({refusal.text})"
        return effect.hand_back(Stop(kind="failed", code=refusal.code, text=text))
    return await effect.commit(cursor.but(context=effect.window, lapses=cursor.lapses + 1))


def apply_reply(effect: EffectBuilder, cursor: Cursor, reply: ModelReply) -> tuple[Cursor, Stop | None]:
    message = reply.message
    reason = reply.stop_reason
    calls = messages.calls_in(message)
    text = messages.text_in(message)
    schema = effect.config.agent.output
    if reason == "refusal":
        # It stays out of the conversation, so that a resume asks afresh.
        said = [preview(one, 400) for one in (reply.refusal, text) if one]
        return cursor, Stop(
            kind="failed", code="model_refusal", text=": ".join(["the model declined", *said])
        )
    if calls or text:
        effect.say(message)
    lapsed = cursor.but(lapses=cursor.lapses + 1)
    if reason in ("max_tokens", "model_context_window_exceeded", "schema_enforcement_failed"):
        why = catalog.note("unenforced_call" if reason == "schema_enforcement_failed" else "cut_call")
        for answer in [messages.tool_result(call, why, True) for call in calls] or [
            messages.user(catalog.note("cut_reply"))
        ]:
            effect.say(answer)
        return lapsed, None
    if not calls and _CALL_AS_TEXT.search(text):
        effect.say(messages.user(catalog.note("call_as_text")))
        return lapsed, None
    if not (calls or text or cursor.lapses) and reason != "pause_turn":
        # Models sometimes say nothing in mid-task. Only a second silence is taken for the end.
        effect.say(messages.user(catalog.note("go_on")))
        return lapsed, None
    cursor = cursor.but(lapses=0)
    if calls:
        return cursor.but(pending=pending_call(calls[0])), None
    if reason == "pause_turn":
        return cursor.but(paused=True), None
    if schema is None:
        return cursor, Stop(kind="done", text=preview(text), output=effect.facts.blob(Detail(output=text)))
    value, issues = structured_output.accept(text, schema)
    if not issues:
        return cursor, structured_output.done(value, effect.facts)
    effect.say(messages.user(catalog.note("submit_missing")))
    return structured_output.repair(cursor, issues)
