"""What happens to a command, a program or an MCP call that a crash cut off.

Each of these records its start before it does anything, and its effect when it ends. A start with no
effect therefore means that it was interrupted, and `on_interrupt` says what to do about that.
"""

from towpath.activities.runtime.context import WorkerContext
from towpath.contracts.roles import OnInterrupt


def is_contained(worker: WorkerContext, network: bool) -> bool:
    """Tell whether a command can change only the workspace, which a crash rolls back."""
    return worker.sandbox.confined and not network


async def interruption(
    worker: WorkerContext,
    key: str,
    setting: OnInterrupt | None,
    *,
    contained: bool,
    default: OnInterrupt = "report",
) -> OnInterrupt | None:
    """Give `report` or `ask` if the effect was interrupted and may not simply run again, and otherwise None.

    With no `setting`, contained work runs again and other work gets the `default`.
    """
    if setting is None:
        setting = "rerun" if contained else default
    if setting != "rerun" and await worker.store.spending.began(key):
        return setting
    return None
