"""The timer by which a run keeps its idle agents' prompt caches alive: through checks, delegates and short waits."""

import contextlib

from temporalio import workflow
from temporalio.exceptions import ActivityError

from towpath.contracts.run.agent import Cursor
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.temporal.activity_stubs import IdleAgents
from towpath.workflows.activity_calls import call
from towpath.workflows.pipeline.journal_writer import JournalWriter
from towpath.workflows.settings import workflow_settings

_NEVER = 365 * 86_400


async def keep_caches(journal: JournalWriter) -> None:
    seen = 0

    def latest() -> int:
        return max([journal.cached_at, *(cursor.cached_at for cursor in _delegating(journal).values())])

    while True:
        await workflow.wait_condition(lambda seen=seen: latest() > seen)  # type: ignore[misc]
        if not workflow.patched("keep-caches"):
            return
        # Replay compares no timer's length, but a setting must not decide whether there is a timer.
        period = workflow_settings().cache_refresh_seconds or _NEVER
        pause: float | None = latest() + period - workflow.now().timestamp()
        while pause is not None:
            await workflow.sleep(max(pause, 0.1), summary="the prompt cache")
            seen = latest()
            idle = IdleAgents(run=journal.position.run, delegating=_delegating(journal))
            pause = None
            with contextlib.suppress(ActivityError):
                pause = (
                    await call(activity_stubs.keep_caches, idle, summary="keep the prompt cache")
                ).again_in


def _delegating(journal: JournalWriter) -> dict[str, Cursor]:
    cursors = {report.attempt: report.cursor for report in journal.reports.values()}
    return {name: one for name, one in cursors.items() if one.pending and one.pending.tool == "delegate"}
