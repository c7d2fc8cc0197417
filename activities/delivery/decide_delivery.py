"""The `decide_delivery` and `recall_delivery` activities. The workflow's id keeps other decisions out meanwhile."""

from datetime import UTC, datetime

from towpath.activities.delivery.decision import DeliveryDecision
from towpath.activities.delivery.discard import discard
from towpath.activities.delivery.merge import merge
from towpath.activities.delivery.merge_when_ready import merge_when_ready, next_try
from towpath.activities.delivery.pull_requests import observe, open_pull_requests
from towpath.activities.operations.webhooks import announce
from towpath.activities.run.context import RunContext
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.runtime.ownership import confirm_ownership
from towpath.contracts.base import digest
from towpath.contracts.delivery import DecisionResult, DeliveryRequest
from towpath.contracts.errors import Refused
from towpath.contracts.events import delivery_event
from towpath.contracts.state import Delivery

_ACTIONS = {"merge": merge, "update": merge, "pr": open_pull_requests, "discard": discard}


async def decide_delivery(worker: WorkerContext, request: DeliveryRequest) -> DecisionResult:
    store = worker.store.deliveries
    key = digest(request.request_id)
    run = await RunContext.latest(worker, request.run)
    deliveries = (await store.of([request.run])).get(request.run)
    if not deliveries:
        raise Refused(f"run {request.run} has delivered nothing", "no_delivery")
    earlier = await store.earlier(request.run, key, request.fingerprint())
    if earlier:
        await _announce(run, key, earlier)
        return earlier.but(deliveries=deliveries, repeat=True)
    decision = DeliveryDecision(run, request, deliveries)
    act = merge_when_ready if request.when_ready else _ACTIONS.get(request.action, observe)
    result = await act(decision)
    if "open" in _pull_states(result.deliveries):
        result = result.but(poll=worker.settings.pull_poll)
    if request.action == "follow":
        # A follower only looks; what it finds is recorded by a decision of its own.
        return result.but(repeat=result.deliveries == deliveries, then=await next_try(decision))
    if not (request.dry_run or result.resolver or result.first):
        changes = zip(_pull_states(deliveries), _pull_states(result.deliveries), strict=True)
        result = result.but(
            news=any(now != before and now in ("merged", "closed") for before, now in changes)
        )
        # The latest row is how the deliveries stand, so a late one would undo the decisions since.
        await confirm_ownership()
        await store.save(request.run, key, request.fingerprint(), result)
        await _announce(run, key, result)
    return result


async def recall_delivery(worker: WorkerContext, request: DeliveryRequest) -> DecisionResult:
    """Say how the deliveries stand after a refusal. A refused merge may have opened a pull request."""
    deliveries = (await worker.store.deliveries.of([request.run])).get(request.run, [])
    return DecisionResult(
        deliveries=deliveries, poll=worker.settings.pull_poll if "open" in _pull_states(deliveries) else 0
    )


def _pull_states(deliveries: list[Delivery]) -> list[str | None]:
    return [one.pull_request.state if one.pull_request else None for one in deliveries]


async def _announce(run: RunContext, key: str, result: DecisionResult) -> None:
    event = delivery_event(run.id, key, result, 0, datetime.now(UTC))
    await announce(run.worker, event, run.position.origin.marks)
