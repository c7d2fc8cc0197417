"""The choice step: items are put to a person, who says what happens to each."""

import contextlib
from typing import Any

from pydantic import JsonValue

from towpath.activities.run.context import NextEntry, StepContext
from towpath.activities.steps.approval_question import deadline, expired
from towpath.contracts import limits
from towpath.contracts.choices import Choice, Item, Pick
from towpath.contracts.errors import InvalidInput
from towpath.contracts.pipeline.steps import ChoiceStep
from towpath.contracts.run.journal import Detail, Result
from towpath.contracts.text import clip, preview
from towpath.language import templates

_DETAILS = 40_000
"""The characters for all items' details together. The wait is kept in history, so it must stay small."""


async def choice(context: StepContext, step: ChoiceStep) -> NextEntry:
    if isinstance(step.items, str):
        items = await context.evaluate(step.items)
    else:
        items = await context.fill(step.items)
    if not isinstance(items, list) or len(items) > limits.CHOICE_ITEMS:
        return context.failure("template_error", f"`items` must give a list of at most {limits.CHOICE_ITEMS}")
    decision = context.attempt.decision
    if decision:
        if decision.action == "expire":
            return expired(context, step, "chose")
        return _result(context, step, items, decision.picks, decision.by or "someone")
    offer = await _offer(context, step, items)
    if not items or (step.unasked and await context.evaluate(step.unasked, items=items)):
        return _result(context, step, items, offer.resolve([]), None)
    if context.definition.unattended and any(item.default for item in offer.items):
        with contextlib.suppress(InvalidInput):
            taken = _result(context, step, items, offer.resolve([]), None)
            context.notices.append(f"the unattended run took the defaults at {context.attempt.id}")
            return taken
    prompt = await context.render(step.prompt, items=items)
    return await context.wait("choice", prompt, ["choose"], choice=offer, until=deadline(step))


async def _offer(context: StepContext, step: ChoiceStep, items: list[JsonValue]) -> Choice:
    texts = [step.label, step.detail, step.default, step.default_text]
    values = await context.values() | {"items": items}
    rendered = await context.run.template(templates.render_for_each, texts, values, items)

    def offered(index: int) -> Item:
        label, detail, verb, text = rendered[index]
        if not verb and context.definition.unattended:
            verb = step.unattended or ""
        if verb and verb not in step.verbs:
            raise InvalidInput(f'the default "{preview(verb)}" is none of the verbs', "template_error")
        share = _DETAILS // len(items)
        default = Pick(item=str(index + 1), verb=verb, text=clip(text, min(share, 8000))) if verb else None
        return Item(id=str(index + 1), label=preview(label, 300), detail=clip(detail, share), default=default)

    most = await context.evaluate(step.most, items=items) if isinstance(step.most, str) else step.most
    if most is not None and (not isinstance(most, int) or most < 1):
        raise InvalidInput("`most` must give a number from 1, or none", "template_error")
    least = len(items) if step.least == "all" else min(step.least, len(items))
    return Choice(
        items=[offered(index) for index in range(len(items))],
        least=min(least, most or least),
        most=most,
        **step.model_dump(include={"verbs", "with_text", "replies"}),
    )


def _result(
    context: StepContext, step: ChoiceStep, items: list[JsonValue], picks: list[Pick], by: str | None
) -> Result:
    reply = next((pick for pick in picks if not pick.item), None)
    made: list[Any] = [
        {"item": items[int(pick.item) - 1], "verb": pick.verb, "text": pick.text}
        for pick in picks
        if pick.item
    ]
    output: dict[str, Any] = {"by": by, "text": reply.text if reply else "", "picks": made}
    output |= {verb: [one for one in made if one["verb"] == verb] for verb in step.verbs}
    said = ", ".join(f"{pick.verb} {pick.item or pick.text}" for pick in picks) or "nothing"
    summary = f"{by or 'unasked'}: {said}" if items else "there was nothing to choose from"
    return context.result(reply.verb if reply else "ok", summary, Detail(output=output))
