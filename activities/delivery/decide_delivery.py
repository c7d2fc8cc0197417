"""The `decide_delivery` and `recall_delivery` activities. The workflow's id keeps other decisions out meanwhile."""

from towpath.activities.context import WorkerContext
from towpath.activities.delivery.decision import DeliveryDecision
from towpath.activities.delivery.merge_when_ready import merge_conditions, next_try
from towpath.activities.delivery.pull_requests import observe, open_pull_requests
from towpath.activities.delivery.recording import record, recorded_before, with_poll
from towpath.contracts.delivery import DecisionResult, DeliveryRequest
from towpath.contracts.errors import Refused
from towpath.contracts.merges import (
    Deciding,
    Look,
    PullsChanged,
    PullsUnchanged,
    ToDiscard,
    ToMerge,
    WorthAnotherTry,
)
from towpath.contracts.names import branch_queue_id


async def decide_delivery(worker: WorkerContext, request: DeliveryRequest) -> Deciding | Look:
    """Take a decision that needs no turn. For a merge or a discard, say which queues it has to wait in."""
    decision = await DeliveryDecision.load(worker, request)
    if request.action == "follow":
        return await _look(decision)
    earlier = await recorded_before(decision)
    if earlier:
        return earlier
    if request.action in ("merge", "update"):
        return await _admit_merge(decision)
    if request.action == "discard":
        return ToDiscard(queue=await decision.stack_queue())
    if request.action == "pr":
        result = await open_pull_requests(decision)
    else:
        result = await observe(decision)
    return with_poll(worker, result) if request.dry_run else await record(decision, result)


async def recall_delivery(worker: WorkerContext, request: DeliveryRequest) -> DecisionResult:
    """Say how the deliveries stand after a refusal. A refused merge may have opened a pull request."""
    deliveries = (await worker.store.deliveries.of([request.run])).get(request.run, [])
    return with_poll(worker, DecisionResult(deliveries=deliveries))


async def _admit_merge(decision: DeliveryDecision) -> ToMerge:
    request = decision.request
    decision.refuse_if("discarded")
    if request.action == "update" and any(one.state != "pr_open" for one in decision.deliveries):
        raise Refused(f"run {decision.run.id} has no open pull request to update", "no_delivery")
    queues = {branch_queue_id(one.repo, decision.merger.target_of(one)) for one in decision.deliveries}
    merge = ToMerge(queues=[] if request.dry_run else sorted(queues))
    if not request.when_ready:
        return merge
    # The conditions are taken beforehand, so that a review which comes during this try is a reason for another.
    was_waiting = any(one.merges_when_ready for one in decision.deliveries)
    return merge.but(conditions=await merge_conditions(decision), was_waiting=was_waiting)


async def _look(decision: DeliveryDecision) -> Look:
    seen = await observe(decision)
    if seen.deliveries != decision.deliveries:
        return PullsChanged()
    merge = await next_try(decision)
    if merge:
        return WorthAnotherTry(merge=merge)
    return PullsUnchanged(standing=with_poll(decision.worker, seen))
