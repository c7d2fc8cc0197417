"""Watches, which turn a forge's labelled issues into pull requests."""

import asyncio
import builtins
import os
from collections.abc import Sequence
from typing import Any, Unpack

from temporalio.client import WorkflowExecution
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from towpath.client import arguments
from towpath.client.cluster import LIVE, unless_missing
from towpath.client.transport import NoWorker, Transport, translated
from towpath.contracts import names
from towpath.contracts.errors import NotFound
from towpath.contracts.temporal.timeouts import TASK_TIMEOUT
from towpath.contracts.text import preview
from towpath.contracts.watch import MEMO, Watch, WatchInput, WatchRequest, watch_id

_PAUSE = 0.1


class Watches:
    """`Client.watches`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def start(
        self,
        repo: str,
        *,
        label: str,
        pipeline: str | os.PathLike[str] = "fix",
        base: str | None = None,
        checks: Sequence[str] | None = None,
        max_cost: arguments.Cost = None,
        max_run_cost: float | None = None,
        max_runs: int | None = None,
        poll: float | str | None = None,
        **options: Unpack[arguments.Options],
    ) -> Watch:
        """Watch a repository for a label. If that watch exists, it takes these settings and keeps its place."""
        given: dict[str, Any] = {"base": base, "checks": checks, "max_cost": max_cost, "poll": poll}
        given |= {"max_run_cost": max_run_cost, "max_runs": max_runs, **options}
        with translated():
            request = WatchRequest(
                repo=repo,
                label=label.strip(),
                pipeline=arguments.pipeline(pipeline),
                **{name: value for name, value in given.items() if value is not None},
            )
        id = watch_id(repo, request.label)
        await self._transport.await_worker()
        self._transport.awaited = "a worker to try the repository and its forge"
        earlier = await self._find(id) or Watch(id=id, repo=repo, label=request.label)
        if earlier.abridged:
            raise NoWorker(self._transport.task_queue)
        earlier = earlier.but(status="starting")
        temporal = self._transport.temporal
        with translated():
            try:
                handle = await temporal.start_workflow(
                    names.WATCH_WORKFLOW,
                    WatchInput(request=request, watch=earlier),
                    id=id,
                    task_queue=self._transport.task_queue,
                    id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE,
                    task_timeout=TASK_TIMEOUT,
                    memo={MEMO: earlier.for_the_memo()},
                    static_summary=preview(f"watch {repo} for {label}"),
                )
            except WorkflowAlreadyStartedError:
                watch: Watch = await temporal.get_workflow_handle(id).execute_update(
                    names.CONFIGURE_UPDATE, request, result_type=Watch
                )
                return watch
            while (watch := await self.get(id)).status == "starting":
                await asyncio.sleep(_PAUSE)
            if watch.status == "stopped":
                # This raises the refusal.
                await handle.result()
        return watch

    async def get(self, id: str) -> Watch:
        watch = await self._find(arguments.run_id(id))
        if watch is None:
            raise NotFound(f"there is no watch {id}; see `towpath watch list`")
        return watch

    async def list(self) -> builtins.list[Watch]:
        """The watches that are not stopped. This needs no worker."""
        query = f"WorkflowType = '{names.WATCH_WORKFLOW}' AND ExecutionStatus = 'Running'"
        with translated():
            ids = {one.id async for one in self._transport.temporal.list_workflows(query)}
        found = [await self._find(id) for id in sorted(ids)]
        return [watch for watch in found if watch and watch.status != "stopped"]

    async def stop(self, id: str) -> Watch:
        """Stop looking at the forge. Its runs go on, and starting it again takes them up."""
        watch = await self.get(id)
        with translated(), unless_missing():
            await self._transport.temporal.get_workflow_handle(id).cancel()
        self._transport.awaited = f"{id} to finish what it is doing"
        while watch.status != "stopped" and await self._transport.has_worker():
            await asyncio.sleep(_PAUSE)
            watch = await self.get(id)
        return watch.but(status="stopped")

    async def _find(self, id: str) -> Watch | None:
        watch = None
        with translated(), unless_missing():
            watch = await _watch_in(await self._transport.temporal.get_workflow_handle(id).describe())
        if watch and watch.abridged and (whole := await self._transport.ask(id, Watch)):
            return whole.but(status=watch.status)
        return watch


async def _watch_in(execution: WorkflowExecution) -> Watch | None:
    if execution.workflow_type != names.WATCH_WORKFLOW:
        return None
    memo = (await execution.memo()).get(MEMO)
    if memo is None:
        return None
    watch = Watch.model_validate(memo)
    return watch if execution.status in LIVE else watch.but(status="stopped")
