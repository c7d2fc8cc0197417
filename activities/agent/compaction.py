"""Beginning a conversation again: from the model's own notes when it is too long, or for another model."""

import itertools

from towpath import catalog
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.provider import messages, models, output_limit
from towpath.activities.agent.provider.billing import SHORTEST_REPLY
from towpath.activities.agent.provider.errors import ProviderError
from towpath.activities.agent.provider.request import call_for, request_reply
from towpath.contracts import limits
from towpath.contracts.money import Tokens
from towpath.contracts.run.agent import AgentResult, Cursor, Stop
from towpath.contracts.text import clip
from towpath.store.facts import Message

_FULL = 0.85
_PAYS_AT = 150_000
_PRICE_STEPS = (100_000, 128_000)
_BEFORE_A_STEP = 0.88
_ROOM_FOR_A_REPLY = 16_000
_CHARACTERS_A_TOKEN = 2


def tokens_used(effect: EffectBuilder, cursor: Cursor) -> int:
    """Estimate the next request's input."""
    return cursor.context + messages.unsent_bytes(effect.conversation) // 3


def is_due(effect: EffectBuilder, cursor: Cursor, limit: int) -> bool:
    if not messages.last_reply(effect.conversation):
        return False
    images = [one for message in effect.conversation for one in messages.images_in(message)]
    if len(images) > limits.IMAGES_IN_CONVERSATION:
        return True
    if sum(len(one["source"]["data"]) for one in images) > limits.IMAGE_BYTES_IN_CONVERSATION:
        return True
    used = tokens_used(effect, cursor)
    if used + min(limit, _ROOM_FOR_A_REPLY) > effect.window * _FULL:
        return True
    pays_at = effect.config.agent.compact_at or _pays_at(effect, used)
    # The prompt stays whatever happens, so there must be enough besides it for notes to save anything.
    return used > pays_at and cursor.context - _tokens_of_the_start(effect) > pays_at // 3


def _pays_at(effect: EffectBuilder, used: int) -> int:
    """Every turn reads the whole conversation again, and some models charge more for each token past a size."""

    def price(size: int) -> float:
        agent = effect.config.agent
        cost = models.cost_of(
            effect.worker.settings, agent.connection, effect.conversation[0]["model"], Tokens(input=size)
        )
        return (cost or 0) / size

    for size in _PRICE_STEPS:
        if used > size * _BEFORE_A_STEP and price(size + 1000) > 1.2 * price(size - 1000):
            return int(size * _BEFORE_A_STEP)
    return _PAYS_AT


def _tokens_of_the_start(effect: EffectBuilder) -> int:
    start = itertools.takewhile(lambda message: message.get("role") != "assistant", effect.conversation)
    return messages.unsent_bytes(list(start)) // 4


async def compact(effect: EffectBuilder, cursor: Cursor, limit: int) -> AgentResult:
    """Begin again from the prompt and the model's own notes."""
    root, prompt, *rest = effect.conversation
    window = effect.window
    used = tokens_used(effect, cursor)
    if not cursor.lapses and window - used >= min(SHORTEST_REPLY, window // 16):
        # The conversation as it stands is in the provider's cache, so this costs a small part of a new one.
        asking, known = [*effect.conversation, messages.user(catalog.note("hand_over"))], cursor.context
        limit = output_limit.within_window(limit, window, used)
    else:
        # Each lapse was an estimate that proved too hopeful.
        transcript = messages.transcript(
            [prompt, *rest], int(window * _CHARACTERS_A_TOKEN * 0.7**cursor.lapses)
        )
        if cursor.refused_at == cursor.turn and cursor.lapses > 1:
            # The true window may be far smaller than the one that is known.
            transcript = clip(transcript, len(transcript) // 2 ** (cursor.lapses - 1))
        question = messages.user(catalog.note("summarize", transcript=transcript))
        asking, known = [root | {"system": catalog.note("summarizer"), "tools": []}, question], 0
        limit = min(limit, window // 4)
    reply = await request_reply(effect, call_for(effect, asking, limit), known)
    if isinstance(reply, Stop):
        return effect.hand_back(reply)
    if (
        isinstance(reply, ProviderError)
        or reply.stop_reason in ("refusal", "model_context_window_exceeded")
        or (reply.stop_reason == "max_tokens" and not cursor.lapses)
        or messages.calls_in(reply.message)
        or not messages.text_in(reply.message)
    ):
        return await effect.commit(cursor.but(lapses=cursor.lapses + 1))
    await _begin_again(effect, cursor, root, prompt)
    notes = messages.text_in(reply.message)
    if reply.stop_reason == "max_tokens":
        notes += f"\n{catalog.note('notes_cut')}"
    effect.say(messages.user(catalog.note("compacted", notes=notes)))
    return await effect.commit(cursor.but(context=0, paused=False))


async def hand_to(effect: EffectBuilder, cursor: Cursor, model: str, note: str) -> Cursor:
    """Give the work so far to another model, as text in that note."""
    root, prompt, *rest = effect.conversation
    if messages.last_reply(effect.conversation):
        await _begin_again(effect, cursor, root | {"model": model}, prompt)
        effect.say(messages.user(catalog.note(note, transcript=messages.transcript(rest, effect.window))))
    else:
        # With no reply, there is no thinking that is bound to the other model.
        effect.start_over(root | {"model": model})
        for message in (prompt, *rest):
            effect.say(message)
    return cursor.but(context=0)


async def after_playback(effect: EffectBuilder, cursor: Cursor) -> Cursor:
    """A model's thinking is bound to the very messages before it, so recorded replies can go back only as text."""
    root, prompt, *rest = effect.conversation
    await _begin_again(effect, cursor, root, prompt)
    effect.say(messages.user(catalog.note("played", transcript=messages.transcript(rest, effect.window))))
    return cursor.but(context=0, played=False)


async def _begin_again(effect: EffectBuilder, cursor: Cursor, root: Message, prompt: Message) -> None:
    """Start with the prompt and all that people said since. No model's notes stand in for those."""
    effect.start_over(root)
    effect.say(prompt)
    pinned = await effect.pinned_text(cursor)
    if pinned:
        effect.say(messages.user(pinned))
