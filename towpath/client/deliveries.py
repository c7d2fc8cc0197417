"""Deciding on a run's deliveries, and reading how they stand."""

import asyncio
import contextlib
from collections.abc import Iterable
from typing import Any

from temporalio.client import Client, WorkflowHandle
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from towpath.client.transport import PATIENCE, NoWorker, Transport, translated
from towpath.contracts import names
from towpath.contracts.delivery import DeliveryRequest, DeliveryResult
from towpath.contracts.errors import TowpathError, Unconfirmed
from towpath.contracts.run import memos
from towpath.contracts.state import Delivery, Progress, State
from towpath.contracts.temporal.timeouts import TASK_TIMEOUT


async def start(
    temporal: Client, request: DeliveryRequest, queue: str, before: list[Delivery], **memo: str
) -> WorkflowHandle[Any, DeliveryResult]:
    """Begin a decision. This raises `WorkflowAlreadyStartedError` while another on the run is under way."""
    return await temporal.start_workflow(
        names.DELIVERY_WORKFLOW,
        request,
        id=names.delivery_id(request.run),
        task_queue=queue,
        id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE,
        task_timeout=TASK_TIMEOUT,
        memo={memos.DELIVERIES: before, **memo},
        result_type=DeliveryResult,
    )


async def decide(transport: Transport, request: DeliveryRequest, before: list[Delivery]) -> DeliveryResult:
    """Wait for this decision's turn, and for its end."""
    queue = transport.queue_of(request.run)
    await transport.await_worker(queue)
    handle = await _start_in_turn(transport, request, queue, before)
    doing = (
        "the merge, its checks, and merges queued before it" if request.action == "merge" else "the decision"
    )
    try:
        result: DeliveryResult = await transport.result_of(handle, doing, queue, PATIENCE)
    except NoWorker:
        raise Unconfirmed(request.request_id) from None
    return result


async def _start_in_turn(
    transport: Transport, request: DeliveryRequest, queue: str, before: list[Delivery]
) -> WorkflowHandle[Any, DeliveryResult]:
    while True:
        with contextlib.suppress(WorkflowAlreadyStartedError), translated():
            return await start(transport.temporal, request, queue, before)
        await _await_earlier(transport, names.delivery_id(request.run), queue)


async def _await_earlier(transport: Transport, workflow_id: str, queue: str) -> None:
    earlier = transport.temporal.get_workflow_handle(workflow_id)
    try:
        await transport.result_of(earlier, "an earlier decision on this run", queue, PATIENCE)
    except NoWorker:
        raise
    except TowpathError:
        # How it ended is for whoever asked for it.
        await asyncio.sleep(0.05)


async def current(transport: Transport, state: State) -> list[Delivery]:
    return (await current_of(transport, [state])).get(state.id, [])


async def current_of(transport: Transport, states: Iterable[State]) -> dict[str, list[Delivery]]:
    """Give the deliveries of each run that has any. A run's own memo has them only as it left them."""
    delivered = {state.id: state for state in states if state.deliveries}
    store = await transport.store() if delivered else None
    if store:
        decided = await store.deliveries.of(list(delivered))
        return {run: decided.get(run, state.deliveries) for run, state in delivered.items()}
    slots = asyncio.Semaphore(16)

    async def ask(state: State) -> list[Delivery]:
        async with slots:
            return await _from_last_decision(transport, state)

    return dict(zip(delivered, await asyncio.gather(*map(ask, delivered.values())), strict=True))


async def _from_last_decision(transport: Transport, state: State) -> list[Delivery]:
    handle = transport.temporal.get_workflow_handle(names.delivery_id(state.id))
    for _ in range(50):
        with translated():
            try:
                described = await handle.describe()
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                break
        found = (await described.memo()).get(memos.DELIVERIES)
        if found is not None:
            return [Delivery.model_validate(one) for one in found]
        # A decision that another workflow began has no memo for its first moment.
        await asyncio.sleep(0.1)
    return state.deliveries


async def merge_under_way(transport: Transport, state: State) -> list[Progress]:
    """Say what the merge of an ended run is doing."""
    if not state.deliveries:
        return []
    stage = (await transport.memo_if_open(names.delivery_id(state.id))).get(memos.STAGE)
    return [Progress(attempt="merge", turn=0, doing=stage)] if stage else []
