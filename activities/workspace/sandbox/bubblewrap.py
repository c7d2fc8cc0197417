"""The default sandbox: Linux namespaces, through bubblewrap."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.sandbox import mounts
from towpath.activities.workspace.sandbox.port_filter import PortFilter
from towpath.activities.workspace.sandbox.process import supervise
from towpath.activities.workspace.sandbox.protocol import CommandOutcome, CommandSpec, require_working
from towpath.contracts.errors import Refused
from towpath.contracts.roles import Permissions
from towpath.contracts.text import preview

# Process 1 of the sandbox. It exits when its stdin, whose other end only the worker has, is closed; the
# kernel then kills all that is left. `set -m` keeps SIGINT working in the background job.
_INIT = """
exec 3>&"$2" 2>/dev/null
[ "$2" = 3 ] || eval "exec $2>&-"
set -m
{ bash -c "$1" 2>&1 3>&-; echo $? >&3; } </dev/null &
exec 3>&-
read -r _
"""


class Bubblewrap:
    description = "bubblewrap"
    confined = True

    def __init__(
        self, settings: WorkerSettings, program: Path | None, private_ports: Callable[[], frozenset[int]]
    ) -> None:
        self.problem = "" if program else "bubblewrap is not installed and could not be downloaded"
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
                await self.run(CommandSpec("true", Path(folder), Permissions(access="write")), timeouts)
            except (Refused, OSError) as failure:
                self.problem = preview(str(failure), 300)

    async def run(self, spec: CommandSpec, timeouts: Timeouts) -> CommandOutcome:
        require_working(self)
        options = mounts.arguments(
            mounts.with_readable(self._host_mounts, spec.shown),
            [*self._hidden, *spec.hidden],
            mounts.command_mounts(spec.folder, spec.permissions, spec.objects, spec.homes),
            spec.permissions.network,
        )
        argv = [str(self._program), *options, "bash", "-c", _INIT, "towpath", spec.command]
        descriptors = []
        ruleset = await self._port_filter.ruleset() if spec.permissions.network else None
        if ruleset is not None:
            argv = [*PortFilter.launcher(ruleset), *argv]
            descriptors.append(ruleset)
        outcome = await supervise(
            lambda status: [*argv, str(status)], spec, mounts.HOME, timeouts, descriptors
        )
        # Bubblewrap has no other way to tell its own failure from the command's.
        if not outcome.reported and outcome.output.startswith("bwrap: "):
            raise Refused(f"the sandbox did not start: {preview(outcome.output, 300)}", "no_sandbox")
        return outcome
