"""The embedded Temporal: the dev server, on a file."""

import asyncio
import contextlib
import json
import os
import socket
from datetime import timedelta

from temporalio.api.namespace.v1 import NamespaceConfig
from temporalio.api.workflowservice.v1 import UpdateNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError

from towpath.client.connecting import EMBEDDED_PORTS
from towpath.contracts.errors import Unavailable
from towpath.contracts.names import SEARCH_ATTRIBUTES
from towpath.workers.settings import Settings
from towpath.workers.stack import binaries
from towpath.workers.stack.parts import Parts

_USUAL = {"grpc": 7233, "ui": 8233}
_RETENTION = timedelta(days=30)
# By default the dev server hands out 20 tasks a second, which alone would cost 180 ms a turn.
_TUNING = ("history.transferProcessorMaxPollRPS=2000", "system.enableActivityEagerExecution=true")
# Its heap is small, so at Go's default it collects all the time.
_GO = {"GOGC": "400"}
_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL")


class Temporal:
    def __init__(self, parts: Parts, settings: Settings, usual_ports: bool) -> None:
        self._parts = parts
        self._settings = settings
        self._first_choice = _USUAL if usual_ports else dict.fromkeys(_USUAL, 0)
        self._file = settings.home / EMBEDDED_PORTS

    @property
    def ports(self) -> dict[str, int]:
        if self._file.exists():
            return dict(json.loads(self._file.read_text()))
        return self._first_choice

    def start(self) -> None:
        server = binaries.obtain(binaries.TEMPORAL, self._settings.downloads)
        # Another program may take a port between our look at it and the server's start.
        for tries_left in reversed(range(3)):
            ports = {name: _free(port) for name, port in self.ports.items()}
            draft = self._file.with_suffix(".draft")
            draft.write_text(json.dumps(ports))
            draft.replace(self._file)
            options = [
                ("--dynamic-config-value", value) for value in (*_TUNING, *self._settings.temporal_config)
            ]
            options += [("--sqlite-pragma", pragma) for pragma in _PRAGMAS]
            options += [("--search-attribute", f"{name}={kind}") for name, kind in SEARCH_ATTRIBUTES.items()]
            options += [
                ("--ip", "127.0.0.1"),
                ("--port", str(ports["grpc"])),
                ("--ui-port", str(ports["ui"])),
            ]
            options += [("--db-filename", str(self._parts.folder / "temporal.db")), ("--log-level", "error")]
            argv = [str(server), "server", "start-dev", *(part for option in options for part in option)]
            self._parts.start("temporal", argv, {"PATH": os.defpath, "HOME": str(self._parts.folder), **_GO})
            try:
                return self._parts.await_ready("temporal", self._ready)
            except Unavailable:
                self._parts.stop("temporal")
                if not tries_left:
                    raise

    def _ready(self) -> bool:
        ports = self.ports
        return set(ports.values()) <= self._parts.listening("temporal") and asyncio.run(
            _keep_history(ports["grpc"])
        )


async def _keep_history(port: int) -> bool:
    config = NamespaceConfig()
    config.workflow_execution_retention_ttl.FromTimedelta(_RETENTION)
    try:
        client = await Client.connect(f"127.0.0.1:{port}")
        await client.workflow_service.update_namespace(
            UpdateNamespaceRequest(namespace="default", config=config)
        )
    except (RuntimeError, RPCError):
        return False
    return True


def _free(wanted: int) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", wanted))
            return int(probe.getsockname()[1])
    if not wanted:
        raise Unavailable("no loopback port is free")
    return _free(0)
