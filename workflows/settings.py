"""The few settings of a worker that workflows read. Replay compares nothing that they affect, so workers may differ."""

from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow

EXTERN = "towpath_settings"


@dataclass(frozen=True)
class WorkflowSettings:
    heartbeat_timeout: timedelta = timedelta(seconds=5)
    review_url: str | None = None
    cache_refresh_seconds: float = 270


def workflow_settings() -> WorkflowSettings:
    settings: WorkflowSettings = workflow.extern_functions().get(EXTERN, WorkflowSettings)()
    return settings
