"""What a user's workflow cannot do itself: one workflow can neither query nor update another."""

import contextlib
from collections.abc import Iterator
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from towpath.activities.context import WorkerContext
from towpath.activities.run.as_client import transport_of
from towpath.client.client import find
from towpath.contracts.errors import Unavailable
from towpath.contracts.requests import ResumeRequest
from towpath.contracts.run import memos
from towpath.contracts.state import Acknowledgement, State
from towpath.contracts.temporal.activity_stubs import Act, StopRequest

_SLOWEST = 5


async def await_stop(worker: WorkerContext, request: StopRequest) -> State:
    """This fails until the run stops. Temporal's retries hold no slot, and add nothing to the caller's history."""
    with _retried_in_an_outage():
        state = await (await find(transport_of(worker), request.run)).state()
    if state.ended or any(wait.id not in request.heard for wait in state.waiting):
        return memos.bounded(state)
    raise ApplicationError(
        f"{request.run} is {state.status}",
        type="not_yet",
        next_retry_delay=timedelta(seconds=min(activity.info().attempt / 5, _SLOWEST)),
        category=ApplicationErrorCategory.BENIGN,
    )


async def act_on_run(worker: WorkerContext, act: Act) -> Acknowledgement:
    request = act.request
    with _retried_in_an_outage():
        run = await find(transport_of(worker), act.run)
        if isinstance(request, ResumeRequest):
            return await run.resume(
                **dict(request.budget), attempt=request.attempt, by=request.by, request_id=request.request_id
            )
        return await run._send(request)


@contextlib.contextmanager
def _retried_in_an_outage() -> Iterator[None]:
    try:
        yield
    except Unavailable as outage:
        raise ApplicationError(outage.message, type=outage.code) from None
