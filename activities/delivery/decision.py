"""What the decisions on a run's deliveries share."""

from towpath.activities.delivery.merger import Merger
from towpath.activities.run.context import RunContext
from towpath.activities.runtime.queueing import await_turn
from towpath.contracts.delivery import DeliveryRequest
from towpath.contracts.errors import Refused
from towpath.contracts.names import branch_of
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

    async def await_turn_in_stack(self) -> None:
        """Keep out a merge or a discard of any run in the same stack, until this decision is recorded."""
        bottom = [self.run.id, *await self._runs_beneath()][-1]
        await await_turn(self.worker, self.run.id, [f"stack {bottom}"])

    async def _runs_beneath(self) -> list[str]:
        runs = await self.worker.store.deliveries.beneath(self.run.id)
        if self.definition.follows and not runs:
            # Release 0.1.0 recorded only the branch that a follow-up adds to.
            return [self.definition.follows.removeprefix(branch_of(""))]
        return runs
