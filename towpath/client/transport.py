"""The client's connection to Temporal and the store. Every failure becomes a Towpath exception."""

import asyncio
import base64
import contextlib
import json
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecution, WorkflowFailureError, WorkflowUpdateFailedError
from temporalio.client import WorkflowExecutionStatus as Execution
from temporalio.common import Priority
from temporalio.common import WorkflowIDReusePolicy as Reuse
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from towpath.client.encryption import no_key
from towpath.contracts import names
from towpath.contracts.base import Model
from towpath.contracts.errors import (
    Conflict,
    Error,
    InvalidInput,
    NotFound,
    Unavailable,
    Unconfirmed,
    error_for,
    exception_for,
    explain,
)
from towpath.contracts.reading import Page, ReadRequest
from towpath.contracts.requests import Marks, conflict_between
from towpath.contracts.run import state_view
from towpath.contracts.state import Acknowledgement, State
from towpath.contracts.temporal import visibility
from towpath.contracts.temporal.activity_stubs import Restart
from towpath.contracts.text import preview

if TYPE_CHECKING:
    from towpath.store import Store

NO_WORKER = "no worker answered; start one with `towpath up` or `towpath worker`"
PATIENCE = 30.0
WORKFLOWS = {
    "pipeline": names.PIPELINE_WORKFLOW,
    "planner": names.PLANNER_WORKFLOW,
    "chain": names.CHAIN_WORKFLOW,
}
_LONGEST_POLL = 70
_RESTART = 15


@contextlib.contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except ValidationError as invalid:
        raise InvalidInput(explain(invalid)) from None
    except RPCError as error:
        raise Unavailable(f"Temporal did not take the request: {preview(error.message, 300)}") from None
    except (WorkflowFailureError, WorkflowUpdateFailedError) as failure:
        if isinstance(failure.cause, ApplicationError):
            raise exception_for(error_for(failure.cause.type or "refused", failure.cause.message)) from None
        raise Unavailable(NO_WORKER) from None


async def _memo(execution: WorkflowExecution) -> dict[str, Any]:
    """Decode a memo as one JSON text. Decoding each payload alone would take most of a long list's time."""
    fields = execution.raw_info.memo.fields
    keys = list(fields)
    payloads = list(fields.values())
    codec = execution.data_converter.payload_codec
    if codec:
        payloads = await codec.decode(payloads)
    try:
        return dict(
            zip(
                keys,
                json.loads(b"[%b]" % b",".join([payload.data or b"null" for payload in payloads])),
                strict=True,
            )
        )
    except ValueError:
        name = payloads[0].metadata.get("encryption-key-id")
        if name:
            raise no_key(name.decode(errors="replace")) from None
        return dict(await execution.memo())


@dataclass(frozen=True)
class RunDescription:
    """A run's latest execution, as Temporal describes it."""

    id: str
    execution: Execution | None
    memo: dict[str, Any]
    cancelling: bool = False
    workflow: str = ""

    @classmethod
    async def of(cls, listed: WorkflowExecution) -> "RunDescription":
        return cls(listed.id, listed.status, await _memo(listed))

    @property
    def live(self) -> bool:
        return self.execution in (Execution.RUNNING, Execution.CONTINUED_AS_NEW)

    @property
    def admitted(self) -> bool:
        return state_view.HEAD in self.memo

    @property
    def opened(self) -> bool:
        """Whether a worker has dealt with the request that started this execution."""
        return state_view.OPENING in self.memo or not self.live

    @property
    def refusal(self) -> Error | None:
        refusal = self.memo.get(state_view.OPENING, {}).get("refusal")
        return Error.model_validate(refusal) if refusal else None

    @property
    def state(self) -> State:
        state = state_view.state_from(self.id, self.memo)
        if self.live:
            settled = state.ended or self.cancelling or not self.opened
            return state.but(status="running", waiting=[], error=None) if settled else state
        if state.ended:
            return state
        state = state.but(waiting=[], progress=[])
        if self.execution == Execution.CANCELED:
            return state.but(status="cancelled")
        how = self.execution.name.lower() if self.execution else "closed"
        if not self.admitted:
            return state.but(
                status="failed",
                error=error_for("invalid_input", f"its workflow {how} before admission"),
            )
        return state.but(
            status="failed",
            error=error_for(how, f"its workflow was {how} in Temporal"),
        )


