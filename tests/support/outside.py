"""A loopback server that stands for the world outside the workspace, and counts what reaches it."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.world import until


class Outside(ThreadingHTTPServer):
    """Takes `GET /VERB/WHOSE`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = []
        self.broken = set()
        self.on_call = lambda verb: None
        self._held = {}
        self._gates = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release()
        self.shutdown()
        self.server_close()

    def curl(self, verb, whose="any"):
        return f"curl -sf {self.url}/{verb}/{whose}"

    def hold(self, verb):
        """Keep the next call of this verb waiting until `release`."""
        self._held[verb] = threading.Event()
        self._gates.append(self._held[verb])

    async def holding(self):
        await until(lambda: not self._held)

    def release(self):
        for gate in self._gates:
            gate.set()

    def seen(self, whose="any"):
        return [verb for verb, other in self.calls if other == getattr(whose, "id", whose)]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        _, verb, whose = self.path.split("/")
        self.server.calls.append((verb, whose))
        status = 500 if verb in self.server.broken else 200
        self.server.on_call(verb)
        gate = self.server._held.pop(verb, None)
        if gate:
            gate.wait(120)
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.end_headers()

    def log_message(self, *_):
        pass
