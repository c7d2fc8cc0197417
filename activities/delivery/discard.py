"""The `discard_delivery` activity. Its workflow has the turn in the run's stack."""

from towpath.activities.context import WorkerContext
from towpath.activities.delivery.decision import DeliveryDecision
from towpath.activities.delivery.pull_requests import observe
from towpath.activities.delivery.recording import record, recorded_before
from towpath.activities.forge.connect import forge_for
from towpath.activities.workspace.git import refs
from towpath.activities.workspace.git.checked_out import checkout_of
from towpath.contracts.delivery import DecisionResult, DeliveryRequest
from towpath.contracts.errors import Refused


async def discard_delivery(worker: WorkerContext, request: DeliveryRequest) -> DecisionResult:
    decision = await DeliveryDecision.load(worker, request)
    return await recorded_before(decision) or await record(decision, await _discard(decision))


async def _discard(decision: DeliveryDecision) -> DecisionResult:
    named = decision.request.commit
    if named and not any(delivery.commit.startswith(named) for delivery in decision.deliveries):
        raise Refused(f"run {decision.run.id} did not deliver {named}", "stale_delivery")
    decision.deliveries = (await observe(decision)).deliveries
    decision.refuse_if("merged")
    store = decision.worker.store.deliveries
    above = await store.above(decision.run.id)
    for run, deliveries in (await store.of(above)).items():
        if any(delivery.state == "merged" for delivery in deliveries):
            raise Refused(f"it has merged, as a part of {run}", "stale_delivery")
    # A follow-up shares its branch, and gives it back as it found it.
    follows = decision.definition.follows
    for delivery in decision.deliveries:
        tip = await refs.tip_of(delivery.repo, delivery.branch)
        if tip != (delivery.base if follows else None) and (tip != delivery.commit or delivery.amended):
            raise Refused(
                f"{delivery.branch} has moved since it was delivered, so it is not ours to delete",
                "stale_delivery",
            )
        folder = await checkout_of(delivery.repo, delivery.branch)
        if folder:
            raise Refused(f"{delivery.branch} is checked out in {folder}")
    for delivery in decision.deliveries:
        ref = f"refs/heads/{delivery.branch}"
        await decision.mirror.fetch(delivery.base, delivery.repo)
        if follows and delivery.pull_request:
            forge = await forge_for(decision.worker.settings, delivery.repo)
            await refs.move(
                forge.authenticated(decision.mirror.remote), forge.remote, ref, delivery.commit, delivery.base
            )
        await refs.move(
            decision.mirror.remote, delivery.repo, ref, delivery.commit, delivery.base if follows else None
        )
    if above:
        warnings = [f"{above[0]} stands on it, and its chain cannot go on or merge until you redo this spec"]
    else:
        warnings = []
    warnings += [
        f"{delivery.pull_request.url} was left as it is"
        for delivery in decision.deliveries
        if delivery.pull_request and not follows
    ]
    return DecisionResult(
        deliveries=[delivery.but(state="discarded") for delivery in decision.deliveries],
        summary="discarded",
        warnings=warnings,
    )
