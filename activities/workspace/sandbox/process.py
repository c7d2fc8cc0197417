"""Running one command, confined, and so that nothing of it outlives the call or the worker."""

import asyncio
import contextlib
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.sandbox import mounts
from towpath.activities.workspace.sandbox.output import Output
from towpath.activities.workspace.sandbox.port_filter import PortFilter
from towpath.contracts.errors import Refused
from towpath.contracts.roles import Permissions
from towpath.contracts.run.commands import Ending, describe_ending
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
_SUPERVISOR = Path(__file__).with_name("supervisor.py")


@dataclass(frozen=True)
class CommandSpec:
    command: str
    folder: Path
    permissions: Permissions
    objects: Path | None = None
    """The base's git objects."""
    hidden: list[Path] = field(default_factory=list)
    homes: dict[str, Path] = field(default_factory=dict)
    """Folders kept under the command's home."""
    variables: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)
    shown: list[Path] = field(default_factory=list)
    """More that it may read."""
    descriptors: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class CommandOutcome:
    ending: Ending
    exit_code: int | None
    output: str

    @property
    def passed(self) -> bool:
        return self.ending == "exited" and self.exit_code == 0

    def describe(self) -> str:
        return describe_ending(self.ending, self.exit_code)


class Sandbox:
    def __init__(
        self,
        settings: WorkerSettings,
        bwrap: Path | None,
        private_ports: Callable[[], frozenset[int]] = frozenset,
    ) -> None:
        self.problem = "" if bwrap or settings.sandbox == "none" else "bubblewrap is not to be had here"
        self._settings = settings
        self._bwrap = bwrap if settings.sandbox == "bubblewrap" else None
        self._port_filter = PortFilter(private_ports)
        self._mounts = mounts.host_mounts(settings) if self._bwrap else {}

    @property
    def confined(self) -> bool:
        return self._settings.sandbox != "none"

    def objects_seen_at(self, objects: Path) -> str:
        return mounts.OBJECTS if self.confined else str(objects)

    async def probe(self, timeouts: Timeouts) -> None:
        """Find out whether this machine lets bubblewrap work."""
        if self._bwrap:
            with tempfile.TemporaryDirectory() as folder:
                try:
                    await self.run(CommandSpec("true", Path(folder), Permissions(access="write")), timeouts)
                except (Refused, OSError) as failure:
                    self.problem = preview(str(failure), 300)

    def require(self) -> None:
        if self.problem:
            raise Refused(
                f"no sandbox works on the worker ({self.problem}); its operator can accept the risk "
                "with TOWPATH_SANDBOX=none",
                "no_sandbox",
            )

    async def run(self, spec: CommandSpec, timeouts: Timeouts) -> CommandOutcome:
        self.require()
        with contextlib.ExitStack() as cleanup:
            status, told = os.pipe()
            verdict = cleanup.enter_context(open(status, "rb", buffering=0))
            home = (
                mounts.HOME
                if self.confined
                else cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            )
            try:
                process = await self._spawn(spec, home, told)
            finally:
                os.close(told)
            assert process.stdin and process.stdout
            output, reader = Output(), asyncio.StreamReader()
            reading = asyncio.create_task(output.drain(process.stdout, timeouts.touch))
            finished = asyncio.create_task(reader.readline())
            try:
                loop = asyncio.get_running_loop()
                pipe, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), verdict)
                cleanup.callback(pipe.close)
                output.on_flood = finished.cancel
                timer = await timeouts.until(finished)
            finally:
                finished.cancel()
                process.stdin.close()
                await _reap(process, reading)
        text = output.text(spec.secrets)
        if timer or output.flooded:
            return CommandOutcome(timer or "flood", None, text)
        if not finished.result() and text.startswith("bwrap: "):
            raise Refused(f"the sandbox did not start: {preview(text, 300)}", "no_sandbox")
        return CommandOutcome("exited", int(finished.result() or 137), text)

    async def _spawn(self, spec: CommandSpec, home: str, told: int) -> asyncio.subprocess.Process:
        descriptors = [told, *spec.descriptors]
        if self._bwrap:
            own = mounts.command_mounts(spec.folder, spec.permissions, spec.objects, spec.homes)
            confined = mounts.arguments(
                mounts.with_readable(self._mounts, spec.shown),
                [self._settings.home, *filter(None, [self._settings.credentials]), *spec.hidden],
                own,
                spec.permissions.network,
            )
            argv = [str(self._bwrap), *confined, "bash", "-c", _INIT, "towpath", spec.command, str(told)]
            if spec.permissions.network and (rules := await self._port_filter.ruleset()) is not None:
                argv, descriptors = [*PortFilter.launcher(rules), *argv], [*descriptors, rules]
        else:
            for name, kept in spec.homes.items():
                Path(home, name).parent.mkdir(parents=True, exist_ok=True)
                Path(home, name).symlink_to(kept)
            argv = [sys.executable, "-I", "-S", str(_SUPERVISOR), spec.command, *map(str, descriptors)]
        return await asyncio.create_subprocess_exec(
            *argv,
            cwd=spec.folder,
            env=mounts.environment(home) | spec.variables | spec.secrets,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            pass_fds=descriptors,
            start_new_session=True,
        )


async def _reap(process: asyncio.subprocess.Process, reading: asyncio.Task[None]) -> None:
    gone = asyncio.gather(process.wait(), reading)
    if not (await asyncio.wait([gone], timeout=5))[0]:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        gone.cancel()
