"""Towpath inside a worker of your own."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from temporalio.plugin import SimplePlugin
from temporalio.worker import Worker

from towpath.activities.agent.tools.toolbox import TOOLS
from towpath.activities.connections.functions import Tool, by_name
from towpath.activities.planning.tools import PlannerToolCall
from towpath.client.connecting import with_our_payloads
from towpath.contracts.errors import InvalidInput
from towpath.workers.settings import load_settings
from towpath.workers.worker import running_workers


class Plugin(SimplePlugin):
    """Give it to a `Worker`. Towpath then works its own task queue for as long as that runs, over its connection.

    Your workflows, converter and limits stay as they are. Other settings are the `TOWPATH_*` variables.
    """

    def __init__(
        self,
        *,
        database_url: str | None = None,
        task_queue: str | None = None,
        tools: Sequence[Tool | Callable[..., Any]] = (),
    ) -> None:
        super().__init__("towpath")
        settings = load_settings()
        self._settings = settings.model_copy(update={"task_queue": task_queue or settings.task_queue})
        self._functions = by_name(tools, settings, {*TOOLS, *PlannerToolCall.tools})
        self._url = database_url or (
            settings.database_url.get_secret_value() if settings.database_url else ""
        )
        if not self._url:
            raise InvalidInput("the plugin needs a database_url, or TOWPATH_DATABASE_URL")

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        if worker.task_queue == self._settings.task_queue:
            raise InvalidInput(
                f'the task queue "{worker.task_queue}" is Towpath\'s; give your worker another'
            )
        client = with_our_payloads(worker.client)
        async with running_workers(self._settings, client, self._url, self._functions) as ours:
            theirs = asyncio.ensure_future(next(worker))
            try:
                await asyncio.wait([ours, theirs], return_when=asyncio.FIRST_COMPLETED)
            finally:
                theirs.cancel()
                await asyncio.wait([theirs])
        theirs.result()
