"""What the decisions on a run's deliveries share."""

import uuid
from typing import Self

from towpath.activities.context import WorkerContext
from towpath.activities.delivery.merger import Merger
from towpath.activities.run.context import RunContext
from towpath.activities.runtime.ownership import confirm_ownership
from towpath.contracts.delivery import DecisionResult, DeliveryRequest
from towpath.contracts.errors import Refused
from towpath.contracts.names import branch_of, stack_queue_id
from towpath.contracts.state import Delivery
from towpath.contracts.text import listing


class DeliveryDecision:
    def __init__(self, run: RunContext, request: DeliveryRequest, deliveries: list[Delivery]) -> None:
        self.run = run
        self.worker = run.worker
        self.definition = run.definition
        self.request = request
        self.deliveries = deliveries
        self.mirror = run.snapshots.mirror
        self.merger = Merger(run, request)

    @classmethod
    async def load(
        cls, worker: WorkerContext, request: DeliveryRequest, deliveries: list[Delivery] | None = None
    ) -> Self:
        """A later stage of a merge gives the `deliveries` that the earlier ones came to."""
        run = await RunContext.latest(worker, request.run)
        deliveries = deliveries or (await worker.store.deliveries.of([request.run])).get(request.run)
        if not deliveries:
            raise Refused(f"run {request.run} has delivered nothing", "no_delivery")
        return cls(run, request, deliveries)

    def replace(self, delivery: Delivery) -> None:
        self.deliveries = [delivery if one.repo == delivery.repo else one for one in self.deliveries]

    async def note_change(self) -> None:
        """Store how the deliveries stand after a change outside, which lasts even if the decision is refused later."""
        await confirm_ownership()
        await self.worker.store.deliveries.save(
            self.run.id, uuid.uuid4().hex, "", DecisionResult(deliveries=self.deliveries)
        )

    @property
    def amended(self) -> bool:
        return any(delivery.amended for delivery in self.deliveries)

    def refuse_if(self, *states: str) -> None:
        for one in (delivery for delivery in self.deliveries if delivery.state in states):
            raise Refused(f"{one.branch} in {one.repo} is already {one.state}", "stale_delivery")

    async def beneath(self) -> dict[str, list[Delivery]]:
        """Give the deliveries that this one is stacked on, nearest first.

        They merge with it, so none may be discarded.
        """
        runs = await self._runs_beneath()
        found = await self.worker.store.deliveries.of([self.run.id, *runs])
        if found[self.run.id][0].replaced:
            raise Refused(
                f"a fork or a redo has replaced {self.deliveries[0].branch}; `towpath show` names the new run",
                "stale_delivery",
            )
        gone = [run for run in runs if any(one.state == "discarded" for one in found.get(run, []))]
        if gone:
            raise Refused(
                f"it stands on {listing(gone)}, which was discarded and would come with it", "stale_delivery"
            )
        return {run: found[run] for run in runs if run in found}

    async def stack_queue(self) -> str:
        """Name the queue in which the merges and discards of this run's whole stack take turns."""
        return stack_queue_id([self.run.id, *await self._runs_beneath()][-1])

    async def _runs_beneath(self) -> list[str]:
        runs = await self.worker.store.deliveries.beneath(self.run.id)
        if self.definition.follows and not runs:
            # Release 0.1.0 recorded only the branch that a follow-up adds to.
            return [self.definition.follows.removeprefix(branch_of(""))]
        return runs
