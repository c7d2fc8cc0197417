"""Freeing the download caches that a run and its forks share. A saved setup fills them again if they are needed."""

import contextlib

from towpath.activities.context import WorkerContext
from towpath.contracts.base import digest


async def free_caches(worker: WorkerContext, family: str) -> None:
    """Do so once no run of the family has a directory on this worker."""
    caches = worker.settings.home / "caches" / digest(family)[:16]
    if not caches.exists():
        return
    members = await worker.store.database.rows("select id from runs where family = $1", family)
    if not any(worker.directories.has_any(row["id"]) for row in members):
        with contextlib.suppress(OSError):
            worker.directories.discard(caches)
