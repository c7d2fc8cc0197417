"""The workflow that calls one of the service's own activities for a step. Its id is the call's key."""

from datetime import timedelta

from pydantic_core import from_json
from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, TimeoutType
from temporalio.exceptions import TimeoutError as ActivityTimeout

from towpath.contracts import limits, names
from towpath.contracts.run.own_activity import ActivityCall, ActivityResult
from towpath.contracts.temporal.timeouts import NO_TIMEOUT
from towpath.workflows.activity_calls import UNDECODABLE, cancelling, error_of


@workflow.defn(name=names.CALL_WORKFLOW, failure_exception_types=[*UNDECODABLE, TypeError, AttributeError])
class CallWorkflow:
    @workflow.run
    async def run(self, request: ActivityCall) -> ActivityResult:
        timeout = timedelta(seconds=request.timeout) or NO_TIMEOUT
        try:
            result: RawValue = await workflow.execute_activity(
                request.activity,
                request.argument,
                result_type=RawValue,
                task_queue=request.task_queue,
                schedule_to_start_timeout=timeout,
                start_to_close_timeout=timeout,
                heartbeat_timeout=timedelta(seconds=request.heartbeat_timeout) or None,
                retry_policy=RetryPolicy(
                    maximum_attempts=request.tries, maximum_interval=timedelta(minutes=1)
                ),
            )
        except ActivityError as failure:
            if cancelling():
                raise
            return _failed(request, failure)
        return _decoded(result)


def _failed(request: ActivityCall, failure: ActivityError) -> ActivityResult:
    cause = failure.cause
    if isinstance(cause, ActivityTimeout) and cause.type == TimeoutType.SCHEDULE_TO_START:
        message = f'no worker on the task queue "{request.task_queue}" took it within {request.timeout:g} s'
        return ActivityResult(outcome="timeout", message=message)
    if isinstance(cause, ActivityTimeout):
        return ActivityResult(outcome="timeout", message="its last try timed out")
    error = error_of(failure)
    return ActivityResult(
        outcome="fail", message=error.message, output={"type": error.code, "message": error.message}
    )


def _decoded(result: RawValue | None) -> ActivityResult:
    data = result.payload.data if result else b""
    if len(data) > limits.ACTIVITY_VALUE:
        message = f"its result is over {limits.ACTIVITY_VALUE:,} bytes"
        return ActivityResult(outcome="invalid_output", message=message)
    try:
        return ActivityResult(outcome="ok", output=from_json(data or b"null", allow_inf_nan=False))
    except ValueError:
        return ActivityResult(outcome="invalid_output", message="its result is not JSON")
