"""What the commands of one attempt share: a loopback, the proxy on it, and whatever stays running between them."""

import asyncio
import contextlib
import shlex
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil

from towpath import catalog
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.host import Host
from towpath.activities.workspace.packages import registries
from towpath.activities.workspace.packages.proxy import Proxy
from towpath.activities.workspace.packages.url_secrets import masked_registries
from towpath.activities.workspace.sandbox.command import CommandOutcome, CommandSpec
from towpath.activities.workspace.sandbox.job import Job
from towpath.activities.workspace.sandbox.loopback import Loopback
from towpath.activities.workspace.sandbox.protocol import Sandbox
from towpath.contracts.pipeline.project import Process
from towpath.contracts.roles import Network
from towpath.contracts.text import clip, listing

_SHOWN_OUTPUT = 3000
_SERVER = "the deployment"


@dataclass(eq=False)
class Session:
    host: Host
    sandbox: Sandbox
    template: CommandSpec
    """What all of its commands have in common. The project's processes run with its permissions."""
    processes: Mapping[str, Process] = field(default_factory=dict)
    hosts: Collection[str] = ()
    """Registries besides the worker's own."""
    watched: bool = False
    """Whether to record the hosts that a command with all of the network uses."""
    server: "Session | None" = None
    """The session of a local deployment, which these commands must reach."""
    neighbours: Callable[[], Iterable["Session"]] = tuple
    """Gives the sessions in the same directory. Their jobs are frozen, except while a command runs."""

    def __post_init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        self.loopback: Loopback | None = None
        self.proxy: Proxy | None = None
        self._running: list[Job] = []
        self._left_frozen: list[str] = []
        self._cleanup = contextlib.AsyncExitStack()
        shared = self.server.loopback if self.server else None
        if shared and (not shared.has_route or self.network is True or not self.sandbox.confined):
            # The deployment has the project's processes beside it already.
            self.loopback, self.processes = shared, {}

    @property
    def network(self) -> Network:
        return self.template.permissions.network

    @property
    def has_processes(self) -> bool:
        return bool(self.jobs or self._running)

    @property
    def background(self) -> list[str]:
        return [name for name in self.jobs if name not in self.processes]

    async def run(self, command: str, timeouts: Timeouts, **changes: Any) -> CommandOutcome:
        """Run a command to its end. `changes` are fields of its `CommandSpec`."""
        with timeouts.paused():
            job = await self._start(command, **changes)
        self._running.append(job)
        try:
            async with self.thawed():
                outcome = await job.run_out(timeouts)
        finally:
            self._running.remove(job)
            await job.end()
        refusals = self.take_refusals()
        job.spec.on_output(refusals.encode())
        return replace(outcome, output=outcome.output + refusals)

    async def serve(self, command: str, timeouts: Timeouts, **changes: Any) -> CommandOutcome:
        """Run a command, and if it passes keep what it leaves running."""
        job = await self.start_job(_SERVER, command, **changes)
        async with self.thawed():
            await job.wait(timeouts)
            if job.finished.result() != ("exited", 0) or not await job.is_alive():
                await self.stop_job(_SERVER)
        return job.outcome()

    async def start_job(self, name: str, command: str, **changes: Any) -> Job:
        """Start a command that stays up. `thawed` must follow, whose end freezes it."""
        self.jobs[name] = await self._start(command, lasting=True, **changes)
        return self.jobs[name]

    async def stop_job(self, name: str) -> None:
        await self.jobs[name].end()
        del self.jobs[name]

    async def processes_to_start(self) -> list[str]:
        return [
            name for name in self.processes if name not in self.jobs or not await self.jobs[name].is_alive()
        ]

    async def start_processes(self, names: list[str]) -> tuple[list[str], str | None]:
        """Start them in order, each once the last is ready. Gives notes on those that had died, and any failure."""
        notes = []
        for name in names:
            process = self.processes[name]
            if name in self.jobs:
                output = clip(self.jobs[name].take_output(), _SHOWN_OUTPUT)
                notes.append(catalog.note("process_restarted", name=name, output=output))
                await self.stop_job(name)
            job = await self.start_job(name, process.command)
            fault = await self._await_ready(job, process)
            if fault:
                await self.stop_job(name)
                output = clip(job.outcome().output, _SHOWN_OUTPUT)
                return notes, catalog.note(
                    "process_failed", name=name, what=fault, command=process.command, output=output
                )
        return notes, None

    async def _await_ready(self, job: Job, process: Process) -> str | None:
        script = f'until said=$(bash -c {shlex.quote(process.ready or "true")} 2>&1); do echo "$said"; sleep 0.2; done'
        await job.freeze()
        asking = asyncio.create_task(self.run(script, Timeouts(self.host.clock, process.ready_timeout, 0)))
        try:
            while not (await asyncio.wait([asking], timeout=0.3))[0]:
                if not await job.is_alive():
                    break
        finally:
            asking.cancel()
            await asyncio.wait([asking])
        if asking.cancelled() or not await job.is_alive():
            return f"ended at once ({CommandOutcome(*job.finished.result(), '').describe()})"
        if not asking.result().passed:
            said = asking.result().output.rstrip().rpartition("\n")[2]
            return f"was not ready after {process.ready_timeout:g} s; `{process.ready}` said: {said[:300]}"
        return None

    @contextlib.asynccontextmanager
    async def thawed(self) -> AsyncIterator[None]:
        sessions = {self, *self.neighbours()}
        await asyncio.gather(*(session.thaw() for session in sessions))
        try:
            yield
        finally:
            await asyncio.gather(*(session.freeze() for session in sessions))

    @contextlib.asynccontextmanager
    async def standing_still(self) -> AsyncIterator[None]:
        """Freeze everything in the directory while a command is running, that command too."""
        parts: list[Session | Job] = [*{self, *self.neighbours()}, *self._running]
        await asyncio.gather(*(part.freeze() for part in parts))
        try:
            yield
        finally:
            await asyncio.gather(*(part.thaw() for part in parts))

    async def freeze(self) -> None:
        await asyncio.gather(*(job.freeze() for job in self.jobs.values()))

    async def thaw(self) -> None:
        await asyncio.gather(
            *(job.thaw() for name, job in self.jobs.items() if name not in self._left_frozen)
        )

    @contextlib.contextmanager
    def leaving_frozen(self, names: list[str]) -> Iterator[None]:
        self._left_frozen = names
        try:
            yield
        finally:
            self._left_frozen = []

    def take_refusals(self) -> str:
        """Give a line that names the hosts refused since the last one, if there were any."""
        if self.proxy is None or not self.proxy.refused:
            return ""
        hosts = listing(sorted(host.removesuffix(":443").removesuffix(":80") for host in self.proxy.refused))
        self.proxy.refused.clear()
        return f"\n{catalog.note('hosts_refused', hosts=hosts)}\n"

    async def close(self) -> None:
        await asyncio.gather(*(job.end() for job in self.jobs.values()))
        await self._cleanup.aclose()

    async def _start(self, command: str, lasting: bool = False, **changes: Any) -> Job:
        await self._connect(lasting)
        changes["shown"] = [*self.template.shown, *changes.get("shown", [])]
        spec = replace(self.template, command=self.template.prelude + command, **changes)
        if self.loopback:
            spec = replace(spec, loopback=self.loopback.id)
        if self.network:
            proxied = self.proxy.variables if self.proxy else {}
            spec = replace(
                spec,
                variables=registries.variables() | proxied | spec.variables,
                dotfiles=registries.dotfiles(self.host.settings.home, proxied=bool(proxied)),
                shown=[
                    *spec.shown,
                    *([Path(proxied["SSL_CERT_FILE"])] if "SSL_CERT_FILE" in proxied else []),
                ],
            )
        return await self.sandbox.start(spec)

    async def _connect(self, lasting: bool) -> None:
        """Make the loopback and the proxy, once a command needs them."""
        settings = self.host.settings
        wants_proxy = self.network == "packages" or (
            self.network and (self.watched or settings.registry_credentials or masked_registries())
        )
        if self.loopback is None and (lasting or wants_proxy or self.server):
            making = self.sandbox.loopback(outside=self.network is True, private=bool(self.processes))
            self.loopback = await self._cleanup.enter_async_context(making)
        if self.loopback is None or self.proxy:
            return
        to_forward = self.server.ports_on_the_host() if self.server else set()
        if not (wants_proxy or to_forward or (self.network and not self.loopback.has_route)):
            return
        if self.network is True and self.loopback.enter is None:
            return
        allowed: set[str] | None = None if self.network is True else set()
        if self.network == "packages":
            allowed = await self.host.registries.addresses() | set(() if settings.registries else self.hosts)
        self.proxy = Proxy(settings, allowed, self.host.closed_ports)
        self._cleanup.push_async_callback(self.proxy.close)
        if self.network:
            await self.proxy.serve(await self.loopback.listen())
        if not self.loopback.has_route:
            local = await self.host.registries.addresses() if self.network is True else allowed or ()
            # A registry with a token in its URL is reached only through the proxy, or its answers would show that.
            masked = {one.port for one in masked_registries()}
            for port in to_forward | (_ports_on_localhost(local) - masked):
                with contextlib.suppress(OSError):
                    await self.proxy.forward(await self.loopback.listen(port))

    def ports_on_the_host(self) -> set[int]:
        """List the ports of the host's own network on which this session's jobs listen."""
        if self.loopback is None or self.loopback.id:
            return set()
        ports = set()
        for job in self.jobs.values():
            with contextlib.suppress(psutil.Error):
                for process in psutil.Process(job.pid).children(recursive=True):
                    with contextlib.suppress(psutil.Error):
                        ports |= {
                            one.laddr.port for one in process.net_connections("tcp") if one.status == "LISTEN"
                        }
        return ports


def _ports_on_localhost(addresses: Iterable[str]) -> set[int]:
    """No program asks a proxy for these, so each is put on the private loopback itself."""
    split = (address.rpartition(":") for address in addresses)
    return {int(port) for host, _, port in split if host in ("localhost", "127.0.0.1") and port.isdigit()}
