"""Killing and freezing the parts, at random moments and in the short phases that chance would miss."""

import asyncio
import collections
import contextlib
import threading

import psutil

from tests.support.world import frozen

PHASES = ("admit", "plan", "push", "check", "checkout", "pull", "up", "send", "down")
# A quarter of the freezes outlast the heartbeat timeout, so that the worker wakes to work that it has lost.
FREEZES = (0.2, 0.5, 1, 8)


class Faults:
    def __init__(self, world, workers, dice):
        self.world, self.workers, self.dice = world, workers, dice
        self.made = collections.Counter()
        self.aimed = collections.Counter()
        self._wanted = ()
        self._reached = None
        self._struck = threading.Event()
        self._recovering = {}

    def reach(self, phase):
        """Called from within a phase. If a fault is aimed at it, the phase lasts until that has struck."""
        if phase in self._wanted:
            self._wanted, self._reached = (), phase
            self._struck.wait(2)

    async def strike(self):
        if self.dice.random() < 0.5:
            await self._aim()
        else:
            await asyncio.sleep(self.dice.uniform(0.5, 4))
        parts = [*self.workers, *self.workers, "temporal", "postgres"]
        while not (healthy := [part for part in parts if self._is_healthy(part)]):
            await asyncio.sleep(0.1)
        part, fault = self.dice.choice(healthy), self.dice.choice(("kill", "freeze"))
        act = self._kill(part) if fault == "kill" else self._freeze(part, self.dice.choice(FREEZES))
        self._recovering[part] = asyncio.create_task(act)
        await asyncio.sleep(0)
        self._struck.set()
        self.made[f"{fault} {'worker' if part in self.workers else part}"] += 1
        if part not in self.workers:
            await self._recovering[part]

    async def calm_down(self):
        await asyncio.gather(*self._recovering.values())

    def _is_healthy(self, part):
        recovery = self._recovering.get(part)
        return recovery is None or (recovery.done() and not recovery.result())

    async def _aim(self):
        self._struck.clear()
        self._reached = None
        # The phases that were hit least so far.
        self._wanted = sorted(PHASES, key=lambda phase: (self.aimed[phase], self.dice.random()))[:6]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(4):
                while self._reached is None:
                    await asyncio.sleep(0.005)
                self.aimed[self._reached] += 1
        self._wanted = ()

    async def _kill(self, part):
        if part not in self.workers:
            self.world.stack.kill(part)
            return await self.world.up(worker=False)
        self.workers[part].kill()
        # A worker refuses to start while a server is down, and its supervisor would start it again.
        for _ in range(5):
            with contextlib.suppress(AssertionError):
                return await self.workers[part].start()
        return await self.workers[part].start()

    async def _freeze(self, part, seconds):
        leader = self.workers[part].process if part in self.workers else self.world.stack.process(part)
        with contextlib.ExitStack() as thaw:
            for process in (leader, *(leader.children() if part == "postgres" else ())):
                with contextlib.suppress(psutil.NoSuchProcess):
                    thaw.enter_context(frozen(process))
            await asyncio.sleep(seconds)
