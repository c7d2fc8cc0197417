"""The embedded Temporal: the dev server, on a file."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import psutil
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
_RELAY = Path(__file__).with_name("relay.py")
_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))


class Temporal:
    def __init__(self, parts: Parts, settings: Settings, usual_ports: bool) -> None:
        self._parts = parts
        self._settings = settings
        self._first_choice = _USUAL if usual_ports else dict.fromkeys(_USUAL, 0)
        self._file = settings.home / EMBEDDED_PORTS
        self._exposed = parts.folder / "exposed"

    @property
    def ports(self) -> dict[str, int]:
        if self._file.exists():
            return dict(json.loads(self._file.read_text()))
        return self._first_choice

    def start(self) -> None:
        server = binaries.obtain(binaries.TEMPORAL, self._settings.downloads)
        self.stop()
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
            try:
                self._start(argv, list(ports.values()))
                return self._parts.await_ready("temporal", self._ready)
            except (Unavailable, OSError):
                self.stop()
                if not tries_left:
                    raise

    def stop(self) -> bool:
        was_up = self._parts.stop("temporal")
        self._parts.stop("relay")
        return was_up

    @property
    def is_up(self) -> bool:
        """A server with no relay is out of reach. Or release 0.2.0 started it, and anyone can reach it."""
        return bool(self._parts.process("temporal") and (self._parts.process("relay") or self.is_exposed))

    @property
    def is_exposed(self) -> bool:
        """Whether the server had to be started where other users of the machine can reach it."""
        return self._exposed.exists()

    def _start(self, argv: list[str], ports: list[int]) -> None:
        environment = {"PATH": os.defpath, "HOME": str(self._parts.folder), **_GO}
        apart = _own_network(self._settings.downloads)
        if apart is None:
            self._exposed.touch()
            return self._parts.start("temporal", argv, environment)
        self._exposed.unlink(missing_ok=True)
        with contextlib.ExitStack() as opened:
            listeners = [
                opened.enter_context(socket.create_server(("127.0.0.1", port))).fileno() for port in ports
            ]
            tables = [opened.enter_context(table.open()).fileno() for table in _TABLES if table.exists()]
            numbers = [",".join(map(str, some)) for some in (tables, listeners)]
            argv = [*apart, sys.executable, "-I", "-S", str(_RELAY), *numbers, *argv]
            self._parts.start("temporal", argv, environment, pass_fds=[*tables, *listeners])
        self._parts.await_ready("temporal", self._note_both)

    def _note_both(self) -> bool:
        """Bubblewrap's child is the server, and the server's child the relay. Bubblewrap ends when the server does."""
        outer = self._parts.process("temporal")
        with contextlib.suppress(psutil.Error):
            for relay in outer.children(recursive=True) if outer else ():
                if outer and relay.ppid() != outer.pid:
                    self._parts.note("relay", relay.pid)
                    self._parts.note("temporal", relay.ppid())
                    return True
        return False

    def _ready(self) -> bool:
        ports = self.ports
        listening = self._parts.listening("temporal" if self.is_exposed else "relay")
        return (
            set(ports.values()) <= listening
            and asyncio.run(_keep_history(ports["grpc"]))
            and _answers(ports["ui"])
        )


def _own_network(downloads: Path) -> list[str] | None:
    """Give the words that run a program in a network of its own, or None where nothing can."""
    bubblewrap = binaries.bubblewrap(downloads)
    if bubblewrap is None or not _TABLES[0].exists():
        return None
    words = [str(bubblewrap), "--dev-bind", "/", "/", "--unshare-net"]
    return None if subprocess.run([*words, "true"], capture_output=True).returncode else words


def _answers(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=5) as connection:
        connection.sendall(b"HEAD / HTTP/1.0\r\n\r\n")
        return bool(connection.recv(1))
    return False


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
