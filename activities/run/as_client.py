"""For activities that act on runs as any other client does."""

from temporalio import activity

from towpath.activities.context import WorkerContext
from towpath.client.transport import Transport


def transport_of(worker: WorkerContext) -> Transport:
    return Transport(activity.client(), worker.shared_queue, None, worker.store)
