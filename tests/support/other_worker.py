"""A worker process beside the stack's own, with a home of its own."""

import subprocess
import sys

import psutil

from tests.support.world import until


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
        await until(lambda: self._times_ready() > before or self.process.poll() is not None, 120)
        assert self.process.poll() is None, self.log.read_text()[-2000:]

    def spawn(self):
        with self.log.open("ab") as log:
            argv = [sys.executable, "-P", "-m", "towpath", "worker"]
            self.process = psutil.Popen(argv, env=self.environment, stdin=subprocess.DEVNULL, stderr=log)

    def kill(self):
        if self.process.poll() is None:
            self.process.kill()
            self.process.wait()

    def _times_ready(self):
        return self.log.read_text().count("worker ready") if self.log.exists() else 0
