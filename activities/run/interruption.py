"""What happens to a model call, a command, a program or an MCP call that was started and has no result.

Each of these records its start before it does anything, and its effect when it ends. A start with no effect
means that another worker is still at it, or else that it was cut off, and `on_interrupt` says what to do then.
"""

import psutil
from temporalio import activity
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError

from towpath.activities.context import WorkerContext
from towpath.activities.runtime.ownership import CLAIMS, await_ownership, work_lost
from towpath.client.cluster import pollers_of
from towpath.contracts.roles import Network, OnInterrupt
from towpath.contracts.temporal.activity_stubs import UNDER_WAY, Starter
from towpath.contracts.temporal.timeouts import SECONDS_TO_ANSWER
from towpath.store.spending import Start

_SECONDS_TO_RECONNECT = 15


def invocation_key(first_effect: str) -> str:
    """Name the start of an agent program, which goes on through many effects."""
    return f"{first_effect}/program"


def is_contained(worker: WorkerContext, network: Network) -> bool:
    """Tell whether a command can change only the workspace, which a crash rolls back."""
    return worker.sandbox.confined and network is not True


def policy_for(
    setting: OnInterrupt | None, *, contained: bool, default: OnInterrupt = "report"
) -> OnInterrupt:
    """With no `setting`, contained work runs again and other work gets the `default`."""
    return setting or ("rerun" if contained else default)


async def interruption(worker: WorkerContext, key: str, policy: OnInterrupt) -> OnInterrupt | None:
    """Give `report` or `ask` if the effect was interrupted and may not simply run again, and otherwise None."""
    await defer_to_starter(worker, key)
    if policy != "rerun" and await worker.store.spending.began(key):
        return policy
    return None


async def record_start(worker: WorkerContext, key: str, run: str, policy: OnInterrupt) -> None:
    """Record that the effect starts now. One that may not run twice goes on only if no other try has started it."""
    start = Start(key, run, "", worker.process_queue)
    if policy == "rerun":
        return await worker.store.spending.begin(start)
    # A start from a worker that has lost the work would make the real try look interrupted.
    await await_ownership()
    await worker.store.spending.begin(start)
    if await worker.store.spending.began(key) > 1:
        raise work_lost()


async def defer_to_starter(worker: WorkerContext, key: str) -> None:
    """Have the workflow send this activity to the worker that started the effect, if that may still be at it."""
    queue = await worker.store.spending.unfinished_on(key)
    claims = CLAIMS.get()
    if queue is None or claims is None or queue in (worker.process_queue, claims.passed_over):
        return
    home, _, pid = queue.rpartition("#")
    if home == worker.queue and not psutil.pid_exists(int(pid)):
        return
    raise ApplicationError(
        "another worker has this under way",
        Starter(queue=queue, patience=await _patience_for(queue)),
        type=UNDER_WAY,
        non_retryable=True,
        category=ApplicationErrorCategory.BENIGN,
    )


async def _patience_for(queue: str) -> float:
    """Temporal forgets its pollers when it restarts, and a live worker may then take some seconds to come back."""
    try:
        pollers = await pollers_of(activity.client(), queue, TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY)
    except RPCError:
        return _SECONDS_TO_RECONNECT
    return SECONDS_TO_ANSWER if pollers else _SECONDS_TO_RECONNECT
