"""Deciding on a run's deliveries, and reading how they stand."""

import asyncio
import contextlib
from datetime import timedelta

from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from towpath.client.transport import Transport, translated
from towpath.contracts import names
from towpath.contracts.delivery import DeliveryRequest, DeliveryResult
from towpath.contracts.run import state_view
from towpath.contracts.state import Delivery, State


async def decide(transport: Transport, request: DeliveryRequest, before: list[Delivery]) -> DeliveryResult:
    """Wait for this decision's turn, and for its end."""
    await transport.await_worker()
    while True:
        with translated(), contextlib.suppress(WorkflowAlreadyStartedError):
            result: DeliveryResult = await transport.temporal.execute_workflow(
                names.DELIVERY_WORKFLOW,
                request,
                id=names.delivery_id(request.run),
                task_queue=transport.task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE,
                task_timeout=timedelta(seconds=5),
                memo={state_view.DELIVERIES: before},
                result_type=DeliveryResult,
            )
            return result
        await asyncio.sleep(0.2)


async def current(transport: Transport, state: State) -> list[Delivery]:
    """A run's own memo has its deliveries as it left them; later decisions are in their workflow's."""
    if not state.deliveries:
        return []
    store = await transport.store()
    if store:
        return (await store.deliveries.of([state.id])).get(state.id, state.deliveries)
    handle = transport.temporal.get_workflow_handle(names.delivery_id(state.id))
    for _ in range(50):
        with translated():
            try:
                described = await handle.describe()
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                break
        found = (await described.memo()).get(state_view.DELIVERIES)
        if found is not None:
            return [Delivery.model_validate(one) for one in found]
        # A decision that another workflow began has no memo for its first moment.
        await asyncio.sleep(0.1)
    return state.deliveries
