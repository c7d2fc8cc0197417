"""A worker, from its settings to its last heartbeat."""

import asyncio
import contextlib
import gc
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import structlog
from temporalio.client import Client
from temporalio.common import VersioningBehavior, WorkerDeploymentVersion
from temporalio.worker import Worker, WorkerDeploymentConfig

from towpath.activities.connections.functions import FunctionTool
from towpath.activities.context import WorkerContext
from towpath.activities.operations.disk import keep_the_disk
from towpath.activities.registry import activities_of
from towpath.activities.run.servers import open_position
from towpath.activities.runtime.timeouts import Clock, Timeouts
from towpath.activities.workspace.machine import Machine
from towpath.activities.workspace.sandbox.bubblewrap import Bubblewrap
from towpath.activities.workspace.sandbox.unconfined import Unconfined
from towpath.client.cluster import namespace_id
from towpath.contracts import names
from towpath.contracts.base import digest
from towpath.store import Store
from towpath.workers import probes
from towpath.workers.lookout import keep_watch
from towpath.workers.run_kinds import RUN_KINDS
from towpath.workers.search_attributes import register_attributes
from towpath.workers.settings import Settings
from towpath.workers.stack import binaries
from towpath.workers.stack.parts import Parts
from towpath.workers.workflow_sandbox import workflow_runner
from towpath.workers.workflow_settings import GivesSettings
from towpath.workflows import WORKFLOWS
from towpath.workflows.settings import WorkflowSettings

log = structlog.get_logger()

_URGENT_ACTIVITIES = 1000


async def make_machine(settings: Settings, folder: Path, store: Store | None) -> Machine:
    def closed_ports() -> frozenset[int]:
        parts = Parts(settings.home)
        return parts.listening("relay") or parts.listening("temporal")

    if settings.sandbox == "none":
        return Machine(settings, Unconfined(settings), closed_ports, folder, store)
    program = await asyncio.to_thread(binaries.bubblewrap, settings.downloads)
    sandbox = Bubblewrap(settings, program, closed_ports)
    await sandbox.probe(Timeouts(Clock(), 30, 0))
    return Machine(settings, sandbox, closed_ports, folder, store)


async def serve(settings: Settings, client: Client, database_url: str, ready: Callable[[], object]) -> None:
    """Work until SIGTERM or SIGINT, then drain."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with running_workers(settings, client, database_url, {}) as running:
        # What is loaded by now stays, so no collection need look at it again.
        gc.freeze()
        gc.set_threshold(50_000)
        ready()
        running.add_done_callback(lambda _: stop.set())
        await stop.wait()


@contextlib.asynccontextmanager
async def running_workers(
    settings: Settings,
    client: Client,
    database_url: str,
    functions: dict[str, FunctionTool],
) -> AsyncIterator[asyncio.Future[Any]]:
    """Run the Temporal workers. The future that it yields ends only if one dies. Leaving the block drains them."""
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    async with contextlib.AsyncExitStack() as cleanup:
        readiness = probes.Readiness()
        if settings.health_address:
            await cleanup.enter_async_context(probes.serving(settings.health_address, readiness))
        store = await Store.open(database_url, worker=True, migrate=settings.migrate)
        cleanup.push_async_callback(store.close)
        await store.owner.claim(client.namespace, await namespace_id(client), settings.take_over_database)
        await register_attributes(client)
        own_queue = f"{settings.task_queue}@{digest(socket.gethostname(), str(settings.home))[:12]}"
        machine = await make_machine(settings, settings.home, store)
        worker = WorkerContext(machine, store, settings.task_queue, own_queue, RUN_KINDS, functions)
        cleanup.push_async_callback(worker.clients.close)
        cleanup.push_async_callback(worker.mcp.close)
        cleanup.push_async_callback(worker.templates.close)
        await worker.templates.warm_up()
        occupants = worker.directories.occupants
        cleanup.push_async_callback(occupants.end, lambda _: True)
        for watch in (occupants.watch, worker.in_flight.watch):
            cleanup.callback(asyncio.create_task(watch(partial(open_position, worker, client))).cancel)
        cleanup.push_async_callback(worker.in_flight.end_unclaimed)
        cleanup.callback(asyncio.create_task(worker.clock.keep()).cancel)
        cleanup.callback(asyncio.create_task(keep_watch(settings, worker, client)).cancel)
        cleanup.callback(asyncio.create_task(keep_the_disk(worker, client)).cancel)
        workers = _workers(settings, client, worker)
        running = asyncio.gather(*(temporal_worker.run() for temporal_worker in workers))
        log.info(
            "worker ready", queue=settings.task_queue, sandbox=worker.sandbox.problem or settings.sandbox
        )
        try:
            readiness.serving = (worker, client)
            yield running
        finally:
            readiness.serving = None
            log.info("draining", seconds=settings.drain_seconds)
            if running.done():
                running.result()
            draining = asyncio.gather(*(temporal_worker.shutdown() for temporal_worker in workers))
            await asyncio.wait([draining], timeout=settings.drain_seconds + 3)


def _workers(settings: Settings, client: Client, worker: WorkerContext) -> list[Worker]:
    shared: dict[str, Any] = {
        "activities": activities_of(worker),
        "identity": f"{os.getpid()}@{socket.gethostname()} {worker.queue}",
        "graceful_shutdown_timeout": timedelta(seconds=settings.drain_seconds),
        # A cancellation reaches an activity only in the answer to a heartbeat.
        "max_heartbeat_throttle_interval": timedelta(seconds=settings.heartbeat_seconds),
    }
    version = WorkerDeploymentVersion(settings.deployment, settings.build_id)
    # A deployment's versions must all serve the same task queues, so a worker's own two stay outside it.
    own: dict[str, Any] = shared | {
        "deployment_config": WorkerDeploymentConfig(version, use_worker_versioning=False)
    }
    if settings.versioning == "off":
        shared = own
    else:
        behavior = VersioningBehavior[settings.versioning.upper()]
        shared["deployment_config"] = WorkerDeploymentConfig(version, True, behavior)
    heartbeat_timeout = max(
        timedelta(seconds=3 * settings.heartbeat_seconds), WorkflowSettings.heartbeat_timeout
    )
    main = Worker(
        client,
        task_queue=settings.task_queue,
        workflows=WORKFLOWS,
        workflow_runner=workflow_runner(),
        interceptors=[
            GivesSettings(
                WorkflowSettings(heartbeat_timeout, settings.review_url, settings.cache_refresh_seconds)
            )
        ],
        max_concurrent_activities=settings.max_activities,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        **shared,
    )
    return [
        main,
        Worker(client, task_queue=worker.queue, max_concurrent_activities=settings.max_activities, **own),
        Worker(
            client,
            task_queue=names.urgent_queue(settings.task_queue),
            max_concurrent_activities=_URGENT_ACTIVITIES,
            **shared,
        ),
        # While the process is frozen, each open poll can swallow a retry for one heartbeat timeout.
        Worker(
            client,
            task_queue=worker.process_queue,
            max_concurrent_activities=2 * settings.max_activities,
            max_concurrent_activity_task_polls=1,
            **own,
        ),
    ]
