"""The heartbeat timeout of Towpath's activities, which follows from the worker's setting."""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.worker import (
    Interceptor,
    StartActivityInput,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
    WorkflowOutboundInterceptor,
)

from towpath.contracts import names


class HeartbeatTimeouts(Interceptor):
    """Gives an activity the time of three heartbeats. Replay compares no timeouts, so workers may differ in this."""

    def __init__(self, heartbeat_seconds: float) -> None:
        self._timeout = timedelta(seconds=3 * heartbeat_seconds)

    def workflow_interceptor_class(
        self, input: WorkflowInterceptorClassInput
    ) -> type[WorkflowInboundInterceptor]:
        timeout = self._timeout

        class Outbound(WorkflowOutboundInterceptor):
            def start_activity(self, input: StartActivityInput) -> workflow.ActivityHandle[Any]:
                is_ours = workflow.info().workflow_type != names.CALL_WORKFLOW
                if input.heartbeat_timeout and is_ours:
                    input.heartbeat_timeout = max(input.heartbeat_timeout, timeout)
                return super().start_activity(input)

        class Inbound(WorkflowInboundInterceptor):
            def init(self, outbound: WorkflowOutboundInterceptor) -> None:
                super().init(Outbound(outbound))

        return Inbound
