"""An `auto` merge that the forge's rules forbid for now. It is tried again when what they look at has changed."""

from towpath.activities.delivery.decision import DeliveryDecision
from towpath.activities.delivery.forge import ci_checks
from towpath.activities.delivery.forge.connect import forge_of
from towpath.activities.delivery.merge import merge
from towpath.activities.runtime.outages import ForgeUnavailable
from towpath.contracts.base import digest
from towpath.contracts.delivery import DecisionResult, DeliveryRequest
from towpath.contracts.errors import Refused
from towpath.contracts.state import Delivery


async def merge_when_ready(decision: DeliveryDecision) -> DecisionResult:
    was_waiting = any(one.merges_when_ready for one in decision.deliveries)
    # Taken beforehand, so that a review which comes during this try is a reason for another.
    conditions = await _conditions(decision)
    try:
        return await merge(decision)
    except ForgeUnavailable:
        raise
    except Refused as refusal:
        if refusal.code == "merge_blocked":
            return DecisionResult(
                deliveries=[one.but(merges_when_ready=conditions) for one in decision.deliveries],
                summary="it merges once the forge lets it",
                warnings=[refusal.message],
            )
        if not was_waiting:
            raise
        deliveries = (await decision.worker.store.deliveries.of([decision.run.id]))[decision.run.id]
        return DecisionResult(
            deliveries=[one.but(merges_when_ready=None) for one in deliveries],
            summary="it no longer merges by itself",
            warnings=[refusal.message],
        )


async def next_try(decision: DeliveryDecision) -> DeliveryRequest | None:
    waiting = [one for one in decision.deliveries if one.merges_when_ready and one.state == "pr_open"]
    if not waiting or waiting[0].merges_when_ready == await _conditions(decision):
        return None
    return DeliveryRequest(
        run=decision.run.id, action="merge", request_id="again", commit=waiting[0].commit, when_ready=True
    )


async def _conditions(decision: DeliveryDecision) -> str:
    pulls = [await _conditions_of(decision, one) for one in decision.deliveries if one.state == "pr_open"]
    return digest(pulls)[:16]


async def _conditions_of(decision: DeliveryDecision, delivery: Delivery) -> object:
    assert delivery.pull_request
    forge = await forge_of(decision.worker.settings, delivery)
    number = delivery.pull_request.number
    checks = await forge.checks(delivery.commit)
    reviews = [
        (note.review, note.verdict) for note in await forge.tracker.review_notes(number) if not note.id
    ]
    pull = await forge.pull_details(number)
    return ci_checks.summarize(checks, []), reviews, pull and (pull.title, pull.may_conflict)
