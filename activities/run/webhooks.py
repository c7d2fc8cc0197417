"""Telling a service that a run waits or has ended, or what became of its pull request.

Each message is signed as Standard Webhooks describes.
"""

import contextlib
from datetime import UTC, datetime

import httpx2
from standardwebhooks import Webhook
from temporalio import activity
from temporalio.client import Client
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError

from towpath.activities.context import WorkerContext
from towpath.activities.runtime.ownership import confirm_ownership
from towpath.activities.runtime.telemetry import count
from towpath.contracts import limits, names
from towpath.contracts.events import (
    DeliveryEvent,
    EndedEvent,
    Event,
    Notification,
    WaitingEvent,
    unrecorded_end,
)
from towpath.contracts.requests import Marks
from towpath.contracts.state import State
from towpath.contracts.temporal.activity_stubs import Done, Refusal


async def announce(worker: WorkerContext, event: Event | None, marks: Marks) -> None:
    if isinstance(event, WaitingEvent):
        count("waits", kind=event.wait.kind)
    elif isinstance(event, EndedEvent):
        count("runs_ended", status=event.status, code=event.error.code if event.error else "")
    if not (worker.settings.webhook_url and isinstance(event, WaitingEvent | EndedEvent | DeliveryEvent)):
        return
    try:
        notification = Notification(event=event, labels=marks.labels, tenant=marks.tenant)
        await start_webhook(activity.client(), worker.shared_queue, notification)
    except RPCError:
        raise ApplicationError("Temporal did not take the webhook", type="unavailable") from None


async def announce_refusal(worker: WorkerContext, refusal: Refusal) -> Done:
    # A start under the id of a run that exists says nothing about that run.
    if await worker.store.journals.run(refusal.run) is None:
        state = State(id=refusal.run, status="failed", error=refusal.error)
        await announce(worker, unrecorded_end(state, None, refusal.execution), refusal.marks)
    return Done()


async def start_webhook(temporal: Client, queue: str, notification: Notification) -> None:
    """Have a notification sent, unless its event has been already."""
    event = notification.event
    with contextlib.suppress(WorkflowAlreadyStartedError):
        await temporal.start_workflow(
            names.WEBHOOK_WORKFLOW,
            notification,
            id=f"{event.run[: limits.RUN_ID]}/webhook/{event.id}",
            task_queue=queue,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
        )


async def send_webhook(worker: WorkerContext, notification: Notification) -> Done:
    url = worker.settings.webhook_url
    secret = worker.settings.webhook_secret
    if not (url and secret):
        raise ApplicationError("this worker has no TOWPATH_WEBHOOK_URL", type="webhook_failed")
    body = notification.model_dump_json()
    now = datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": notification.event.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret.get_secret_value()).sign(notification.event.id, now, body),
    }
    await confirm_ownership()
    # The URL may hold a token, so no failure quotes it.
    try:
        async with worker.clients.http.stream(
            "POST", url.get_secret_value(), content=body, headers=headers, timeout=15
        ) as reply:
            status = reply.status_code
    except httpx2.HTTPError as error:
        raise ApplicationError(
            f"the receiver did not answer ({type(error).__name__})", type="webhook_failed"
        ) from None
    if status // 100 != 2:
        raise ApplicationError(
            f"the receiver answered {status}", type="webhook_failed", non_retryable=status == 410
        )
    return Done()
