"""Freeing a worker's disk. All that goes is a cache: of the database, the repository or a registry."""

import asyncio
import contextlib
import shutil
import time
import uuid
from pathlib import Path

import structlog
from temporalio import activity
from temporalio.client import Client

from towpath.activities.context import WorkerContext
from towpath.activities.runtime.boot import boot_id
from towpath.activities.workspace.git.worktree import remove_tree
from towpath.contracts import limits
from towpath.contracts.base import digest
from towpath.contracts.collection import GcPass, GcRequest

log = structlog.get_logger()

_IDLE = 3600
_LOOK_EVERY = 600
_SHORT_OF_ROOM = 5 * 1024 * limits.MIB
_JUST_USED = 300


async def live_runs(client: Client) -> set[str]:
    """List the runs that have a running workflow, which may be only a merge or a webhook."""
    query = "WorkflowType STARTS_WITH 'towpath.' AND ExecutionStatus = 'Running'"
    return {one.id.partition("/")[0] async for one in client.list_workflows(query)}


async def remove_directories(worker: WorkerContext, request: GcRequest) -> GcPass:
    """The `remove_directories` activity of `towpath gc`."""
    idle = await _idle(worker, activity.client(), min(request.older_than, _IDLE))
    if request.apply:
        await _remove(worker, idle)
    return GcPass(directories=len(idle), queues=[worker.queue])


async def keep_the_disk(worker: WorkerContext, client: Client) -> None:
    """Free what has been idle for an hour. If the disk is nearly full, free all that is not in use."""
    while True:
        try:
            is_short = shutil.disk_usage(worker.settings.home).free < _SHORT_OF_ROOM
            await _remove(
                worker, await _idle(worker, client, _JUST_USED if is_short else _IDLE, saved_too=is_short)
            )
        except Exception as error:
            log.warning("could not free the disk", error=str(error))
        await asyncio.sleep(_LOOK_EVERY)


async def _idle(worker: WorkerContext, client: Client, seconds: float, saved_too: bool = False) -> list[Path]:
    """List the folders of runs that are not live. One that was used lately may be serving a diff or a report."""
    live = await live_runs(client)
    home = worker.settings.home
    query = "select distinct family from runs where id = any($1)"
    families = live | {row["family"] for row in await worker.store.database.rows(query, list(live))}
    needed = {digest(name)[:16] for name in families}

    def older(pattern: str, age: float = 0) -> list[Path]:
        found = []
        for path in home.glob(pattern):
            with contextlib.suppress(OSError):
                if time.time() - path.stat().st_mtime > max(age, seconds):
                    found.append(path)
        return found

    folders = [*older("workspaces/" + "?" * 16), *older("caches/*"), *older("snapshots/*.git")]
    idle = [one for one in folders if one.name[:16] not in needed and not worker.directories.in_use(one)]
    # No worker trusts these since the machine restarted.
    idle += [one for one in older("snapshots/*-*.git") if not one.name.endswith(f"-{boot_id()}.git")]
    lifetime = 0 if saved_too else worker.settings.setup_reuse_days * 86_400
    idle += [*older("setups/*", lifetime), *older("reports/*", lifetime)]
    if not live:
        idle += older("repositories/only-*.git")
    return list(dict.fromkeys(idle))


async def _remove(worker: WorkerContext, paths: list[Path]) -> None:
    trash = worker.settings.home / "workspaces/trash"
    for path in paths:
        # Renamed first, so that nobody finds half of it.
        with contextlib.suppress(OSError):
            place = trash / uuid.uuid4().hex
            place.mkdir(parents=True)
            path.rename(place / path.name)
    for folder in list(trash.glob("*")):
        await asyncio.to_thread(remove_tree, folder)
