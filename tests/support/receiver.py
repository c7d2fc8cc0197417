"""Takes webhooks, the first only at its second try, and traces."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/hook":
            server.hooks.append((dict(self.headers), body))
        else:
            batch = ExportTraceServiceRequest.FromString(body).resource_spans
            server.spans += [
                span for resource in batch for scope in resource.scope_spans for span in scope.spans
            ]
        self.send_response(503 if self.path == "/hook" and len(server.hooks) == 1 else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.hooks, self.spans, self.url = [], [], f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
