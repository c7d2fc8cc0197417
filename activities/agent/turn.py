"""One turn: the model replies once."""

from towpath import catalog
from towpath.activities.agent import structured_output
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.engines import engine_of
from towpath.activities.agent.provider import messages, prices
from towpath.activities.agent.provider.anthropic import ModelReply
from towpath.activities.agent.provider.errors import ProviderError
from towpath.activities.agent.provider.request import request_reply
from towpath.activities.agent.tools.declarations import pending_call
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.runtime.telemetry import count, span
from towpath.contracts.run.agent import AgentInput, AgentResult, Cursor, Stop
from towpath.contracts.run.journal import Detail
from towpath.contracts.text import preview
from towpath.store.facts import Message

_FULL = 0.85
_LAPSES = 4
_CHARACTERS_A_TOKEN = 2


async def take_turn(worker: WorkerContext, request: AgentInput) -> AgentResult:
    effect = await EffectBuilder.load(worker, request)
    if isinstance(effect, AgentResult):
        return effect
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
        text = f"{cursor.lapses} replies in a row were cut off; raise max_output_tokens, or shorten the task"
        return effect.hand_back(Stop(kind="failed", code="no_progress", text=text))
    if cursor.repairs and agent.escalate_to and effect.conversation[0]["model"] != agent.escalate_to:
        cursor = await _escalate(effect, cursor, agent.escalate_to)
    window = _window(effect, effect.conversation[0]["model"])
    expected = (
        cursor.context
        + messages.unsent_bytes(effect.conversation) // 3
        + min(agent.max_output_tokens, window // 4)
    )
    if expected > window * _FULL and messages.last_reply(effect.conversation):
        return await _compact(effect, cursor, window)
    cursor = await effect.add_steering(cursor)
    if effect.conversation[-1]["role"] == "assistant" and not cursor.paused:
        effect.say(messages.user(catalog.note("go_on")))
    reply = await request_reply(
        effect.worker,
        effect.input,
        agent,
        effect.conversation,
        cursor.context,
        effect.facts,
        effect.timeouts(),
    )
    if isinstance(reply, Stop):
        return effect.hand_back(reply)
    if isinstance(reply, ProviderError):
        if not messages.last_reply(effect.conversation):
            return effect.hand_back(
                Stop(kind="failed", code=reply.code, text=f"the prompt alone is too long ({reply.text})")
            )
        return await effect.commit(cursor.but(context=window, lapses=cursor.lapses + 1))
    if reply.tokens:
        context = reply.tokens.total
    else:
        context = cursor.context + messages.unsent_bytes(effect.conversation)
    if reply.stop_reason == "model_context_window_exceeded":
        context = max(context, window)
    return await effect.commit(
        *_apply_reply(effect, cursor.but(turn=cursor.turn + 1, context=context, paused=False), reply)
    )


def _apply_reply(effect: EffectBuilder, cursor: Cursor, reply: ModelReply) -> tuple[Cursor, Stop | None]:
    message = reply.message
    reason = reply.stop_reason
    calls = messages.calls_in(message)
    text = messages.text_in(message)
    schema = effect.config.agent.output
    if reason == "refusal":
        # It stays out of the conversation, so that a resume asks afresh.
        return cursor, Stop(
            kind="failed", code="model_refusal", text=f"the model declined: {preview(text, 300)}".strip(": ")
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


def _window(effect: EffectBuilder, model: str) -> int:
    return prices.window_of(effect.worker.settings, effect.config.agent.connection, model)


async def _escalate(effect: EffectBuilder, cursor: Cursor, model: str) -> Cursor:
    root, prompt, *rest = effect.conversation
    effect.start_over(root | {"model": model})
    await _repeat_instructions(effect, cursor, prompt)
    effect.say(
        messages.user(catalog.note("escalated", transcript=messages.transcript(rest, _window(effect, model))))
    )
    return cursor.but(context=0)


async def _compact(effect: EffectBuilder, cursor: Cursor, window: int) -> AgentResult:
    """Begin again from the prompt and the model's own notes."""
    root, prompt, *_ = effect.conversation
    # Each lapse was an estimate that proved too hopeful.
    most = int(window * _CHARACTERS_A_TOKEN * 0.7**cursor.lapses)
    question = messages.user(
        catalog.note("summarize", transcript=messages.transcript(effect.conversation[1:], most))
    )
    aside = [root | {"system": catalog.note("summarizer"), "tools": []}, question]
    reply = await request_reply(
        effect.worker, effect.input, effect.config.agent, aside, 0, effect.facts, effect.timeouts()
    )
    if isinstance(reply, Stop):
        return effect.hand_back(reply)
    if isinstance(reply, ProviderError) or not (notes := messages.text_in(reply.message)):
        return await effect.commit(cursor.but(lapses=cursor.lapses + 1))
    effect.start_over(root)
    await _repeat_instructions(effect, cursor, prompt)
    effect.say(messages.user(catalog.note("compacted", notes=notes)))
    return await effect.commit(cursor.but(context=0, paused=False))


async def _repeat_instructions(effect: EffectBuilder, cursor: Cursor, prompt: Message) -> None:
    """Begin a conversation again with its prompt and all that people said since. No model's notes stand in."""
    effect.say(prompt)
    pinned = await effect.pinned_text(cursor)
    if pinned:
        effect.say(messages.user(pinned))
