"""Asking Temporal about its namespace and task queues."""

import contextlib
import time
from collections.abc import Iterator, Sequence

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import PollerInfo, TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from towpath.contracts.errors import Unavailable
from towpath.contracts.text import preview

LIVE = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
_LONGEST_POLL = 70


async def pollers_of(temporal: Client, queue: str, kind: TaskQueueType.ValueType) -> Sequence[PollerInfo]:
    request = DescribeTaskQueueRequest(
        namespace=temporal.namespace, task_queue=TaskQueue(name=queue), task_queue_type=kind
    )
    return (await temporal.workflow_service.describe_task_queue(request, retry=True)).pollers


async def has_worker(temporal: Client, queue: str) -> bool:
    """Tell whether a worker has polled lately. It may have died since."""
    pollers = await pollers_of(temporal, queue, TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW)
    return any(time.time() - poller.last_access_time.seconds < _LONGEST_POLL for poller in pollers)


async def namespace_id(temporal: Client) -> str:
    """Give the id that tells the client's namespace from one of the same name in another cluster."""
    request = DescribeNamespaceRequest(namespace=temporal.namespace)
    try:
        return (await temporal.workflow_service.describe_namespace(request, retry=True)).namespace_info.id
    except RPCError as error:
        raise Unavailable(f"Temporal refused the worker: {preview(error.message)}") from None


@contextlib.contextmanager
def unless_missing() -> Iterator[None]:
    """Leave the block quietly if Temporal has no such workflow, or if that has closed."""
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
