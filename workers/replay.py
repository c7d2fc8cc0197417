"""Replaying histories against the installed code. Nothing is executed: no activity is registered."""

import re
import zipfile
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from temporalio.client import Client, WorkflowHistory
from temporalio.worker import Replayer

from towpath.client.connecting import converter
from towpath.client.record import read_export
from towpath.client.selection import executions_of
from towpath.contracts import limits, names
from towpath.contracts.errors import InvalidInput
from towpath.contracts.text import preview
from towpath.language import export_file
from towpath.language.encoding import text_of
from towpath.workers.workflow_sandbox import workflow_runner
from towpath.workflows import WORKFLOWS

_LARGEST_FILE = 500 * limits.MIB


@dataclass(frozen=True)
class Replayed:
    workflow: str
    execution: str
    events: int
    divergence: str | None
    """The first place where the code no longer does what the history says, if there is one."""


async def replay(histories: AsyncIterator[WorkflowHistory]) -> list[Replayed]:
    replayer = Replayer(workflows=WORKFLOWS, workflow_runner=workflow_runner(), data_converter=converter())

    async def failure(history: WorkflowHistory, events: int) -> Exception | None:
        part = WorkflowHistory(history.workflow_id, history.events[:events])
        return (await replayer.replay_workflow(part, raise_on_replay_failure=False)).replay_failure

    replayed = []
    async for history in histories:
        divergence = None
        found = await failure(history, len(history.events))
        if found:
            # The replayer does not say where. The shortest run of whole workflow tasks that fails does.
            starts = [
                event.event_id
                for event in history.events
                if event.HasField("workflow_task_started_event_attributes")
            ]
            ends = [*starts[1:], len(history.events)]
            low = 0
            high = len(ends) - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (low, middle) if await failure(history, ends[middle]) else (middle + 1, high)
            divergence = f"in the workflow task at event {starts[low] if starts else 1}: {_reason(found)}"
        replayed.append(Replayed(history.workflow_id, history.run_id, len(history.events), divergence))
    return replayed


def _reason(failure: Exception) -> str:
    quoted = re.search(r'message: "((?:[^"\\]|\\.)*)"', str(failure))
    return preview(quoted[1] if quoted else str(failure), 500)


async def histories_from_files(*paths: Path) -> AsyncIterator[WorkflowHistory]:
    """Read histories as Temporal's web UI or `temporal workflow show --output json` saves them, or an export's."""
    for path in paths:
        if zipfile.is_zipfile(path):
            for name, text in export_file.unpack(str(path), read_export(path)).histories:
                yield WorkflowHistory.from_json(name, text)
            continue
        try:
            if path.stat().st_size > _LARGEST_FILE:
                raise ValueError("it is over 500 MiB")
            history = WorkflowHistory.from_json(path.stem, text_of(path.read_bytes()))
            started = history.events[0].workflow_execution_started_event_attributes
        except Exception as error:  # Protobuf's parser raises many kinds.
            raise InvalidInput(f"{path} is not a workflow history: {preview(str(error))}") from None
        yield WorkflowHistory(started.workflow_id or path.stem, history.events)


async def histories_from_server(client: Client, run: str | None) -> AsyncIterator[WorkflowHistory]:
    """Every execution of a run and of its attempts; with no run, every open one."""
    kinds = (
        *names.RUN_WORKFLOWS,
        names.ATTEMPT_WORKFLOW,
        names.DELIVERY_WORKFLOW,
        names.MILESTONE_WORKFLOW,
        names.WEBHOOK_WORKFLOW,
        names.WATCH_WORKFLOW,
        names.EVAL_WORKFLOW,
        names.QUEUE_WORKFLOW,
        names.TICKET_WORKFLOW,
    )
    query = f"WorkflowType IN {kinds}"
    if run:
        found = executions_of(client, run, query)
    else:
        found = client.list_workflows(f"{query} AND ExecutionStatus = 'Running'")
    for execution in reversed([execution async for execution in found]):
        yield await client.get_workflow_handle(execution.id, run_id=execution.run_id).fetch_history()
