"""Finding runs in Temporal's index, and acting on many."""

import asyncio
import base64
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Annotated

from pydantic import Field
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionAsyncIterator
from temporalio.client import WorkflowExecutionStatus as Execution
from temporalio.service import RPCError, RPCStatusCode

from towpath.client.description import RunDescription
from towpath.client.transport import Transport, translated
from towpath.contracts import limits, names
from towpath.contracts.base import Input, digest_bytes
from towpath.contracts.errors import InvalidInput, Refused, TowpathError, Unconfirmed
from towpath.contracts.requests import Labels, TenantName
from towpath.contracts.state import Acknowledgement, State, Status, Swept, WaitKind
from towpath.contracts.temporal import visibility

_STATUS = names.STATUS_ATTRIBUTE
_BY_STATUS: Mapping[Status | None, str] = {
    "running": f"ExecutionStatus = 'Running' AND ({_STATUS} != 'waiting' OR {_STATUS} IS NULL)",
    "waiting": f"ExecutionStatus = 'Running' AND {_STATUS} = 'waiting'",
    "succeeded": "ExecutionStatus = 'Completed'",
    "failed": "ExecutionStatus IN ('Failed', 'Terminated', 'TimedOut')",
    "cancelled": "ExecutionStatus = 'Canceled'",
    None: "ExecutionStatus != 'ContinuedAsNew'",
}
_LARGEST_PAGE = 1000
_LONGEST_CURSOR = 4000
_NO_CURSOR = "that is no cursor; give the `next` of an earlier page"
_HELD_UP = ("budget", "provider", "operator")
_CHAIN_HELD_UP = ("spec_failed", "launch_refused", "head_missing", "too_many_undecided")
_STOPPED = ("rejected", "loop_stopped")


class Runs(list[State]):
    """One page of runs."""

    next: str | None = None
    """The `cursor` of the next page, if there may be one."""


class Selector(Input):
    """A filter on runs. No character that is special in a visibility query gets into one."""

    status: Status | None = None
    error_code: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_]{1,100}$")
    labels: Labels = {}
    since: datetime | None = None
    tenants: Annotated[list[TenantName], Field(max_length=limits.SELECTED_TENANTS)] | None = None
    task_queue: Annotated[str, Field(pattern=r"^[^\x00-\x1f\x22\x27\\]{1,1000}$")] | None = None
    wait_kind: WaitKind | None = None

    def query(self) -> str:
        parts = [f"WorkflowType IN {names.RUN_WORKFLOWS}", _BY_STATUS[self.status]]
        if self.error_code:
            parts.append(f"{names.ERROR_ATTRIBUTE} = '{self.error_code}'")
        parts += [f"{names.LABELS_ATTRIBUTE} = '{name}={value}'" for name, value in self.labels.items()]
        if self.since:
            parts.append(f"StartTime >= '{self.since.astimezone(UTC).isoformat()}'")
        if self.tenants:
            # Runs of release 0.1.0 and refused starts have no such attribute, so `takes` decides for those.
            tenant = names.TENANT_ATTRIBUTE
            listed = ", ".join(f"'{visibility.indexed_tenant(name)}'" for name in self.tenants)
            parts.append(f"({tenant} IN ({listed}) OR {tenant} IS NULL)")
        if self.task_queue:
            parts.append(f"TaskQueue = '{self.task_queue}'")
        if self.wait_kind:
            kind = f"'{self.wait_kind}'"
            parts.append(f"({names.WAIT_ATTRIBUTE} = {kind} OR {names.OTHER_WAITS_ATTRIBUTE} = {kind})")
        return " AND ".join(parts)

    def takes(self, state: State) -> bool:
        code = state.error.code if state.error else None
        return (
            self.status in (None, state.status)
            and self.error_code in (None, code)
            and (self.tenants is None or state.tenant in self.tenants)
            and (self.wait_kind is None or bool(state.waiting))
        )


async def select(transport: Transport, selector: Selector, limit: int | None, cursor: str | None) -> Runs:
    states: dict[str, State] = {}
    token = _token_in(cursor)
    # Each request asks only for what is still missing, so the last one's token marks the end of the page.
    while selector.tenants != [] and (limit is None or len(states) < limit):
        size = _LARGEST_PAGE if limit is None else min(limit - len(states), _LARGEST_PAGE)
        page = transport.temporal.list_workflows(selector.query(), page_size=size, next_page_token=token)
        with translated():
            await _fetch(page, cursor)
            for listed in page.current_page or ():
                state = (
                    None
                    if listed.id in states
                    else await _state_of(transport, selector, listed, bool(cursor))
                )
                if state:
                    states[listed.id] = state
        token = page.next_page_token
        if not token:
            break
    runs = Runs(states.values())
    runs.next = _cursor_for(token) if token else None
    return runs


def _cursor_for(token: bytes) -> str:
    """Add a checksum, because Temporal takes a mistyped token for an outage, which its SDK retries."""
    return digest_bytes(token)[:8] + base64.urlsafe_b64encode(token).decode()


def _token_in(cursor: str | None) -> bytes | None:
    if cursor is None:
        return None
    with contextlib.suppress(ValueError):
        token = base64.urlsafe_b64decode(cursor[8:_LONGEST_CURSOR])
        if token and _cursor_for(token) == cursor:
            return token
    raise InvalidInput(_NO_CURSOR)


async def _fetch(page: WorkflowExecutionAsyncIterator, cursor: str | None) -> None:
    try:
        await page.fetch_next_page()
    except RPCError as error:
        if cursor and error.status in (
            RPCStatusCode.INVALID_ARGUMENT,
            RPCStatusCode.UNKNOWN,
            RPCStatusCode.INTERNAL,
        ):
            raise InvalidInput(_NO_CURSOR) from None
        raise


async def _state_of(
    transport: Transport, selector: Selector, listed: WorkflowExecution, is_a_later_page: bool
) -> State | None:
    """Give the state of an execution's run, if that belongs on the page."""
    try:
        description = await RunDescription.of(listed)
    except Refused as sealed:
        # An old run under a retired key must not hide the others.
        if listed.close_time is None:
            raise
        state = RunDescription(listed.id, listed.status, {}).state.but(error=sealed.error)
        if selector.tenants is not None:
            return None
        return state.but(status="succeeded") if listed.status == Execution.COMPLETED else state
    is_final = listed.status == Execution.COMPLETED and listed.workflow_type != names.CHAIN_WORKFLOW
    if (
        listed.close_time
        and not is_final
        and (is_a_later_page or selector.status == "failed" or selector.error_code)
    ):
        # It may have been resumed since, and then its run has a place further up.
        latest = await transport.describe(listed.id) or description
        if is_a_later_page and latest.last_execution != listed.run_id:
            return None
        description = latest
    state = description.state
    is_shown = description.live or description.admitted or selector.status
    return state if is_shown and selector.takes(state) else None


async def executions_of(temporal: Client, run: str, query: str) -> AsyncIterator[WorkflowExecution]:
    """Give the executions that match the query and belong to the run, its child workflows included."""
    async for one in temporal.list_workflows(
        f"{query} AND (WorkflowId = '{run}' OR WorkflowId STARTS_WITH '{run}/')"
    ):
        # On SQLite, STARTS_WITH ignores case.
        if f"{one.id}/".startswith(f"{run}/"):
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
        now = asyncio.get_running_loop().time()
        await asyncio.sleep(due - now)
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
