"""Finding runs in Temporal's index, and acting on many."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from datetime import UTC, datetime

from pydantic import Field
from temporalio.client import Client, WorkflowExecution
from temporalio.client import WorkflowExecutionStatus as Execution

from towpath.client.description import RunDescription
from towpath.client.transport import Transport, translated
from towpath.contracts import names
from towpath.contracts.base import Input
from towpath.contracts.errors import InvalidInput, Refused, TowpathError, Unconfirmed
from towpath.contracts.requests import Labels
from towpath.contracts.state import Acknowledgement, State, Status, Swept

_STATUS = names.STATUS_ATTRIBUTE
_BY_STATUS: Mapping[Status | None, str] = {
    "running": f"ExecutionStatus = 'Running' AND ({_STATUS} != 'waiting' OR {_STATUS} IS NULL)",
    "waiting": f"ExecutionStatus = 'Running' AND {_STATUS} = 'waiting'",
    "succeeded": "ExecutionStatus = 'Completed'",
    "failed": "ExecutionStatus IN ('Failed', 'Terminated', 'TimedOut')",
    "cancelled": "ExecutionStatus = 'Canceled'",
    None: "ExecutionStatus != 'ContinuedAsNew'",
}
_HELD_UP = ("budget", "provider", "operator")
_CHAIN_HELD_UP = ("spec_failed", "launch_refused", "head_missing", "too_many_undecided")
_STOPPED = ("rejected", "loop_stopped")


class Selector(Input):
    """A filter on runs. Its patterns admit no character that is special in a visibility query."""

    status: Status | None = None
    error_code: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_]{1,100}$")
    labels: Labels = {}
    since: datetime | None = None

    def query(self) -> str:
        parts = [f"WorkflowType IN {names.RUN_WORKFLOWS}", _BY_STATUS[self.status]]
        if self.error_code:
            parts.append(f"{names.ERROR_ATTRIBUTE} = '{self.error_code}'")
        parts += [f"{names.LABELS_ATTRIBUTE} = '{name}={value}'" for name, value in self.labels.items()]
        if self.since:
            parts.append(f"StartTime >= '{self.since.astimezone(UTC).isoformat()}'")
        return " AND ".join(parts)

    def takes(self, state: State) -> bool:
        code = state.error.code if state.error else None
        return self.status in (None, state.status) and self.error_code in (None, code)


async def select(transport: Transport, selector: Selector, limit: int | None) -> list[State]:
    states: dict[str, State] = {}
    with translated():
        async for listed in transport.temporal.list_workflows(
            selector.query(), page_size=min(limit or 1000, 1000)
        ):
            if limit is not None and len(states) >= limit:
                break
            if listed.id in states:
                continue
            try:
                description = await RunDescription.of(listed)
            except Refused as sealed:
                # An old run under a retired key must not hide the others.
                if listed.close_time is None:
                    raise
                state = RunDescription(listed.id, listed.status, {}).state.but(error=sealed.error)
                if listed.status == Execution.COMPLETED:
                    states[listed.id] = state.but(status="succeeded")
                else:
                    states[listed.id] = state
                continue
            if selector.status == "failed" or selector.error_code:
                # A failed execution may have been resumed since.
                description = await transport.describe(listed.id) or description
            if (description.live or description.admitted or selector.status) and selector.takes(
                state := description.state
            ):
                states[listed.id] = state
    return [*states.values()]


async def executions_of(temporal: Client, run: str, query: str) -> AsyncIterator[WorkflowExecution]:
    """Give the executions that match the query and belong to the run, its child workflows included."""
    async for one in temporal.list_workflows(
        f"{query} AND (WorkflowId = '{run}' OR WorkflowId STARTS_WITH '{run}/')"
    ):
        # On SQLite, STARTS_WITH ignores case.
        if one.id.partition("/")[0] == run:
            yield one


def why_not_resumed(state: State) -> str | None:
    """A bulk resume takes no decision: approvals, checkpoints and interrupted commands stay for a person."""
    if state.error and state.error.code in _STOPPED:
        if state.error.code == "rejected":
            return "a person stopped it"
        return "it was stopped at a loop's cap"
    if state.status == "failed":
        if state.kind == "chain":
            return "the chain was closed in Temporal, perhaps at a checkpoint"
        return None if state.base else "it was never admitted"
    if any(wait.kind in _HELD_UP or wait.reason in _CHAIN_HELD_UP for wait in state.waiting):
        return None
    if state.waiting:
        return f"its {state.waiting[0].kind} wait is for a person"
    return f"it is {state.status}"


async def why_not_retried(transport: Transport, state: State) -> str | None:
    """Say why a bulk resume skips a chain. Resuming a chain resumes its failed spec, so that spec decides."""
    for spec in state.specs:
        if (
            spec.status == "failed"
            and spec.run_id
            and (reason := why_not_resumed(await transport.state(spec.run_id)))
        ):
            return f"spec {spec.id}: {reason}"
    return None


def why_not_cancelled(state: State) -> str | None:
    return f"it is {state.status}" if state.ended else None


async def sweep(
    runs: Iterable[str], rate: float, act: Callable[[str], Awaitable[Acknowledgement | str]]
) -> AsyncIterator[Swept]:
    """Act on each run, at most `rate` a second. `act` gives a reason if it leaves a run alone."""
    if not 0 < rate <= 1000:
        raise InvalidInput("the rate is in runs a second, above 0 and up to 1,000")
    due = 0.0
    for run in runs:
        await asyncio.sleep(due - (now := asyncio.get_running_loop().time()))
        due = max(due, now) + 1 / rate
        try:
            taken = await act(run)
        except TowpathError as error:
            yield Swept(
                run=run,
                result="unconfirmed" if isinstance(error, Unconfirmed) else "refused",
                detail=error.message,
            )
        else:
            yield (
                Swept(run=run, result="skipped", detail=taken)
                if isinstance(taken, str)
                else Swept(run=run, result="done")
            )
