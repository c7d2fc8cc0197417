"""A loopback package index with one wheel, which can ask for a password and speak TLS."""

import base64
import io
import ssl
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WHEEL = "leftpad-1.0-py3-none-any.whl"


def wheel():
    files = {
        "leftpad.py": "WIDTH = 42\n",
        "leftpad-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: leftpad\nVersion: 1.0\n",
        "leftpad-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "leftpad-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


class Registry(ThreadingHTTPServer):
    """It is not on 127.0.0.1, for which programs ask no proxy."""

    def __init__(self, host="127.0.0.2", login=None, authority=None, prefix=""):
        super().__init__((host, 0), _Handler)
        self.address = f"{host}:{self.server_port}"
        self.url = f"{'https' if authority else 'http'}://{self.address}"
        self.login, self.prefix, self.requests = login, prefix, []
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert(host).configure_cert(context)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(f"{self.command} {self.path}")
        login = self.server.login
        prefix = self.server.prefix
        link = f'<a href="{self.server.url}{prefix}/{WHEEL}">{WHEEL}</a>'
        pages = {f"{prefix}/simple/leftpad/": link.encode(), f"{prefix}/{WHEEL}": wheel()}
        status = 200 if self.path in pages else 404
        if login and self.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}":
            status = 401
        body = pages[self.path] if status == 200 else b""
        self.send_response(status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_PUT = do_GET

    def log_message(self, *_):
        pass
