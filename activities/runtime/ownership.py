"""Asking before acting: work confirms that it is still this worker's just before an effect outside the workspace.

A worker that was frozen or cut off may wake long after Temporal gave its activity to another. Temporal accepts a
heartbeat only from the activity's current try, so one heartbeat that is waited for settles the question.
"""

import asyncio
import time
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError, WorkflowExecutionStatus
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

GRACE = 20.0
"""How long work that Temporal has given up on waits for the retry to claim it."""
_PAUSE = 0.2
_RPC_TIMEOUT = timedelta(seconds=2)


@dataclass
class Claims:
    """The activities on this worker that want one piece of work. Background work has none."""

    run: str
    first: bytes | None = None
    """The task token of the activity that began the work."""
    tokens: list[bytes] = field(default_factory=list)
    """The task tokens of the activities that wait for the work now."""
    task: asyncio.Task[Any] | None = None
    confirmed_at: float = 0
    """When a heartbeat that Temporal accepted was sent, in seconds since 1970."""
    passed_over: str = ""
    """The queue of a worker process that had begun this work, and did not answer when the retry was sent to it."""


CLAIMS: ContextVar[Claims | None] = ContextVar("claims", default=None)


def work_lost() -> ApplicationError:
    return ApplicationError("Temporal has given this work to another try", type="unavailable")


async def confirm_ownership() -> None:
    """Raise unless the activity that began the work still has it.

    This is for an effect that rests on what was read earlier, such as moving a ref: a retry must read afresh.
    """
    claims = CLAIMS.get()
    if claims and claims.first and not await _is_current(claims.first):
        raise work_lost()


async def await_ownership() -> None:
    """Wait until the work is this worker's, which a retry that joins it also makes it. If none does, cancel it.

    This is for commands and calls, whose recorded starts keep them from being made twice.
    """
    claims = CLAIMS.get()
    if claims is None:
        return
    assert claims.task
    unclaimed_since = None
    refused: set[bytes] = set()
    while claims.first:
        for token in [token for token in reversed(claims.tokens) if token not in refused]:
            asked_at = time.time()
            if await _is_current(token):
                claims.confirmed_at = asked_at
                return
            refused.add(token)
            unclaimed_since = None
        unclaimed_since = unclaimed_since or time.monotonic()
        if time.monotonic() - unclaimed_since > GRACE:
            claims.task.cancel()
        await asyncio.sleep(_PAUSE)
    if not await _is_open(claims.run):
        raise work_lost()


async def await_ownership_if_late() -> None:
    """Ask only if Temporal could have timed the activity out since its start, or since the last answer.

    This is enough for a model call, and for a command that cannot reach outside its workspace.
    """
    claims = CLAIMS.get()
    if claims is None:
        return
    info = activity.info()
    known_at = max(info.started_time.timestamp(), claims.confirmed_at)
    if (
        not claims.first
        or time.time() - known_at > (info.heartbeat_timeout or timedelta()).total_seconds() / 2
    ):
        await await_ownership()


async def _is_current(token: bytes) -> bool:
    handle = activity.client().get_async_activity_handle(task_token=token)
    while True:
        try:
            await handle.heartbeat(rpc_timeout=_RPC_TIMEOUT)
            return True
        except AsyncActivityCancelledError:
            # The next regular heartbeat brings the cancellation, so that the activity ends as a cancelled one.
            pass
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return False
        await asyncio.sleep(_PAUSE)


async def _is_open(run: str) -> bool:
    try:
        described = await activity.client().get_workflow_handle(run).describe(rpc_timeout=_RPC_TIMEOUT)
    except RPCError:
        return False
    return described.status == WorkflowExecutionStatus.RUNNING
