"""How workflows call activities, and what they make of failures."""

import asyncio
import contextlib
from collections.abc import Awaitable, Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar, cast

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError, FailureError, TimeoutType
from temporalio.exceptions import TimeoutError as ActivityTimeout

from towpath.contracts import names
from towpath.contracts.base import Model
from towpath.contracts.errors import Error, InvalidInput, TowpathError, error_for, explain
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.temporal.activity_stubs import In, Out, Starter, Stub
from towpath.contracts.temporal.timeouts import NO_TIMEOUT, SECONDS_TO_ANSWER
from towpath.contracts.text import clip
from towpath.workflows.settings import workflow_settings

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")

SECOND_RELEASE = "second-release"
"""The one patch for the changes of 0.2.0 that every run meets. A later change needs a patch of its own."""
UNDECODABLE = [ValidationError, KeyError, UnicodeDecodeError]
"""What Temporal's converter raises for bad input. Unless it is listed, the workflow stays RUNNING."""

_FAIL_A_WORKFLOW = (ValidationError, KeyError, UnicodeDecodeError, TypeError, AttributeError, TimeoutError)
_UNTIL_DONE = RetryPolicy(initial_interval=timedelta(seconds=0.1), maximum_interval=timedelta(seconds=2))
_ONCE = RetryPolicy(maximum_attempts=1)


def cancelling() -> bool:
    return workflow.cancellation_reason() is not None


def who_cancelled() -> str:
    """Give "by NAME", if the request named somebody."""
    reason = workflow.cancellation_reason() or ""
    return reason.removeprefix("cancelled ") if reason.startswith(names.CANCELLED_BY) else ""


async def call(
    stub: Stub[In, Out], request: In, *, summary: str | None = None, near: str = "", cleanup: bool = False
) -> Out:
    """Run an activity, first on the worker queue `near` if one is given.

    If it finds that another worker has its effect under way, it is sent to that worker. A `cleanup`
    is sent on even while the workflow is being cancelled.
    """
    queue = near
    starter: Starter | None = None
    while True:
        try:
            return await _execute(
                stub, request, summary, queue, starter.patience if starter else SECONDS_TO_ANSWER
            )
        except ActivityError as error:
            result = result_in(error, stub.gives)
            if result:
                return result
            cause = error.cause
            if (cancelling() and not cleanup) or isinstance(cause, CancelledError):
                raise
            if isinstance(cause, ApplicationError) and cause.type == activity_stubs.UNDER_WAY:
                starter = Starter.model_validate(cause.details[0])
                queue = starter.queue
                continue
            if not queue or (isinstance(cause, ApplicationError) and cause.non_retryable):
                raise
            if starter and isinstance(cause, ActivityTimeout) and cause.type == TimeoutType.SCHEDULE_TO_START:
                request = request.but(passed_over=queue)
            queue = ""
            starter = None


async def _execute(stub: Stub[In, Out], request: In, summary: str | None, queue: str, patience: float) -> Out:
    """Run an activity once on one worker's `queue`, or with no queue on any worker until it is done."""
    shared = names.urgent_queue(workflow.info().task_queue) if stub.urgent else None
    result: RawValue = await workflow.execute_activity(
        stub.name,
        request,
        # Decoded here, so that a result which this code cannot read holds the workflow like any other bug.
        result_type=RawValue,
        task_queue=queue or shared,
        summary=summary,
        schedule_to_start_timeout=timedelta(seconds=patience) if queue else None,
        start_to_close_timeout=NO_TIMEOUT,
        heartbeat_timeout=workflow_settings().heartbeat_timeout,
        retry_policy=_ONCE if queue else _UNTIL_DONE,
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    )
    return workflow.payload_converter().from_payload(result.payload, cast(type[Out], stub.gives))


@contextlib.contextmanager
def holding_on_bugs() -> Iterator[None]:
    """Have a bug fail the workflow task, which Temporal retries until a fix is deployed, and not the workflow."""
    try:
        yield
    except _FAIL_A_WORKFLOW as bug:
        raise RuntimeError(f"a bug in Towpath: {type(bug).__name__}: {bug}") from bug


@contextlib.contextmanager
def failing_as_refused() -> Iterator[None]:
    """Fail the workflow with an activity's own error, which the client then raises."""
    try:
        yield
    except ActivityError as failure:
        if cancelling():
            raise
        raise failure_of(error_of(failure)) from None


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


async def signal_if_open(workflow_id: str, signal: str, *arguments: Model) -> bool:
    """Signal another workflow. False means that it has closed."""
    try:
        await workflow.get_external_workflow_handle(workflow_id).signal(signal, args=arguments)
    except ApplicationError:
        return False
    return True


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


def result_in(failure: FailureError, kind: "TypeForm[Out]") -> Out | None:
    """Give the result of an attempt that failed only so that it shows as a failure."""
    cause = failure.cause
    if isinstance(cause, ApplicationError) and cause.type == activity_stubs.ATTEMPT_FAILED:
        return cast(type[Out], kind).model_validate(cause.details[0])
    return None


def failure_of(error: Error) -> ApplicationError:
    return ApplicationError(error.message, type=error.code, non_retryable=True)


def require_input(given: object, kind: type[Model]) -> None:
    """Temporal decodes no argument if it is given too many, and the workflow would take that for a bug."""
    if not isinstance(given, kind):
        raise failure_of(error_for("invalid_input", f"the input must be one {kind.__name__}"))


def check_schedule() -> None:
    """Take the id that a Schedule gives, and refuse Temporal's older cron, whose every tick has the same id."""
    info = workflow.info()
    if ":" in info.workflow_id and not workflow.patched("schedules"):
        raise InvalidInput("an id takes no colon")
    if info.cron_schedule and workflow.patched("schedules"):
        raise InvalidInput(
            "with cron_schedule, every tick would be the same run; use a Temporal Schedule, which gives each an id"
        )


def history_is_long(events: int = 0) -> bool:
    """Tell whether Temporal suggests a new history, or this one has more than so many events."""
    info = workflow.info()
    return info.is_continue_as_new_suggested() or 0 < events < info.get_current_history_length()
