"""An `auto` merge that the forge's rules forbid for now. It is tried again when what they look at has changed."""

from towpath.activities.delivery.decision import DeliveryDecision
from towpath.activities.forge import ci_checks
from towpath.activities.forge.connect import forge_of
from towpath.contracts.base import digest
from towpath.contracts.delivery import DeliveryRequest
from towpath.contracts.state import Delivery


async def next_try(decision: DeliveryDecision) -> DeliveryRequest | None:
    waiting = [one for one in decision.deliveries if one.merges_when_ready and one.state == "pr_open"]
    if not waiting or waiting[0].merges_when_ready == await merge_conditions(decision):
        return None
    return DeliveryRequest(
        run=decision.run.id, action="merge", request_id="again", commit=waiting[0].commit, when_ready=True
    )


async def merge_conditions(decision: DeliveryDecision) -> str:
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
    return ci_checks.summarize(checks, []), reviews, pull and (pull.title, pull.mergeability)
