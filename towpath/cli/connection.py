"""A command's way to its cluster: the configured one, or the embedded stack, started if need be."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote

from towpath.cli.output import tell, telling_of_delay
from towpath.client import Client, Run, connect
from towpath.client.connecting import configured
from towpath.client.core_logs import log_the_core_through_python
from towpath.contracts import names
from towpath.contracts.errors import InvalidInput
from towpath.workers.settings import Settings, load_settings
from towpath.workers.stack.control import Need, Stack

T = TypeVar("T")


@dataclass(frozen=True)
class Cluster:
    temporal_address: str
    database_url: str | None
    ui_url: str | None
    namespace: str = "default"

    def link(self, run: str) -> str | None:
        if self.ui_url:
            return f"{self.ui_url}/namespaces/{quote(self.namespace)}/workflows/{run}"
        return None

    @property
    def runs_link(self) -> str:
        """The UI's list of runs. Unfiltered, it is mostly of attempts, reads and webhooks."""
        query = f"WorkflowType IN {names.RUN_WORKFLOWS} AND ExecutionStatus != 'ContinuedAsNew'"
        return f"{self.ui_url}/namespaces/{quote(self.namespace)}/workflows?query={quote(query)}"

    def do(self, work: Callable[[Client], Awaitable[T]], narrated: bool = False) -> T:
        """Do the work with a client. Unless it is `narrated`, and so prints as it goes, a delay is explained."""

        async def connected() -> T:
            with telling_of_delay(lambda: f"Temporal at {self.temporal_address}"):
                client = await connect(self.temporal_address, database_url=self.database_url)
            async with client:
                with contextlib.nullcontext() if narrated else telling_of_delay(lambda: client.awaited):
                    return await work(client)

        return asyncio.run(connected())

    def on(self, id: str, work: Callable[[Run], Awaitable[T]]) -> T:
        async def found(client: Client) -> T:
            return await work(await client.find(id))

        return self.do(found)


def external(settings: Settings) -> Cluster | None:
    config = configured()
    url = settings.database_url.get_secret_value() if settings.database_url else None
    address = config.get("target_host")
    if address:
        return Cluster(address, url, settings.ui_url, config.get("namespace") or "default")
    if url:
        raise InvalidInput(
            "TOWPATH_DATABASE_URL is set but TEMPORAL_ADDRESS is not; set both for your own cluster, or neither"
        )
    return None


def reach(need: Need) -> Cluster:
    logging.basicConfig(level=logging.ERROR)
    log_the_core_through_python()
    settings = load_settings()
    cluster = external(settings)
    if cluster:
        return cluster
    stack = Stack(settings, os.environ)
    is_starting = not stack.parts.process("temporal")
    if is_starting:
        tell(f"Starting Temporal and Postgres in {settings.home}; `towpath down` stops them.")
    with telling_of_delay(lambda: "the embedded stack to start"):
        endpoints = stack.up(need)
    if is_starting and stack.is_exposed:
        tell(
            "Other users of this machine can reach this Temporal, read its runs and start their own: keeping them out "
            "takes Linux, with a bubblewrap that works. On a shared machine, use a cluster with TLS."
        )
    if stack.renewed:
        tell(f"The worker was restarted to take up {', '.join(stack.renewed)}.")
    return Cluster(endpoints.temporal_address, endpoints.database_url, endpoints.ui_url)
