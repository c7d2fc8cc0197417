"""How workflows call activities, and what they make of failures."""

import asyncio
from collections.abc import Awaitable
from datetime import timedelta
from typing import TypeVar

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError, FailureError

from towpath.contracts.errors import Error, InvalidInput, TowpathError, error_for, explain
from towpath.contracts.temporal.activity_stubs import In, Out, Stub
from towpath.contracts.text import clip

T = TypeVar("T")

TASK_TIMEOUT = timedelta(seconds=5)
UNDECODABLE = [ValidationError, KeyError, UnicodeDecodeError]
"""What Temporal's converter raises for bad input. Unless it is listed, the workflow stays RUNNING."""

_HEARTBEAT = timedelta(seconds=5)
# Activities keep their own timers, which stand still in an outage. Temporal's would not.
_NO_LIMIT = timedelta(days=365)
_UNTIL_DONE = RetryPolicy(initial_interval=timedelta(seconds=0.1), maximum_interval=timedelta(seconds=2))
_ONCE = RetryPolicy(maximum_attempts=1)


def cancelling() -> bool:
    return workflow.cancellation_reason() is not None


async def call(stub: Stub[In, Out], request: In, *, summary: str | None = None, near: str = "") -> Out:
    """Run an activity, first on the worker queue `near` if one is given."""
    if near:
        try:
            return await _execute(stub, request, summary, near)
        except ActivityError as error:
            if (
                cancelling()
                or isinstance(error.cause, CancelledError)
                or (isinstance(error.cause, ApplicationError) and error.cause.non_retryable)
            ):
                raise
    return await _execute(stub, request, summary, None)


async def _execute(stub: Stub[In, Out], request: In, summary: str | None, queue: str | None) -> Out:
    result: Out = await workflow.execute_activity(
        stub.name,
        request,
        result_type=stub.gives,
        task_queue=queue,
        summary=summary,
        schedule_to_start_timeout=timedelta(seconds=2) if queue else None,
        start_to_close_timeout=_NO_LIMIT,
        heartbeat_timeout=_HEARTBEAT,
        retry_policy=_ONCE if queue else _UNTIL_DONE,
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    )
    return result


async def finish_despite_cancel(work: Awaitable[T]) -> T:
    """Finish the work even if the run is cancelled meanwhile. The caller asks `cancelling` afterwards."""
    # Temporal cancels a workflow by raising in whatever it awaits. The shield keeps that from the work.
    task = asyncio.ensure_future(work)
    while True:
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if task.done():
                return task.result()


def error_of(failure: BaseException) -> Error:
    if isinstance(failure, ValidationError):
        failure = InvalidInput(explain(failure))
    if isinstance(failure, TowpathError):
        return failure.error
    while isinstance(failure, FailureError) and not isinstance(failure, ApplicationError) and failure.cause:
        failure = failure.cause
    if isinstance(failure, ApplicationError):
        return error_for(failure.type or "internal_error", failure.message)
    return error_for("internal_error", clip(f"{type(failure).__name__}: {failure}", 2000))


def failure_of(error: Error) -> ApplicationError:
    return ApplicationError(error.message, type=error.code, non_retryable=True)


def history_is_long() -> bool:
    return workflow.info().is_continue_as_new_suggested()
