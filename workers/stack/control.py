"""Bringing the stack up and down. Every change is made under one lock."""

import contextlib
import re
import signal
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import psutil
from filelock import FileLock

from towpath.contracts.errors import Unavailable
from towpath.workers.settings import Settings
from towpath.workers.stack import binaries
from towpath.workers.stack.parts import Parts
from towpath.workers.stack.postgres import Postgres
from towpath.workers.stack.temporal import Temporal

Need = Literal["servers", "worker", "renewed worker", "no worker"]
"""`worker` starts one unless `no worker` was the last word; `renewed worker` overrides that."""

_PROVIDER = (
    "ANTHROPIC_",
    "OPENAI_",
    "GEMINI_",
    "OTEL_",
    "AWS_",
    "CLOUD_ML_",
    "GOOGLE_",
    "GITHUB_TOKEN",
    "GH_TOKEN",
)
_DECISIVE = re.compile("KEY|TOKEN|URL|ENDPOINT|PROFILE|CREDENTIALS")
_FROM_THE_SHELL = ("PATH", "SSH_AUTH_SOCK")
_NOT_THE_WORKERS = ("TOWPATH_HOME", "TOWPATH_DATABASE_URL")


@dataclass(frozen=True)
class Endpoints:
    temporal_address: str
    database_url: str
    ui_url: str


class Stack:
    def __init__(self, settings: Settings, environment: Mapping[str, str], usual_ports: bool = True) -> None:
        self.parts = Parts(settings.home)
        self.lock = FileLock(self.parts.folder / "lock")
        self.renewed: list[str] = []
        """The variables for whose sake the last `up` restarted the worker."""
        self._settings = settings
        self._environment = {**environment, "TOWPATH_HOME": str(settings.home)}
        self._postgres = Postgres(self.parts, settings.downloads)
        self._temporal = Temporal(self.parts, settings, usual_ports)
        self._no_worker = self.parts.folder / "no-worker"

    @property
    def endpoints(self) -> Endpoints:
        ports = self._temporal.ports
        return Endpoints(f"127.0.0.1:{ports['grpc']}", self._postgres.url, f"http://127.0.0.1:{ports['ui']}")

    @property
    def is_exposed(self) -> bool:
        return self._temporal.is_exposed

    def up(self, need: Need, keeper: bool = True) -> Endpoints:
        try:
            self._settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.parts.folder.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise Unavailable(f"cannot use {self._settings.home} as TOWPATH_HOME: {error.strerror}") from None
        with self.lock:
            self._start_servers()
            if need == "no worker":
                self._no_worker.touch()
                self._stop_worker()
            elif need == "renewed worker":
                self._no_worker.unlink(missing_ok=True)
            if need != "servers" and not self._no_worker.exists():
                self._renew(exactly=need == "renewed worker")
                if self.parts.process("worker") is None:
                    self.parts.stop("keeper")
                self._start_worker()
            if keeper and self.parts.process("keeper") is None:
                self.parts.start(
                    "keeper", [sys.executable, "-P", "-m", "towpath.workers.stack.keeper"], self._environment
                )
        return self.endpoints

    def repair(self) -> None:
        """Restart what died. The caller holds the lock."""
        self._start_servers()
        if self.parts.wanted("worker"):
            self._start_worker()

    def down(self) -> list[str]:
        """Stop what `up` started, and say what that was. Data stays."""
        if not self.parts.folder.exists():
            return []
        with self.lock:
            stopped = {
                "keeper": self.parts.stop("keeper"),
                "worker": self._stop_worker(),
                "temporal": self._temporal.stop(),
                "postgres": self.parts.stop("postgres", signal.SIGINT),
            }
            self._no_worker.unlink(missing_ok=True)
        return [part for part, was_up in stopped.items() if was_up]

    def _start_servers(self) -> None:
        with ThreadPoolExecutor() as pool:
            starting = [] if self._temporal.is_up else [pool.submit(self._temporal.start)]
            if not self.parts.process("postgres"):
                self._postgres.start()
            for server in starting:
                server.result()

    def _start_worker(self) -> None:
        endpoints = self.endpoints
        worker = self.parts.process("worker")
        with contextlib.suppress(psutil.Error):
            if worker and endpoints.temporal_address in worker.cmdline():
                return
        if worker:
            self._stop_worker()
        if self._settings.sandbox != "none":
            binaries.bubblewrap(self._settings.downloads)
        mark = self.parts.folder / "worker.ready"
        mark.unlink(missing_ok=True)
        argv = [
            sys.executable,
            "-P",
            "-m",
            "towpath.workers",
            endpoints.temporal_address,
            endpoints.database_url,
        ]
        own = {name: value for name, value in self._environment.items() if not name.startswith("TEMPORAL_")}
        self.parts.start("worker", argv, own)
        self.parts.await_ready("worker", mark.exists)

    def _stop_worker(self) -> bool:
        return self.parts.stop("worker", seconds=self._settings.drain_seconds + 5)

    def _renew(self, exactly: bool) -> None:
        """Stop a worker whose key or settings differ from those exported now. Nothing is written to disk."""
        worker = self.parts.process("worker") or (
            self.parts.process("keeper") if self.parts.wanted("worker") else None
        )
        try:
            old = worker.environ() if worker else {}
        except psutil.Error:
            return
        now = self._environment
        passed = {
            *self._settings.pass_env,
            *self._settings.key_variables,
            *old.get("TOWPATH_PASS_ENV", "").split(","),
        }
        # A shell with no key leaves the worker its own; but an old key never goes to a new endpoint.
        carried = tuple(
            prefix
            for prefix in _PROVIDER
            if not any(name.startswith(prefix) and _DECISIVE.search(name) for name in now)
        )
        carried += () if exactly else ("TOWPATH_",)
        self._environment = {
            name: old[name] for name in old if name.startswith(carried) or name in passed
        } | now
        self.renewed = sorted(
            name
            for name in (old.keys() | now.keys() if worker else ())
            if (
                name.startswith((*_PROVIDER, "TOWPATH_"))
                or name in passed
                or (exactly and name in _FROM_THE_SHELL)
            )
            and name not in _NOT_THE_WORKERS
            and old.get(name) != self._environment.get(name)
        )
        if self.renewed:
            self._stop_worker()
