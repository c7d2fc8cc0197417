"""The client's connection to Temporal and the store. Every failure becomes a Towpath exception."""

import asyncio
import base64
import contextlib
import time
import uuid
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar, cast

from cachetools import LRUCache
from pydantic import ValidationError
from temporalio.client import (
    Client,
    WorkflowFailureError,
    WorkflowHandle,
    WorkflowQueryFailedError,
    WorkflowUpdateFailedError,
)
from temporalio.common import Priority
from temporalio.common import WorkflowIDReusePolicy as Reuse
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from towpath.client.cluster import LIVE, has_worker, unless_missing
from towpath.client.description import RunDescription
from towpath.client.stalls import UNCLAIMED, stall_of
from towpath.contracts import names
from towpath.contracts.base import Model
from towpath.contracts.error_codes import ways_on
from towpath.contracts.errors import (
    Conflict,
    InvalidInput,
    NotFound,
    Unavailable,
    Unconfirmed,
    error_for,
    exception_for,
    explain,
)
from towpath.contracts.reading import AnyQuery, Page, RecordQuery, ReportQuery, StateQuery
from towpath.contracts.requests import Marks, conflict_between
from towpath.contracts.run import memos
from towpath.contracts.run.chain_position import ChainPosition
from towpath.contracts.state import Acknowledgement, State
from towpath.contracts.temporal import visibility
from towpath.contracts.temporal.activity_stubs import Restart
from towpath.contracts.temporal.timeouts import TASK_TIMEOUT
from towpath.contracts.text import preview

if TYPE_CHECKING:
    from towpath.store import Store

T = TypeVar("T")

NO_WORKER = "no worker answered; start one with `towpath up` or `towpath worker`"
PATIENCE = 30.0
WORKFLOWS = {
    "pipeline": names.PIPELINE_WORKFLOW,
    "planner": names.PLANNER_WORKFLOW,
    "chain": names.CHAIN_WORKFLOW,
}
_RESTART = 15
_ENDED_AS = {"failed": "failed", "cancelled": "was cancelled"}


class NoWorker(Unavailable):
    def __init__(self, queue: str) -> None:
        where = "" if queue == names.TASK_QUEUE else f' (the task queue is "{queue}")'
        super().__init__(NO_WORKER + where)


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


