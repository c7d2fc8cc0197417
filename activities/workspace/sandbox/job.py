"""A command that has been started, under the supervisor that every sandbox here gives it.

The supervisor kills all that the command left behind once its own stdin closes. Only the worker holds the other end
of that, so a killed worker closes it too. It reads one-letter orders there: F to freeze the command's processes, T to
thaw them, and A to ask whether any is alive. On its stderr it reports `started`, `answer N` to each order, `exit CODE`
and `limit WHICH`, each after the word `towpath`.
"""

import asyncio
import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from towpath import catalog
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.sandbox.command import CommandOutcome, CommandSpec
from towpath.activities.workspace.sandbox.output import Output, as_text
from towpath.contracts.errors import Refused
from towpath.contracts.run.commands import Ending
from towpath.contracts.text import preview

_INIT = Path(__file__).with_name("init.sh").read_text()
_KILLED = 137
_TO_START = 120
_TO_OBEY = 30
_FILE_TOO_LARGE = re.compile(r"(:|\[Errno 27\]) File too large|File size limit exceeded|\bEFBIG:")
_SIGXFSZ_EXIT = 153


def init_arguments(command: str, settings: WorkerSettings) -> list[str]:
    """Give the arguments with which bash supervises the command, as a sandbox's process 1."""
    limits = (settings.command_memory_mb, settings.command_processes, settings.command_file_mb)
    return ["-c", _INIT, "towpath", command, *map(str, limits)]


class Job:
    def __init__(
        self, process: asyncio.subprocess.Process, spec: CommandSpec, settings: WorkerSettings
    ) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.spec = spec
        self._settings = settings
        self._process = process
        self._orders = process.stdin
        self._answers: asyncio.Queue[bool] = asyncio.Queue()
        self._one_order = asyncio.Lock()
        self._started: asyncio.Future[bool] = asyncio.Future()
        self.finished: asyncio.Future[tuple[Ending, int | None]] = asyncio.Future()
        """Done once the command itself has ended. What it left behind may still run."""
        self._complaint = ""
        self._touch: Callable[[], None] = lambda: None
        self._output = Output(on_flood=lambda: self._cut_short("flood"))
        self._reading = asyncio.gather(
            self._output.drain(process.stdout, lambda: self._touch(), spec.on_output),
            self._read_reports(process.stderr),
            process.wait(),
        )

    @classmethod
    async def start(
        cls,
        argv: list[str],
        spec: CommandSpec,
        environment: Mapping[str, str],
        settings: WorkerSettings,
        descriptors: Sequence[int] = (),
    ) -> Self:
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *argv,
            cwd=spec.folder,
            env=environment,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            pass_fds=[*spec.descriptors, *descriptors],
            start_new_session=True,
        )
        job = cls(process, spec, settings)
        try:
            await asyncio.wait([job._started], timeout=_TO_START)
            if not (job._started.done() and job._started.result()):
                await job.end()
                said = preview(job._complaint + job.take_output(), 600)
                raise Refused(f"the sandbox did not start: {said}", "no_sandbox")
        except BaseException:
            await job.end()
            raise
        return job

    @property
    def pid(self) -> int:
        return self._process.pid

    def when_gone(self, act: Callable[[], object]) -> None:
        self._reading.add_done_callback(lambda _: act())

    async def run_out(self, timeouts: Timeouts) -> CommandOutcome:
        """Wait for the command's end or a timeout, and end all that is left."""
        try:
            await self.wait(timeouts)
        finally:
            # This also runs on cancellation, so the files have stopped changing when the caller goes on.
            await self.end()
        return self.outcome()

    async def wait(self, timeouts: Timeouts) -> None:
        self._touch = timeouts.touch
        timer = await timeouts.until(self.finished)
        if timer:
            self._cut_short(timer)

    def outcome(self) -> CommandOutcome:
        """Tell how a finished command ended, with the output that nobody has taken."""
        ending, code = self.finished.result()
        text = self.take_output()
        too_large = code == _SIGXFSZ_EXIT or (code and _FILE_TOO_LARGE.search(text[-4000:]))
        if too_large or ending in ("memory", "processes"):
            note = catalog.note(f"limit_{'file' if too_large else ending}", **dict(self._settings))
            text = f"{text.rstrip()}\n{note}".lstrip()
        return CommandOutcome(ending, code, text)

    def take_output(self) -> str:
        return self._output.take(self.spec.secrets)

    async def freeze(self) -> None:
        await self._order(b"F")

    async def thaw(self) -> None:
        await self._order(b"T")

    async def is_alive(self) -> bool:
        """Tell whether the command, or anything that it started, still runs."""
        if self.finished.done() and await self._order(b"A"):
            # The shell that reported the end needs a moment to go.
            await asyncio.sleep(0.1)
            return await self._order(b"A")
        return not self.finished.done()

    async def end(self) -> None:
        self._orders.close()
        if not (await asyncio.wait([self._reading], timeout=_TO_OBEY))[0]:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
            self._reading.cancel()
        self._finish("exited", _KILLED)

    async def _order(self, letter: bytes) -> bool:
        async with self._one_order:
            if self._orders.is_closing():
                await self.end()
                return False
            self._orders.write(letter)
            try:
                return await asyncio.wait_for(self._answers.get(), _TO_OBEY)
            except BaseException as error:
                # A late answer would be taken for the next order's.
                await self.end()
                if not isinstance(error, TimeoutError):
                    raise
                return False

    async def _read_reports(self, stream: asyncio.StreamReader) -> None:
        with contextlib.suppress(ValueError):
            async for line in stream:
                match as_text(line).split():
                    case ["towpath", "started"] if not self._started.done():
                        self._started.set_result(True)
                    case ["towpath", "answer", code] if self._one_order.locked():
                        self._answers.put_nowait(code == "0")
                    case ["towpath", "exit", code]:
                        self._finish("exited", int(code))
                    case ["towpath", "limit", which]:
                        self._cut_short("memory" if which == "memory" else "processes")
                    case _:
                        self._complaint = (self._complaint + as_text(line))[-600:]
        self._orders.close()
        self._answers.put_nowait(False)
        self._finish("exited", _KILLED)
        if not self._started.done():
            self._started.set_result(False)

    def _cut_short(self, ending: Ending) -> None:
        self._finish(ending, None)
        self._orders.close()

    def _finish(self, ending: Ending, code: int | None) -> None:
        if not self.finished.done():
            self.finished.set_result((ending, code))
