"""The `join_queue` activity. Only a client can start a workflow and signal it in one step."""

from temporalio import activity

from towpath.activities.context import WorkerContext
from towpath.activities.runtime.ownership import confirm_ownership
from towpath.contracts import names
from towpath.contracts.queues import Joining, Line, TurnTicket
from towpath.contracts.temporal.activity_stubs import Done
from towpath.contracts.temporal.timeouts import TASK_TIMEOUT


async def join_queue(worker: WorkerContext, joining: Joining) -> Done:
    if joining.tenant is None:
        await _send(worker, joining)
        return Done()
    tenants = worker.store.tenants
    queued = await tenants.queued_by_0_2_0(joining.tenant)
    earlier = [TurnTicket(queue=joining.ticket.queue, holder=run) for run in queued]
    sent = None
    # A change of the cap reaches only an open queue. Reading again finds one that came just before this join.
    while sent != (capacity := await tenants.capacity(joining.tenant)):
        await _send(worker, joining.but(capacity=capacity, earlier=earlier))
        sent = capacity
    if queued:
        await tenants.forget_queued(queued)
    return Done()


async def _send(worker: WorkerContext, joining: Joining) -> None:
    await confirm_ownership()
    await activity.client().start_workflow(
        names.QUEUE_WORKFLOW,
        Line(capacity=joining.capacity, task_queue=worker.shared_queue),
        id=joining.ticket.queue,
        task_queue=worker.shared_queue,
        task_timeout=TASK_TIMEOUT,
        start_signal=names.JOIN_SIGNAL,
        start_signal_args=[joining],
    )
