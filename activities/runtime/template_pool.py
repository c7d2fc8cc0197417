"""Running templates in processes of their own. One that is killed for its time takes no other with it."""

import asyncio
import contextlib
import json
import os
import pickle
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

from temporalio.exceptions import ApplicationError

from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_PROCESSES = 8
_FOR_ONE_RUN = 2
_KEPT_IDLE = 2
_SLOW = 2.0
_LOWEST_PRIORITY = 19


class TemplatePool:
    def __init__(self) -> None:
        self._idle: list[Process] = []
        self._slots = asyncio.Semaphore(_PROCESSES)
        self._slots_by_run: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def warm_up(self) -> None:
        self._idle.append(await _start())

    async def close(self) -> None:
        while self._idle:
            await _stop(self._idle.pop())

    async def call(self, run: str, function: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Call a function of `towpath.language.templates`. Its result comes back through JSON."""
        request = pickle.dumps((function.__name__, arguments))
        async with self._slots_by_run.setdefault(run, asyncio.Semaphore(_FOR_ONE_RUN)), self._slots:
            reply = await self._exchange(request)
        if "error" in reply:
            raise InvalidInput(reply["error"], "template_error")
        result: T = reply["result"]
        return result

    async def _exchange(self, request: bytes) -> dict[str, Any]:
        process = self._idle.pop() if self._idle else await _start()
        assert process.stdin and process.stdout
        reading = asyncio.create_task(process.stdout.readline())
        reusable = False
        try:
            process.stdin.write(request)
            quick, _ = await asyncio.wait([reading], timeout=_SLOW)
            if not quick:
                # A priority cannot be raised again, so the process is not reused.
                with contextlib.suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, process.pid, _LOWEST_PRIORITY)
            line = await reading
            if line.endswith(b"\n"):
                reusable = bool(quick)
                return dict(json.loads(line))
            if await process.wait() == -signal.SIGPROF:
                return {"error": f"template error: it ran for over {limits.TEMPLATE_SECONDS} s"}
            if process.returncode in (-signal.SIGKILL, -signal.SIGTERM):
                raise ApplicationError("the template's process was killed", type="unavailable")
            return {"error": "template error: its process failed; see the worker's log"}
        finally:
            reading.cancel()
            if reusable and len(self._idle) < _KEPT_IDLE:
                self._idle.append(process)
            else:
                await _stop(process)


async def _start() -> Process:
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "towpath.language.template_process"),
        stdin=PIPE,
        stdout=PIPE,
        # It gets none of the worker's secrets, and no Ctrl-C that is meant for the worker.
        env={"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        process_group=0,
        limit=limits.TEMPLATE_REPLY + 1,
    )


async def _stop(process: Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.kill()
    await process.wait()
