"""The `decide_delivery` and `recall_delivery` activities. The workflow's id keeps other decisions out meanwhile."""

from towpath.activities.delivery.decision import DeliveryDecision
from towpath.activities.delivery.discard import discard
from towpath.activities.delivery.merge import merge
from towpath.activities.delivery.pull_requests import observe, open_pull_requests
from towpath.activities.run.context import RunContext
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.runtime.ownership import confirm_ownership
from towpath.contracts.base import digest
from towpath.contracts.delivery import DecisionResult, DeliveryRequest
from towpath.contracts.errors import Refused


async def decide_delivery(worker: WorkerContext, request: DeliveryRequest) -> DecisionResult:
    store = worker.store.deliveries
    key = digest(request.request_id)
    run = await RunContext.latest(worker, request.run)
    deliveries = (await store.of([request.run])).get(request.run)
    if not deliveries:
        raise Refused(f"run {request.run} has delivered nothing", "no_delivery")
    earlier = await store.earlier(request.run, key, request.fingerprint())
    if earlier:
        return earlier.but(deliveries=deliveries, repeat=True)
    act = {"merge": merge, "pr": open_pull_requests, "discard": discard}.get(request.action, observe)
    result = await act(DeliveryDecision(run, request, deliveries))
    if any(delivery.pull_request and delivery.pull_request.state == "open" for delivery in result.deliveries):
        result = result.but(poll=worker.settings.pull_poll)
    # A follower only looks; what it finds is recorded by a decision of its own.
    if request.action != "follow" and not request.dry_run and not result.resolver:
        # The latest row is how the deliveries stand, so a late one would undo the decisions since.
        await confirm_ownership()
        await store.save(request.run, key, request.fingerprint(), result)
    if request.action == "follow":
        return result.but(repeat=result.deliveries == deliveries)
    return result


async def recall_delivery(worker: WorkerContext, request: DeliveryRequest) -> DecisionResult:
    return DecisionResult(deliveries=(await worker.store.deliveries.of([request.run])).get(request.run, []))
