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

_AT_ONCE = 4
_FOR_ONE_RUN = 2
_KEPT_IDLE = 3
_SLOW = 0.5
"""The seconds after which a template no longer counts against `_AT_ONCE`, so that it holds up only its own run."""
_LONGEST = 300


class TemplatePool:
    def __init__(self) -> None:
        self._idle: list[Process] = []
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._slots_by_run: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def warm_up(self) -> None:
        self._idle.append(await _start())

    async def close(self) -> None:
        while self._idle:
            process = self._idle.pop()
            _kill(process)
            await process.wait()

    async def call(self, run: str, function: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Call a function of `towpath.language.templates`. Its result comes back through JSON."""
        request = pickle.dumps((function.__name__, arguments))
        async with self._slots_by_run.setdefault(run, asyncio.Semaphore(_FOR_ONE_RUN)):
            reply = await self._exchange(request)
        if "error" in reply:
            raise InvalidInput(reply["error"], "template_error")
        result: T = reply["result"]
        return result

    async def _exchange(self, request: bytes) -> dict[str, Any]:
        with contextlib.ExitStack() as unless_kept:
            async with self._slots:
                process = self._idle.pop() if self._idle else await _start()
                unless_kept.callback(_kill, process)
                assert process.stdin and process.stdout
                reading = asyncio.create_task(process.stdout.readline())
                unless_kept.callback(reading.cancel)
                process.stdin.write(request)
                await asyncio.wait([reading], timeout=_SLOW)
            if not (reading.done() or self._idle):
                await self.warm_up()
            await asyncio.wait([reading], timeout=_LONGEST)
            if not reading.done():
                return {"error": f"template error: it had not ended after {_LONGEST} s"}
            if not reading.result().endswith(b"\n"):
                return _failure(await process.wait())
            if len(self._idle) < _KEPT_IDLE and _has_usual_priority(process):
                self._idle.append(process)
                unless_kept.pop_all()
            return dict(json.loads(reading.result()))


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


def _kill(process: Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.kill()


def _has_usual_priority(process: Process) -> bool:
    """A process that has lowered its priority cannot raise it again."""
    with contextlib.suppress(ProcessLookupError):
        return os.getpriority(os.PRIO_PROCESS, process.pid) == os.getpriority(os.PRIO_PROCESS, 0)
    return False


def _failure(exit_code: int) -> dict[str, str]:
    if exit_code in (-signal.SIGKILL, -signal.SIGTERM):
        raise ApplicationError("the template's process was killed", type="unavailable")
    if exit_code == -signal.SIGPROF:
        return {"error": f"template error: it ran for over {limits.TEMPLATE_SECONDS} s"}
    return {"error": "template error: its process failed; see the worker's log"}
