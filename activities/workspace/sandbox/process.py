"""Running the process that supervises a command, which every sandbox here does in the same way.

The supervisor writes the command's exit code to a status pipe, and kills all that the command left behind
once its own stdin closes. Only the worker holds the other end of that stdin, so a killed worker closes it too.
"""

import asyncio
import contextlib
import os
from collections.abc import Callable, Sequence

from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.sandbox import mounts
from towpath.activities.workspace.sandbox.output import Output
from towpath.activities.workspace.sandbox.protocol import CommandOutcome, CommandSpec

_KILLED = 137


async def supervise(
    argv: Callable[[int], list[str]],
    spec: CommandSpec,
    home: str,
    timeouts: Timeouts,
    descriptors: Sequence[int] = (),
) -> CommandOutcome:
    """Run a supervisor. `argv` makes its command line from the status pipe's descriptor."""
    with contextlib.ExitStack() as cleanup:
        read_end, write_end = os.pipe()
        status_file = cleanup.enter_context(open(read_end, "rb", buffering=0))
        try:
            process = await asyncio.create_subprocess_exec(
                *argv(write_end),
                cwd=spec.folder,
                env=mounts.environment(home) | spec.variables | spec.secrets,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                pass_fds=[write_end, *spec.descriptors, *descriptors],
                start_new_session=True,
            )
        finally:
            os.close(write_end)
        assert process.stdin and process.stdout
        output = Output()
        status = asyncio.StreamReader()
        reading = asyncio.create_task(output.drain(process.stdout, timeouts.touch, spec.on_output))
        exit_code = asyncio.create_task(status.readline())
        try:
            loop = asyncio.get_running_loop()
            pipe, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(status), status_file)
            cleanup.callback(pipe.close)
            output.on_flood = exit_code.cancel
            timer = await timeouts.until(exit_code)
        finally:
            # This also runs on cancellation, so the files have stopped changing when the caller goes on.
            exit_code.cancel()
            process.stdin.close()
            await _reap(process, reading)
    text = output.text(spec.secrets)
    if timer or output.flooded:
        return CommandOutcome(timer or "flood", None, text)
    if not exit_code.result():
        return CommandOutcome("exited", _KILLED, text, reported=False)
    return CommandOutcome("exited", int(exit_code.result()), text)


async def _reap(process: asyncio.subprocess.Process, reading: asyncio.Task[None]) -> None:
    gone = asyncio.gather(process.wait(), reading)
    if not (await asyncio.wait([gone], timeout=5))[0]:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        gone.cancel()
