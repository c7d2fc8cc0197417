"""Storing a decision's result, once for each request."""

from datetime import UTC, datetime

from towpath.activities.context import WorkerContext
from towpath.activities.delivery.decision import DeliveryDecision
from towpath.activities.run.webhooks import announce
from towpath.activities.runtime.ownership import confirm_ownership
from towpath.contracts.base import digest
from towpath.contracts.delivery import DecisionResult
from towpath.contracts.events import delivery_event
from towpath.contracts.merges import MergeRecord
from towpath.contracts.state import Delivery


async def record_merge(worker: WorkerContext, merge: MergeRecord) -> DecisionResult:
    """The `record_merge` activity."""
    decision = await DeliveryDecision.load(worker, merge.request)
    earlier = await recorded_before(decision)
    # Only an earlier try of this very activity can have stored it, so it is no repeat of the request.
    return earlier.but(repeat=False) if earlier else await record(decision, merge.result)


async def recorded_before(decision: DeliveryDecision) -> DecisionResult | None:
    request = decision.request
    earlier = await decision.worker.store.deliveries.earlier(
        request.run, digest(request.request_id), request.fingerprint()
    )
    if earlier is None:
        return None
    await _announce(decision, earlier)
    return earlier.but(deliveries=decision.deliveries, repeat=True)


async def record(decision: DeliveryDecision, result: DecisionResult) -> DecisionResult:
    request = decision.request
    store = decision.worker.store.deliveries
    before = (await store.of([request.run]))[request.run]
    changes = zip(_pull_states(before), _pull_states(result.deliveries), strict=True)
    news = any(now != then and now in ("merged", "closed") for then, now in changes)
    result = with_poll(decision.worker, result).but(news=news)
    if request.by:
        result = result.but(news=True, by=request.by, action=request.action)
    # The latest row is how the deliveries stand, so a late one would undo the decisions since.
    await confirm_ownership()
    await store.save(request.run, digest(request.request_id), request.fingerprint(), result)
    if request.by:
        said = f"{request.action} by {request.by}: {result.summary}".removesuffix(": ")
        await decision.worker.store.notes.add(request.run, "", 0, "event", said)
    await _announce(decision, result)
    return result


def with_poll(worker: WorkerContext, result: DecisionResult) -> DecisionResult:
    return result.but(poll=worker.settings.pull_poll) if "open" in _pull_states(result.deliveries) else result


async def _announce(decision: DeliveryDecision, result: DecisionResult) -> None:
    event = delivery_event(decision.run.id, digest(decision.request.request_id), result, 0, datetime.now(UTC))
    await announce(decision.worker, event, decision.run.position.origin.marks)


def _pull_states(deliveries: list[Delivery]) -> list[str | None]:
    return [one.pull_request.state if one.pull_request else None for one in deliveries]
