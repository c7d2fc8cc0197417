"""The default sandbox: Linux namespaces, through bubblewrap."""

import contextlib
import shlex
import tempfile
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from pathlib import Path

from towpath import catalog
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.packages import registries
from towpath.activities.workspace.sandbox import account, mounts, toolchains
from towpath.activities.workspace.sandbox.command import CommandSpec
from towpath.activities.workspace.sandbox.job import Job, init_arguments
from towpath.activities.workspace.sandbox.loopback import Loopback, entrance_to, holder
from towpath.activities.workspace.sandbox.port_filter import PortFilter
from towpath.activities.workspace.sandbox.protocol import require_working
from towpath.contracts.errors import Refused
from towpath.contracts.roles import Permissions
from towpath.contracts.text import preview

_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


class Bubblewrap:
    description = "bubblewrap"
    confined = True

    def __init__(
        self, settings: WorkerSettings, program: Path | None, private_ports: Callable[[], frozenset[int]]
    ) -> None:
        self.problem = "" if program else "bubblewrap is not installed and could not be downloaded"
        self._settings = settings
        self._program = program
        self._port_filter = PortFilter(private_ports)
        self._host_mounts = mounts.host_mounts(settings)
        self._hidden = [settings.home]
        if settings.credentials:
            self._hidden.append(settings.credentials)

    def workspace_path(self, folder: Path) -> str:
        return mounts.WORKSPACE

    def objects_path(self, objects: Path) -> str:
        return mounts.OBJECTS

    async def probe(self, timeouts: Timeouts) -> None:
        """Find out whether this machine lets bubblewrap work, and keep the reason in `problem` if not."""
        if self.problem:
            return
        with tempfile.TemporaryDirectory() as folder:
            try:
                job = await self.start(CommandSpec("true", Path(folder), Permissions(access="write")))
                await job.run_out(timeouts)
            except (Refused, OSError) as failure:
                assert self._program
                self.problem = preview(str(failure), 300) + apparmor_advice(self._program, _APPARMOR_SWITCH)

    async def start(self, spec: CommandSpec) -> Job:
        require_working(self)
        spec = replace(spec, dotfiles=toolchains.dotfiles(self._settings.home) | spec.dotfiles)
        outside = spec.permissions.network is True and not spec.loopback
        options = mounts.arguments(
            self._readable(spec.shown),
            [*self._hidden, *spec.hidden],
            mounts.command_mounts(spec) | account.mounts(self._settings.home),
            share_network=outside or bool(spec.loopback),
        )
        argv = [*shlex.split(spec.loopback), str(self._program), *options, *account.OPTIONS, "bash"]
        argv += init_arguments(spec.command, self._settings)
        descriptors = []
        ruleset = await self._port_filter.ruleset() if outside else None
        if ruleset is not None:
            argv = [*PortFilter.launcher(ruleset), *argv]
            descriptors.append(ruleset)
        environment = toolchains.environment(mounts.HOME, mounts.WORKSPACE) | spec.variables | spec.secrets
        return await Job.start(argv, spec, environment, self._settings, descriptors)

    def jail(self, folder: Path, writable: list[Path]) -> list[str]:
        """Give the words that run a program of the worker's in `folder`, able to read little more than a command."""
        inside = mounts.bound_in_place(writable)
        return [
            str(self._program),
            *mounts.arguments(self._readable([]), self._hidden, inside, False, str(folder)),
        ]

    def _readable(self, shown: list[Path]) -> mounts.Mounts:
        readable = mounts.with_readable(self._host_mounts, shown)
        return mounts.with_copies(readable, registries.cleaned_in_toolchains(self._settings.home))

    @contextlib.asynccontextmanager
    async def loopback(self, outside: bool, private: bool) -> AsyncIterator[Loopback]:
        if outside and not private:
            yield Loopback()
            return
        with contextlib.ExitStack() as cleanup:
            alone = ("--unshare-user", "--unshare-net", "--ro-bind", "/", "/")
            async with holder(str(self._program), *alone, "sh") as pid:
                enter = cleanup.enter_context(entrance_to(pid))
            yield Loopback(id=enter, has_route=False, enter=enter)


def apparmor_advice(program: Path, switch: Path) -> str:
    """Ubuntu 24.04 lets only programs with a profile make user namespaces."""
    if switch.exists() and switch.read_text().strip() == "1":
        return catalog.note("apparmor", program=program.resolve())
    return ""