class Transport:
    def __init__(self, temporal: Client, task_queue: str, database_url: str | None) -> None:
        self.temporal = temporal
        self.task_queue = task_queue
        self._database_url = database_url
        self._store: Store | None = None
        self._opening = asyncio.Lock()

    async def close(self) -> None:
        if self._store:
            await self._store.close()
            self._store = None

    async def describe(self, run: str) -> RunDescription | None:
        with translated():
            try:
                described = await self.temporal.get_workflow_handle(run).describe()
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND and "amespace" not in error.message:
                    return None
                raise
        if described.workflow_type not in names.RUN_WORKFLOWS:
            raise Conflict(f"{run} is the id of a workflow that is no Towpath run")
        cancelling = described.raw_description.workflow_extended_info.cancel_requested
        return RunDescription(
            run, described.status, await _memo(described), cancelling, described.workflow_type
        )

    async def open(
        self,
        run: str,
        request: Model,
        memo: dict[str, Any],
        summary: str,
        kind: str,
        marks: Marks | State,
        again: bool = False,
    ) -> bool:
        """Start an execution. False means that another got there first."""
        with translated():
            try:
                await self.temporal.start_workflow(
                    kind,
                    request,
                    id=run,
                    task_queue=self.task_queue,
                    id_reuse_policy=Reuse.ALLOW_DUPLICATE if again else Reuse.ALLOW_DUPLICATE_FAILED_ONLY,
                    task_timeout=timedelta(seconds=5),
                    memo=memo,
                    static_summary=summary,
                    priority=Priority(priority_key=marks.priority, fairness_key=marks.tenant),
                )
            except WorkflowAlreadyStartedError:
                return False
        return True

    async def reopen(
        self, state: State, restart: Model, memo: dict[str, Any], request_id: str
    ) -> Acknowledgement | None:
        """Give a closed run a new execution. None means that another got there first."""
        memo = {key: value for key, value in memo.items() if key != state_view.OPENING}
        summary = visibility.summary(state.pipeline, state.task)
        if not await self.open(
            state.id, restart, memo, summary, WORKFLOWS[state.kind], state, state.kind == "chain"
        ):
            return None
        description = await self.opening(state.id)
        refusal = description.refusal
        if refusal:
            raise exception_for(refusal)
        if not description.opened:
            raise Unconfirmed(request_id)
        repeat = description.memo.get(state_view.OPENING, {}).get("repeat", False)
        return Acknowledgement(run=state.id, request_id=request_id, repeat=repeat)

    async def opening(self, run: str) -> RunDescription:
        """Wait until a worker has dealt with a start, unless there seems to be no worker."""
        began = time.monotonic()
        pause = 0.02
        patience = 2.0
        while True:
            description = await self.describe(run)
            assert description
            if description.opened:
                return description
            if time.monotonic() - began > patience:
                if patience > PATIENCE or not await self.has_worker():
                    return description
                patience += 2
            pause = min(pause * 1.3, 0.3)
            await asyncio.sleep(pause)

    async def has_worker(self) -> bool:
        """Tell whether a worker has polled lately. It may have died since."""
        request = DescribeTaskQueueRequest(
            namespace=self.temporal.namespace,
            task_queue=TaskQueue(name=self.task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        with translated():
            pollers = (await self.temporal.workflow_service.describe_task_queue(request, retry=True)).pollers
        return any(time.time() - poller.last_access_time.seconds < _LONGEST_POLL for poller in pollers)

    async def await_worker(self) -> None:
        deadline = time.monotonic() + _RESTART
        while not await self.has_worker():
            if time.monotonic() > deadline:
                raise Unavailable(NO_WORKER)
            await asyncio.sleep(0.3)

    async def state(self, run: str) -> State:
        description = await self.describe(run)
        # A conflicting start, made after Temporal dropped the run, must not hide it.
        if description and (
            description.admitted or not description.refusal or description.refusal.code != "conflict"
        ):
            return description.state
        state = (await self.read_stored(run)).state
        assert state
        return state

    async def read_stored(self, run: str) -> Page:
        if not (await self.store() or await self.has_worker()):
            raise NotFound(f"Temporal has no run {run}, and no worker is up to look for an older one")
        return await self.read(ReadRequest(what="record", run=run))

    async def store(self) -> "Store | None":
        async with self._opening:
            if self._database_url and self._store is None:
                from towpath.store import Store
                from towpath.store.database import OtherSchema

                # A worker can read for a client of another release.
                with contextlib.suppress(OtherSchema):
                    self._store = await Store.open(self._database_url)
        return self._store

    async def read(self, request: ReadRequest) -> Page:
        store = await self.store()
        if store:
            from towpath.store import reader

            page = await reader.read(store, request)
            if page:
                return page
        await self.await_worker()
        with translated():
            answer: Page = await self.temporal.execute_workflow(
                names.READ_WORKFLOW,
                request,
                id=f"{request.run}/read/{uuid.uuid4().hex}",
                task_queue=self.task_queue,
                result_type=Page,
                execution_timeout=timedelta(seconds=PATIENCE * (20 if request.state else 2)),
            )
        return answer

    async def read_whole(self, request: ReadRequest) -> bytes:
        parts = []
        while True:
            page = await self.read(request)
            parts.append(base64.b64decode(page.data))
            if page.next is None:
                return b"".join(parts)
            request = request.but(after=page.next)

    async def admit(
        self,
        run: str,
        request: Model,
        arguments: dict[str, str],
        summary: str,
        kind: str = names.PIPELINE_WORKFLOW,
    ) -> None:
        """Start a run or a fork, or find the same one already there."""
        description = await self.describe(run)
        # A refused start has not used up its id.
        if description is None or not (description.live or description.admitted):
            marks = request.fork if isinstance(request, Restart) else request
            assert isinstance(marks, Marks)
            await self.open(run, request, {state_view.ARGUMENTS: arguments}, summary, kind, marks)
        description = await self.opening(run)
        conflict = conflict_between(run, description.memo.get(state_view.ARGUMENTS, arguments), arguments)
        if conflict:
            raise Conflict(conflict)
        if description.refusal and not description.admitted:
            raise exception_for(description.refusal)
