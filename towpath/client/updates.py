"""Getting a person's request to a run, whether its workflow is open or has closed."""

import asyncio

from temporalio.client import WorkflowUpdateRPCTimeoutOrCancelledError

from towpath.client.cluster import unless_missing
from towpath.client.description import RunDescription
from towpath.client.transport import Transport, translated
from towpath.contracts.chains import Control
from towpath.contracts.error_codes import ways_on
from towpath.contracts.errors import (
    Refused,
    Unavailable,
    Unconfirmed,
)
from towpath.contracts.requests import ResumeRequest
from towpath.contracts.run import memos
from towpath.contracts.run.decisions import PersonRequest, is_repeat
from towpath.contracts.state import Acknowledgement
from towpath.contracts.temporal.activity_stubs import Restart

_CLOSED = ("AcceptedUpdateCompletedWorkflow", "run_ended")
_CONFIRMED_WITHIN = 15
_ALONE = 3


async def send_update(
    transport: Transport, run: str, name: str, request: PersonRequest | Control
) -> Acknowledgement | None:
    """Send an update, or give None if the run has ended. Temporal's update ids are unused: they ignore payloads."""
    handle = transport.temporal.get_workflow_handle(run)
    try:
        await transport.describe(run)
        has_worker = await transport.has_worker(transport.queue_of(run))
        transport.awaited = f"a worker to take the request to {run}"
        async with asyncio.timeout(_CONFIRMED_WITHIN if has_worker else _ALONE):
            while (description := await transport.describe(run)) and description.live:
                try:
                    with translated(), unless_missing():
                        done: Acknowledgement = await handle.execute_update(
                            name, request, result_type=Acknowledgement
                        )
                        return done
                except Refused as refusal:
                    if refusal.code not in ("busy", *_CLOSED):
                        raise
                await asyncio.sleep(0.1)
    except (TimeoutError, WorkflowUpdateRPCTimeoutOrCancelledError, Unavailable):
        task = asyncio.current_task()
        if task and task.cancelling():
            raise asyncio.CancelledError from None
        raise Unconfirmed(request.request_id) from None
    return None


async def after_the_end(transport: Transport, run: str, request: PersonRequest) -> Acknowledgement:
    record = await transport.read_stored(run)
    if not is_repeat(record.requests, request):
        raise Refused(f"run {run} has ended ({(await transport.state(run)).status})", "run_ended")
    return Acknowledgement(run=run, request_id=request.request_id, repeat=True)


async def restart(
    transport: Transport, run: str, description: RunDescription | None, request: ResumeRequest
) -> Acknowledgement | None:
    state = await transport.state(run)
    if state.status == "cancelled":
        raise Refused(f"run {run} was cancelled; {ways_on(run, 'cancelled')}", "run_ended")
    if (
        state.status == "succeeded"
        and request.edits
        and not is_repeat((await transport.read_stored(run)).requests, request)
    ):
        raise Refused(
            f"run {run} has succeeded; commit the edits on its branch, and merge or continue that",
            "run_ended",
        )
    if state.status == "succeeded":
        return Acknowledgement(run=run, request_id=request.request_id, repeat=True)
    if not state.base:
        raise Refused(f"run {run} was never admitted, so there is nothing to resume; start it again")
    memo = description.memo if description and description.admitted else {}
    again = Restart(resume=request.but(head=memo.get(memos.HEAD)))
    return await transport.reopen(state, again, memo, request.request_id)