class Transport:
    def __init__(
        self, temporal: Client, task_queue: str, database_url: str | None, store: "Store | None" = None
    ) -> None:
        self.temporal = temporal
        self.task_queue = task_queue
        self._database_url = database_url
        self._store = store
        self._opening = asyncio.Lock()
        self._queues: LRUCache[str, str] = LRUCache(1024)
        self.awaited = ""
        """What a request is waiting for, if that is more than Temporal's answer."""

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
        self._queues[run] = described.task_queue
        return await RunDescription.of(described, cancelling)

    async def memo_if_open(self, workflow_id: str) -> dict[str, Any]:
        with translated(), unless_missing():
            described = await self.temporal.get_workflow_handle(workflow_id).describe()
            if described.status in LIVE:
                return dict(await described.memo())
        return {}

    def queue_of(self, run: str) -> str:
        """Give the task queue of a run that was just looked at."""
        return self._queues.get(run, self.task_queue)

    async def open(
        self,
        run: str,
        request: Model,
        memo: dict[str, Any],
        summary: str,
        kind: str,
        marks: Marks | State,
        queue: str | None = None,
        again: bool = False,
    ) -> bool:
        """Start an execution. False means that another got there first."""
        with translated():
            try:
                await self.temporal.start_workflow(
                    kind,
                    request,
                    id=run,
                    task_queue=queue or self.task_queue,
                    id_reuse_policy=Reuse.ALLOW_DUPLICATE if again else Reuse.ALLOW_DUPLICATE_FAILED_ONLY,
                    task_timeout=TASK_TIMEOUT,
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
        memo = {key: value for key, value in memo.items() if key != memos.OPENING}
        summary = visibility.summary(state.pipeline, state.task)
        if not await self.open(
            state.id,
            restart,
            memo,
            summary,
            WORKFLOWS[state.kind],
            state,
            self.queue_of(state.id),
            state.kind == "chain",
        ):
            return None
        description = await self.opening(state.id)
        refusal = description.refusal
        if refusal:
            raise exception_for(refusal)
        if not description.opened:
            raise Unconfirmed(request_id)
        repeat = description.memo.get(memos.OPENING, {}).get("repeat", False)
        return Acknowledgement(run=state.id, request_id=request_id, repeat=repeat)

    async def opening(self, run: str) -> RunDescription:
        """Wait until a worker has dealt with a start, unless there seems to be no worker."""
        began = time.monotonic()
        pause = 0.02
        patience = 2.0
        while True:
            description = await self.describe(run)
            assert description
            self.awaited = "" if description.opened else f"a worker to admit {run}"
            if description.opened:
                return description
            if time.monotonic() - began > patience:
                if patience > PATIENCE or not await self.has_worker(self.queue_of(run)):
                    return description
                patience += 2
            pause = min(pause * 1.3, 0.3)
            await asyncio.sleep(pause)

    async def has_worker(self, queue: str | None = None) -> bool:
        with translated():
            return await has_worker(self.temporal, queue or self.task_queue)

    async def await_worker(self, queue: str | None = None) -> None:
        deadline = time.monotonic() + _RESTART
        while not await self.has_worker(queue):
            self.awaited = f'a worker on the task queue "{queue or self.task_queue}"'
            if time.monotonic() > deadline:
                raise NoWorker(queue or self.task_queue)
            await asyncio.sleep(0.3)

    async def result_of(
        self, handle: WorkflowHandle[Any, T], what: str, queue: str, patience: float = _RESTART
    ) -> T:
        """Wait for a workflow's result. Raises `NoWorker` once no worker has taken its task for `patience` seconds."""
        self.awaited = what
        result = asyncio.ensure_future(handle.result())
        progressed = time.monotonic()
        try:
            while not (await asyncio.wait([result], timeout=1))[0]:
                stall = await stall_of(self.temporal, handle.id)
                self.awaited = f"{what}: {stall.detail}" if stall else what
                if stall is None or stall.reason != "no_worker":
                    progressed = time.monotonic()
                # A worker that is busy, or has only just come back, will get to it.
                elif time.monotonic() - progressed + UNCLAIMED >= patience and not await self.has_worker(
                    queue
                ):
                    raise NoWorker(queue)
            with translated():
                return result.result()
        finally:
            result.cancel()
            self.awaited = ""

    async def state(self, run: str) -> State:
        """Give the run's state. While it runs this may be abridged, since that is when it is asked for often."""
        description = await self.describe(run)
        # A conflicting start, made after Temporal dropped the run, must not hide it.
        if description and (
            description.admitted or not description.refusal or description.refusal.code != "conflict"
        ):
            state = description.state
        else:
            stored = (await self.read_stored(run)).state
            assert stored
            state = stored
            self._queues[run] = state.task_queue or self.task_queue
        return state if state.status == "running" else await self.unabridged(state)

    async def unabridged(self, state: State) -> State:
        """Fill in what was too large for the memo, if the database or a worker can say."""
        if not state.abridged or not (await self.store() or await self.has_worker(self.queue_of(state.id))):
            return state
        if state.kind == "chain":
            whole = (await self.chain_position(state.id)).state()
            return state.but(
                specs=whole.specs,
                waiting=state.waiting and (whole.waiting or state.waiting),
                notices=whole.notices,
                abridged=False,
            )
        request = StateQuery(run=state.id, head=await self.head_of(state.id))
        try:
            whole = State.model_validate_json(await self.read_whole(request))
        except NoWorker:
            return state
        return state.but(
            waiting=state.waiting and (whole.waiting or state.waiting),
            attempts=whole.attempts,
            evidence=whole.evidence,
            review=whole.review,
            error=state.error and (whole.error or state.error),
            skills=whole.skills,
            steps=whole.steps,
            divergence=whole.divergence,
            notices=state.notices if state.ended and not whole.ended else whole.notices,
            abridged=False,
        )

    async def chain_position(self, chain: str) -> ChainPosition:
        """Read it from the memo if it fits there, else from the workflow, else from the database."""
        description = await self.describe(chain)
        position = memos.chain_position(description.memo) if description else None
        is_abridged = description is not None and description.memo.get("abridged")
        if is_abridged:
            position = await self.ask(chain, ChainPosition)
        if position is None and (is_abridged or description is None):
            position = (await self.read_stored(chain)).chain
        if position is None:
            raise NotFound(f"there is no chain {chain} that a worker has admitted")
        return position

    async def ask(self, workflow: str, kind: type[T]) -> T | None:
        """Ask a chain or a watch for what its memo has no room for. None means that no worker answered."""
        if await self.has_worker(self.queue_of(workflow)):
            with contextlib.suppress(RPCError, WorkflowQueryFailedError):
                handle = self.temporal.get_workflow_handle(workflow)
                timeout = timedelta(seconds=_RESTART)
                return cast(
                    T, await handle.query(names.POSITION_QUERY, result_type=kind, rpc_timeout=timeout)
                )
        return None

    async def head_of(self, run: str) -> str | None:
        description = await self.describe(run)
        return description.memo.get(memos.HEAD) if description else None

    async def read_stored(self, run: str) -> Page:
        if not (await self.store() or await self.has_worker(await self.any_queue_for(run))):
            raise NotFound(f"Temporal has no run {run}, and no worker is up to look for an older one")
        return await self.read(RecordQuery(run=run))

    async def store(self) -> "Store | None":
        async with self._opening:
            if self._database_url and self._store is None:
                from towpath.store import Store
                from towpath.store.schema import OtherSchema

                # A worker can read for a client of another release.
                with contextlib.suppress(OtherSchema):
                    self._store = await Store.open(self._database_url, namespace=self.temporal.namespace)
        return self._store

    async def read(self, request: AnyQuery) -> Page:
        store = await self.store()
        if store:
            from towpath.store import reader

            page = await reader.read(store, request)
            if page:
                return page
        queue = await self.any_queue_for(request.run)
        # With a store, the caller writes a report itself sooner than wait for a worker to restart.
        hurried = store is not None and isinstance(request, ReportQuery)
        if hurried and not await self.has_worker(queue):
            raise NoWorker(queue)
        await self.await_worker(queue)
        with translated():
            handle = await self.temporal.start_workflow(
                names.READ_WORKFLOW,
                request,
                id=f"{request.run}/read/{uuid.uuid4().hex}",
                task_queue=queue,
                result_type=Page,
                task_timeout=TASK_TIMEOUT,
                execution_timeout=timedelta(seconds=PATIENCE * (20 if request.is_slow else 2)),
            )
        answer: Page = await self.result_of(
            handle, f"a worker to read the {request.what}", queue, UNCLAIMED if hurried else _RESTART
        )
        return answer

    async def execute(
        self, workflow: str, request: Model, id: str, gives: type[T], doing: str, queue: str
    ) -> T:
        """Have a worker do one piece of work for a caller who waits. If the caller gives up, so does the work."""
        await self.await_worker(queue)
        with translated():
            handle = await self.temporal.start_workflow(
                workflow,
                request,
                id=id,
                task_queue=queue,
                result_type=gives,
                task_timeout=TASK_TIMEOUT,
            )
        try:
            result: T = await self.result_of(handle, doing, queue, PATIENCE)
        except (asyncio.CancelledError, NoWorker):
            with contextlib.suppress(RPCError):
                await handle.cancel()
            raise
        return result

    async def any_queue_for(self, run: str) -> str:
        """A read changes nothing, so any worker may do it if the run's own are down."""
        queue = self.queue_of(run)
        return queue if queue == self.task_queue or await self.has_worker(queue) else self.task_queue

    async def read_whole(self, request: AnyQuery) -> bytes:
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
        queue: str | None = None,
    ) -> None:
        """Start a run or a fork, or find the same one already there."""
        description = await self.describe(run)
        # A refused start has not used up its id.
        if description is None or not (description.live or description.admitted):
            marks = request.fork if isinstance(request, Restart) else request
            assert isinstance(marks, Marks)
            # Until a worker has admitted the run, its memo is all that says whose it is.
            memo: dict[str, Any] = {memos.ARGUMENTS: arguments} | (
                {"tenant": marks.tenant} if marks.tenant else {}
            )
            await self.open(run, request, memo, summary, kind, marks, queue)
        description = await self.opening(run)
        conflict = conflict_between(run, description.memo.get(memos.ARGUMENTS, arguments), arguments)
        if conflict:
            status = description.state.status
            advice = f"; it {_ENDED_AS[status]}: {ways_on(run, status)}" if status in _ENDED_AS else ""
            raise Conflict(conflict + advice)
        if description.refusal and not description.admitted:
            raise exception_for(description.refusal)
