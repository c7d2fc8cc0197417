"""Starting runs, and finding them."""

import builtins
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

from pydantic import JsonValue
from temporalio.client import Client as TemporalClient
from temporalio.contrib.pydantic import PydanticPayloadConverter

from towpath.client import arguments
from towpath.client.chains import Chains
from towpath.client.connecting import connect_temporal
from towpath.client.link import Link, Seen, translated
from towpath.client.plans import Plans
from towpath.client.run import Run
from towpath.contracts import names, view
from towpath.contracts.errors import InvalidInput
from towpath.contracts.reading import Health, ReadRequest
from towpath.contracts.state import DeliveryMode, State, Status

_BY_STATUS = {
    "running": (
        f"ExecutionStatus = 'Running' AND ({names.STATUS_ATTRIBUTE} != "
        f"'waiting' OR {names.STATUS_ATTRIBUTE} IS NULL)"
    ),
    "waiting": f"ExecutionStatus = 'Running' AND {names.STATUS_ATTRIBUTE} = 'waiting'",
    "succeeded": "ExecutionStatus = 'Completed'",
    "failed": "ExecutionStatus IN ('Failed', 'Terminated', 'TimedOut')",
    "cancelled": "ExecutionStatus = 'Canceled'",
    None: "ExecutionStatus != 'ContinuedAsNew'",
}


class Client:
    """Towpath through a Temporal client. With `database_url`, logs and diffs are read with no worker."""

    def __init__(
        self, temporal: TemporalClient, *, task_queue: str | None = None, database_url: str | None = None
    ) -> None:
        config = temporal.config(active_config=True)
        config["data_converter"] = replace(
            config["data_converter"], payload_converter_class=PydanticPayloadConverter
        )
        config["plugins"] = []
        queue = task_queue or os.environ.get("TOWPATH_TASK_QUEUE") or names.TASK_QUEUE
        self.temporal = TemporalClient(**config)
        self._link = Link(self.temporal, queue, database_url)
        self.chains = Chains(self._link)
        self.plans = Plans(self._link)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._link.close()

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
        max_time: float | None = None,
        unattended: bool = False,
        scope: str | None = None,
        deliver: DeliveryMode = "manual",
        caller: str | None = None,
        follows: str | None = None,
        pull: int | None = None,
        services: Sequence[str] = (),
        roles: Mapping[str, str] | None = None,
        credential: str | None = None,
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
            credential=credential,
        )
        run = self.get(arguments.new_run_id(task) if id is None else id)
        name = request.pipeline if isinstance(request.pipeline, str) else request.pipeline.name
        await self._link.admit(run.id, request, request.arguments(), view.summary(name, task))
        return run

    def get(self, id: str) -> Run:
        return Run(self._link, arguments.run_id(id))

    async def find(self, id: str) -> Run:
        """The run, or the `Chain`, that has this id."""
        seen = await self._link.see(arguments.run_id(id))
        return self.chains.get(id) if seen and seen.workflow == names.CHAIN_WORKFLOW else self.get(id)

    async def list(self, *, status: Status | None = None, limit: int | None = 50) -> builtins.list[State]:
        """Newest first, from Temporal's index, which may lag by a moment. Refused starts show only as `failed`."""
        if status not in _BY_STATUS:
            raise InvalidInput(f"status must be one of: {', '.join(filter(None, _BY_STATUS))}")
        states: dict[str, State] = {}
        with translated():
            query = f"WorkflowType IN {names.RUN_WORKFLOWS} AND {_BY_STATUS[status]}"
            async for listed in self.temporal.list_workflows(query, page_size=min(limit or 1000, 1000)):
                if limit is not None and len(states) >= limit:
                    break
                refused = (
                    status is None
                    and listed.status
                    and listed.status.name == "FAILED"
                    and view.HEAD not in await listed.memo()
                )
                if listed.id not in states and not refused:
                    # A failed execution may have been resumed since.
                    latest = await self._link.see(listed.id) if status == "failed" else None
                    if (state := (latest or await Seen.of(listed)).state).status == (status or state.status):
                        states[listed.id] = state
        return [*states.values()]

    async def inbox(self) -> builtins.list[State]:
        """Every run that waits for a person, the longest wait first."""
        return sorted(await self.list(status="waiting", limit=None), key=lambda state: state.waiting[0].since)

    async def doctor(self, repo: str | os.PathLike[str] | None = None) -> builtins.list[Health]:
        """What a worker finds when it tries its database, sandbox, git access and key."""
        with translated():
            request = ReadRequest(what="health", repo=None if repo is None else arguments.repo(repo))
        return (await self._link.read(request)).health


async def connect(
    address: str | None = None, *, task_queue: str | None = None, database_url: str | None = None
) -> Client:
    """Connect to `address`, else as Temporal's own configuration says, else to the embedded stack if it is up."""
    return Client(await connect_temporal(address), task_queue=task_queue, database_url=database_url)
