"""Starting runs, and finding them."""

import asyncio
import builtins
import contextlib
import os
import uuid
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal, Self, Unpack

from pydantic import JsonValue
from temporalio.client import Client as TemporalClient

from towpath.client import arguments, attachments, deliveries, record, selection
from towpath.client.chains import Chain, Chains
from towpath.client.connecting import connect_temporal, with_our_payloads
from towpath.client.evals import Evals
from towpath.client.plans import Plans
from towpath.client.run import Run
from towpath.client.selection import Runs
from towpath.client.stalls import stall_of
from towpath.client.tenants import Tenants
from towpath.client.transport import PATIENCE, Transport, translated
from towpath.client.watches import Watches
from towpath.contracts import names
from towpath.contracts.collection import Collected, GcRequest
from towpath.contracts.errors import NotFound
from towpath.contracts.reading import Health, HealthQuery, TotalsQuery
from towpath.contracts.requests import DeliveryMode
from towpath.contracts.state import Acknowledgement, State, Status, Swept, WaitKind
from towpath.contracts.temporal import visibility
from towpath.contracts.tenants import UsageQuery, UsageReport


class Client:
    """Towpath through a Temporal client. With `database_url`, logs and diffs are read with no worker."""

    def __init__(
        self, temporal: TemporalClient, *, task_queue: str | None = None, database_url: str | None = None
    ) -> None:
        queue = task_queue or os.environ.get("TOWPATH_TASK_QUEUE") or names.TASK_QUEUE
        self.temporal = with_our_payloads(temporal)
        self._transport = Transport(self.temporal, queue, database_url)
        self.chains = Chains(self._transport)
        self.plans = Plans(self._transport)
        self.evals = Evals(self._transport)
        self.watches = Watches(self._transport)
        self.tenants = Tenants(self._transport)

    @property
    def awaited(self) -> str:
        """What the latest slow request is waiting for, in words."""
        return self._transport.awaited or "Temporal or Postgres to answer"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    async def start(
        self,
        pipeline: str | os.PathLike[str],
        *,
        repo: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        task: str,
        id: str | None = None,
        base: str | None = None,
        variables: Mapping[str, JsonValue] | None = None,
        checks: Sequence[str] | None = None,
        setup: Sequence[str] | None = None,
        max_cost: arguments.Cost = None,
        max_tokens: int | None = None,
        max_time: float | str | None = None,
        unattended: bool = False,
        scope: str | None = None,
        deliver: DeliveryMode = "manual",
        caller: str | None = None,
        follows: str | None = None,
        pull: int | None = None,
        services: Sequence[str] = (),
        roles: Mapping[str, str] | None = None,
        commit_message: str | None = None,
        attach: attachments.Attach = (),
        upstream: bool = False,
        **options: Unpack[arguments.Options],
    ) -> Run:
        """Start a run, or get the one that has this id and these arguments.

        It waits for admission, and raises if that is refused. With no worker up it returns after a moment,
        and a refusal shows later as a failed run.
        """
        request = arguments.start_request(
            pipeline,
            repo=repo,
            task=task,
            base=base,
            variables=variables or {},
            checks=checks,
            setup=setup,
            max_cost=max_cost,
            max_tokens=max_tokens,
            max_time=max_time,
            unattended=unattended,
            scope=scope,
            deliver=deliver,
            caller=caller,
            follows=follows,
            pull=pull,
            services=services,
            roles=roles or {},
            commit_message=commit_message,
            upstream=upstream,
            **options,
        )
        run = self.get(arguments.new_run_id(task) if id is None else id)
        request = request.but(attachments=await attachments.upload(self._transport, run.id, attach))
        name = request.pipeline if isinstance(request.pipeline, str) else request.pipeline.name
        await self._transport.admit(run.id, request, request.arguments(), visibility.summary(name, task))
        return run

    async def learn(
        self,
        *,
        repo: str | os.PathLike[str],
        id: str | None = None,
        max_cost: arguments.Cost = None,
        deliver: Literal["manual", "pr"] = "manual",
        **options: Unpack[arguments.Options],
    ) -> Run:
        """Start a run that proposes rules for AGENTS.md, from what people have said to the repository's runs."""
        task = "Learn rules for agents from recent reviews"
        return await self.start(
            names.LEARN, repo=repo, task=task, id=id, max_cost=max_cost, deliver=deliver, **options
        )

    def get(self, id: str) -> Run:
        return Run(self._transport, arguments.run_id(id))

    async def import_run(self, file: str | os.PathLike[str], *, repo: str | os.PathLike[str]) -> Run:
        """Open what `Run.export` wrote. `repo` must have the run's base. Nothing in the file is run."""
        return self.get(await record.import_run(self._transport, file, repo))

    async def find(self, id: str) -> Run:
        """The run, or the `Chain`, that has this id."""
        return await find(self._transport, id)

    async def list(
        self,
        *,
        status: Status | None = None,
        error_code: str | None = None,
        labels: Mapping[str, str] | None = None,
        since: datetime | None = None,
        limit: int | None = 50,
        tenant: str | Sequence[str] | None = None,
        task_queue: str | None = None,
        wait_kind: WaitKind | None = None,
        cursor: str | None = None,
    ) -> Runs:
        """Open runs first, then the newest, from Temporal's index, which may lag by a moment.

        Refused starts show only as `failed`. Pass the result's `next` as `cursor` for the next page.
        """
        with translated():
            selector = selection.Selector(
                status=status,
                error_code=error_code,
                labels=dict(labels or {}),
                since=since,
                tenants=[tenant] if isinstance(tenant, str) else None if tenant is None else [*tenant],
                task_queue=task_queue,
                wait_kind=wait_kind,
            )
        runs = await selection.select(self._transport, selector, limit, cursor)
        delivered = await deliveries.current_of(self._transport, runs)
        slots = asyncio.Semaphore(16)

        async def examine(index: int, state: State) -> None:
            async with slots:
                if state.status == "waiting":
                    runs[index] = await self._transport.unabridged(state)
                elif state.ended:
                    runs[index] = state.but(deliveries=delivered[state.id])
                else:
                    # A chain's own memo does not say that its spec waits.
                    now = await (await self.find(state.id))._state() if state.kind == "chain" else state
                    runs[index] = now.but(stall=await stall_of(self.temporal, state.id))

        await asyncio.gather(
            *(
                examine(index, state)
                for index, state in enumerate(runs)
                if state.status == "running" or state.deliveries or (state.waiting and state.abridged)
            )
        )
        return runs

    async def usage(
        self,
        *,
        by: str = "tenant",
        since: datetime | None = None,
        until: datetime | None = None,
        tenant: str | None = None,
    ) -> UsageReport:
        """Total the model calls that began in a period, by `tenant`, `model`, `pipeline` or `label:NAME`."""
        with translated():
            query = UsageQuery(
                by=by,
                since=since and since.astimezone(UTC),
                until=until and until.astimezone(UTC),
                tenant=tenant,
            )
        return UsageReport.model_validate_json(await self._transport.read_whole(TotalsQuery(usage=query)))

    def resume_many(
        self,
        ids: Iterable[str],
        *,
        rate: float = 2,
        max_cost: arguments.Cost = None,
        by: str | None = None,
        request_id: str | None = None,
    ) -> AsyncIterator[Swept]:
        """At most `rate` a second. It never clears an approval, a checkpoint or an interrupted command."""
        asked = arguments.request_id(request_id)

        async def resume(id: str) -> Acknowledgement | str:
            run = await self.find(id)
            state = await run._state()
            reason = selection.why_not_resumed(state) or await selection.why_not_retried(
                self._transport, state
            )
            return reason or await run.resume(max_cost=max_cost, by=by, request_id=asked)

        return selection.sweep(ids, rate, resume)

    def cancel_many(
        self, ids: Iterable[str], *, rate: float = 2, by: str | None = None, request_id: str | None = None
    ) -> AsyncIterator[Swept]:
        async def cancel(id: str) -> Acknowledgement | str:
            run = await self.find(id)
            return selection.why_not_cancelled(await run._state()) or await run.cancel(
                by=by, request_id=request_id
            )

        return selection.sweep(ids, rate, cancel)

    async def gc(self, *, older_than: float | str = "30d", apply: bool = False) -> Collected:
        """Say which closed runs and idle directories can go; with `apply`, remove them."""
        with translated():
            request = GcRequest(older_than=older_than, apply=apply)
            await self._transport.await_worker()
            queue = self._transport.task_queue
            handle = await self.temporal.start_workflow(
                names.GC_WORKFLOW,
                request,
                id=f"/gc/{uuid.uuid4().hex}",
                task_queue=queue,
                result_type=Collected,
            )
        collected: Collected = await self._transport.result_of(
            handle, "a worker to go through the old runs", queue, PATIENCE
        )
        return collected

    async def inbox(
        self,
        *,
        tenant: str | Sequence[str] | None = None,
        task_queue: str | None = None,
        wait_kind: WaitKind | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Runs:
        """The runs that wait for a person, the longest wait first. With a `limit`, pages go from new runs to old."""
        runs = await self.list(
            status="waiting",
            tenant=tenant,
            task_queue=task_queue,
            wait_kind=wait_kind,
            limit=limit,
            cursor=cursor,
        )
        runs.sort(key=lambda state: state.waiting[0].since)
        return runs

    async def has_worker(self, task_queue: str | None = None) -> bool:
        """Tell whether a worker has polled the task queue in the last 70 s."""
        return await self._transport.has_worker(task_queue)

    async def doctor(self, repo: str | os.PathLike[str] | None = None) -> builtins.list[Health]:
        """What a worker finds when it tries its database, sandbox, git access and key."""
        with translated():
            request = HealthQuery(repo=None if repo is None else arguments.repo(repo))
        return (await self._transport.read(request)).health


async def find(transport: Transport, id: str) -> Run:
    description = await transport.describe(arguments.run_id(id))
    is_chain = description is not None and description.workflow == names.CHAIN_WORKFLOW
    if description is None:
        with contextlib.suppress(NotFound):
            is_chain = (await transport.read_stored(id)).chain is not None
    return Chain(transport, id) if is_chain else Run(transport, id)


async def connect(
    address: str | None = None, *, task_queue: str | None = None, database_url: str | None = None
) -> Client:
    """Connect to `address`, else as Temporal's own configuration says, else to the embedded stack if it is up."""
    return Client(await connect_temporal(address), task_queue=task_queue, database_url=database_url)
