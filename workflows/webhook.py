"""The webhook workflow, which retries one notification. It is not a child, so its run never waits for it."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from towpath.contracts import names
from towpath.contracts.events import Notification
from towpath.contracts.temporal import activity_stubs
from towpath.workflows.activity_calls import UNDECODABLE


@workflow.defn(name=names.WEBHOOK_WORKFLOW, failure_exception_types=[*UNDECODABLE, TypeError, AttributeError])
class WebhookWorkflow:
    @workflow.run
    async def run(self, notification: Notification) -> None:
        await workflow.execute_activity(
            activity_stubs.send_webhook.name,
            notification,
            task_queue=names.urgent_queue(workflow.info().task_queue),
            summary=notification.event.type,
            start_to_close_timeout=timedelta(seconds=30),
            schedule_to_close_timeout=timedelta(days=3),
            retry_policy=RetryPolicy(
                initial_interval=timedelta(seconds=1), maximum_interval=timedelta(minutes=30)
            ),
        )
