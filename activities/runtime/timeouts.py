"""Timeouts that count only the time during which the worker is awake."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any, Literal

_TICK = 0.25
_LONGEST_GAP = 2.0


class Clock:
    """A frozen process or a sleeping laptop skips ticks, and the gap is not counted."""

    def __init__(self) -> None:
        self._counted = 0.0
        self._last = time.monotonic()

    def now(self) -> float:
        moment = time.monotonic()
        gap = moment - self._last
        self._last = moment
        self._counted += gap if gap < _LONGEST_GAP else _TICK
        return self._counted

    async def keep(self) -> None:
        while True:
            self.now()
            await asyncio.sleep(_TICK)


class Timeouts:
    """A total timeout and an idle timeout. Either is off when it is 0."""

    def __init__(self, clock: Clock, timeout: float, idle_timeout: float) -> None:
        self.patient = False
        """While this is set, the idle timeout does not apply."""
        self._clock = clock
        self._timeout = timeout
        self._idle_timeout = idle_timeout
        self._began = self._stirred = clock.now()

    @property
    def seconds(self) -> float:
        return self._clock.now() - self._began

    def touch(self) -> None:
        self._stirred = self._clock.now()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        before = self._clock.now()
        yield
        seconds = self._clock.now() - before
        self._began += seconds
        self._stirred += seconds

    async def until(
        self, work: asyncio.Future[Any], progress: Callable[[], object] = lambda: None
    ) -> Literal["timeout", "idle"] | None:
        """Wait for the work, or for a timer. The work is left running, and is not idle while `progress` changes."""
        seen = progress()
        while not (await asyncio.wait([work], timeout=0.1))[0]:
            if progress() != seen:
                seen = progress()
                self.touch()
            if self._timeout and self.seconds >= self._timeout:
                return "timeout"
            if (
                self._idle_timeout
                and not self.patient
                and self._clock.now() - self._stirred >= self._idle_timeout
            ):
                return "idle"
        return None
