"""A worker process beside the stack's own, with a home of its own."""

import os
import subprocess
import sys

import psutil

from tests.support import forking
from tests.support.world import until
from towpath.workers.stack.parts import is_alive


class OtherWorker:
    def __init__(self, world, name="other", **environment):
        endpoints = world.stack.endpoints
        self.log = world.folder / f"{name}.log"
        self.environment = world.stack.environment | {
            "TOWPATH_HOME": str(world.folder / name),
            "TEMPORAL_ADDRESS": endpoints.temporal_address,
            "TOWPATH_DATABASE_URL": endpoints.database_url,
            **environment,
        }
        self.process = None

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        self.kill()

    async def start(self):
        before = self._times_ready()
        self.spawn()
        await until(lambda: self._times_ready() > before or not self.is_alive(), 120)
        assert self.is_alive(), self.log.read_text()[-2000:]

    def spawn(self):
        if forking.can_fork(self.environment):
            self._forked = forking.fork(
                "towpath", ["worker"], self.environment, stdout=os.devnull, stderr=self.log
            )
            self.process = psutil.Process(self._forked.pid)
            return
        with self.log.open("ab") as log:
            argv = [sys.executable, "-P", "-m", "towpath", "worker"]
            self.process = psutil.Popen(argv, env=self.environment, stdin=subprocess.DEVNULL, stderr=log)

    def is_alive(self):
        return is_alive(self.process)

    def kill(self):
        if self.is_alive():
            self.process.kill()
            self.process.wait()

    def _times_ready(self):
        return self.log.read_text().count("worker ready") if self.log.exists() else 0
