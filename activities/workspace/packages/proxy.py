"""The worker's HTTP proxy, which is the only way out of a private loopback."""

import asyncio
import base64
import contextlib
import fnmatch
import functools
import re
import secrets
import socket
import ssl
import urllib.request
from collections.abc import Awaitable, Callable, Collection
from typing import Any
from urllib.parse import unquote, urlsplit

import h11
import httpx2

from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.packages import credentials, masked_fetch
from towpath.activities.workspace.packages.url_secrets import (
    MaskedRegistry,
    masked_registries,
    masked_registry,
)
from towpath.activities.workspace.sandbox.toolchains import CERTIFICATE_VARIABLES
from towpath.contracts import limits

_CONNECTIONS = 256
_PATIENCE = 60
_NOT_PASSED_ON = ("connection", "proxy-connection", "proxy-authorization", "keep-alive", "host")
Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter


class _Refusal(Exception):
    """Its arguments are the status and the reason."""


class Proxy:
    def __init__(
        self,
        settings: WorkerSettings,
        allowed: Collection[str] | None,
        closed_ports: Callable[[], Collection[int]],
    ) -> None:
        """`allowed` has globs for HOST:PORT, and None allows all. `closed_ports` are those of the embedded stack."""
        self.used: set[str] = set()
        self.refused: set[str] = set()
        self.variables: dict[str, str] = {}
        """What sends a command through the proxy."""
        self._settings = settings
        self._allowed = allowed
        self._closed_ports = closed_ports
        # Others may share the loopback: a deployment, or on the host's anyone.
        self._login = f"towpath:{secrets.token_hex(12)}"
        self._servers: list[asyncio.Server] = []
        self._connections: set[asyncio.Task[None]] = set()

    async def serve(self, listener: socket.socket) -> None:
        await self._accept(listener, self._proxy)
        url = f"http://{self._login}@127.0.0.1:{listener.getsockname()[1]}"
        names = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": "localhost,127.0.0.1,::1"}
        self.variables = names | {name.lower(): value for name, value in names.items()}
        self.variables |= {"YARN_HTTP_PROXY": url, "YARN_HTTPS_PROXY": url}
        user, _, password = self._login.partition(":")
        java = {"Host": "127.0.0.1", "Port": listener.getsockname()[1], "User": user, "Password": password}
        options = [
            f"-D{kind}.proxy{name}={value}" for kind in ("http", "https") for name, value in java.items()
        ]
        # Java sends no password through a tunnel unless it is told to.
        self.variables["GRADLE_OPTS"] = " ".join([*options, "-Djdk.http.auth.tunneling.disabledSchemes="])
        if self._settings.registry_credentials or any(one.scheme == "https" for one in masked_registries()):
            self.variables |= dict.fromkeys(
                CERTIFICATE_VARIABLES, str(credentials.bundle(self._settings.home))
            )

    async def forward(self, listener: socket.socket) -> None:
        """Pass connections on to the same port of the host's loopback."""
        await self._accept(listener, functools.partial(self._forward, listener.getsockname()[1]))

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        for connection in self._connections:
            connection.cancel()

    async def _accept(
        self, listener: socket.socket, handle: Callable[[Reader, Writer], Awaitable[None]]
    ) -> None:
        async def serve(reader: Reader, writer: Writer) -> None:
            with (
                contextlib.closing(writer),
                contextlib.suppress(OSError, EOFError, ValueError, h11.ProtocolError),
            ):
                try:
                    await handle(reader, writer)
                except _Refusal as refusal:
                    writer.write(_refusal(*refusal.args))

        def begin(reader: Reader, writer: Writer) -> None:
            if len(self._connections) >= _CONNECTIONS:
                return writer.close()
            task = asyncio.create_task(serve(reader, writer))
            self._connections.add(task)
            task.add_done_callback(self._connections.discard)

        self._servers.append(await asyncio.start_server(begin, sock=listener))

    async def _proxy(self, reader: Reader, writer: Writer) -> None:
        request = await _read_request(reader)
        login = (b"proxy-authorization", b"Basic " + base64.b64encode(self._login.encode()))
        if login not in request.headers:
            raise _Refusal(407, "Proxy Authentication Required")
        tunnel = request.method == b"CONNECT"
        target = request.target.decode()
        url = urlsplit(f"https://{target}" if tunnel else target)
        encrypted = url.scheme == "https"
        host, port = url.hostname or "", url.port or (443 if encrypted else 80)
        masked = masked_registry(host, port)
        host = masked.host if masked else host
        await self._admit(host, port)
        authorization = credentials.authorization(self._settings, host, port, encrypted)
        if not tunnel:
            path = (url.path or "/") + (f"?{url.query}" if url.query else "")
            request = h11.Request(
                method=request.method, target=path, headers=request.headers, http_version=request.http_version
            )
            if masked:
                return await _fetch(masked, request, writer, authorization)
            return await _pass_on(request, reader, writer, host, port, encrypted, authorization)
        far = None if authorization or masked else await _connect(host, port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        if far:
            return await _join(reader, writer, *far)
        if masked:
            if masked.scheme == "https":
                await writer.start_tls(credentials.posing_as(masked.shown_host))
            return await _fetch(masked, await _read_request(reader), writer, authorization)
        await writer.start_tls(credentials.posing_as(host))
        await _pass_on(await _read_request(reader), reader, writer, host, port, True, authorization)

    async def _forward(self, port: int, reader: Reader, writer: Writer) -> None:
        for host in ("localhost", "127.0.0.1"):
            authorization = credentials.authorization(self._settings, host, port, encrypted=False)
            if authorization:
                return await _pass_on(
                    await _read_request(reader), reader, writer, host, port, False, authorization
                )
        await _join(reader, writer, *await asyncio.open_connection("localhost", port))

    async def _admit(self, host: str, port: int) -> None:
        address = f"{host}:{port}"
        if not re.fullmatch(r"[\w.:-]{1,255}", host, re.ASCII):
            raise _Refusal(400, "Bad Request")
        if self._allowed is None:
            is_allowed = port not in await asyncio.to_thread(self._closed_ports)
        else:
            is_allowed = any(fnmatch.fnmatchcase(address, pattern) for pattern in self._allowed)
        record = self.used if is_allowed else self.refused
        if len(record) < limits.SETUP_HOSTS:
            record.add(address)
        if not is_allowed:
            raise _Refusal(403, f"Towpath refused {host}: it is no package registry of this run")


async def _read_request(reader: Reader) -> h11.Request:
    """Read only a request's head. What follows it is passed on as it comes."""
    parser = h11.Connection(h11.SERVER)
    try:
        parser.receive_data(await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _PATIENCE))
        request = parser.next_event()
    except (asyncio.LimitOverrunError, h11.ProtocolError):
        request = h11.NEED_DATA
    if not isinstance(request, h11.Request):
        raise _Refusal(400, "Bad Request")
    return request


def _head_of(method: bytes, target: str | bytes, headers: list[tuple[Any, Any]]) -> bytes:
    return h11.Connection(h11.CLIENT).send(h11.Request(method=method, target=target, headers=headers))


def _refusal(status: int, reason: str) -> bytes:
    headers = [("Proxy-Authenticate", "Basic"), ("Connection", "close"), ("Content-Length", str(len(reason)))]
    response = h11.Response(status_code=status, reason=reason, headers=headers)
    return h11.Connection(h11.SERVER).send(response) + reason.encode()


async def _pass_on(
    request: h11.Request,
    reader: Reader,
    writer: Writer,
    host: str,
    port: int,
    encrypted: bool,
    authorization: str | None,
) -> None:
    """Send one request on. With the operator's credentials it may only read, and nothing follows its head."""
    dropped: tuple[str, ...] = _NOT_PASSED_ON
    added = {"Host": host if port in (80, 443) else f"{host}:{port}", "Connection": "close"}
    if authorization:
        if request.method not in (b"GET", b"HEAD") or not request.target.startswith(b"/"):
            raise _Refusal(403, "Towpath only reads from a private registry")
        dropped += ("authorization", "content-length", "transfer-encoding")
        added["Authorization"] = authorization
    kept = [
        (name, value) for name, value in request.headers.raw_items() if name.decode().lower() not in dropped
    ]
    head = _head_of(request.method, request.target, [*added.items(), *kept])
    far_reader, far_writer = await _connect(host, port)
    with contextlib.closing(far_writer):
        if encrypted:
            try:
                await far_writer.start_tls(credentials.trusting(), server_hostname=host)
            except ssl.SSLError:
                raise _Refusal(502, f"The worker does not trust the certificate of {host}") from None
        far_writer.write(head)
        await (_copy(far_reader, writer) if authorization else _join(reader, writer, far_reader, far_writer))


async def _fetch(
    registry: MaskedRegistry, request: h11.Request, writer: Writer, authorization: str | None
) -> None:
    if request.method not in (b"GET", b"HEAD") or not request.target.startswith(b"/"):
        raise _Refusal(403, "Towpath only reads from a private registry")
    try:
        async for data in masked_fetch.answer_to(registry, request, authorization):
            writer.write(data)
            await writer.drain()
    except httpx2.ConnectError:
        raise _Refusal(502, f"The worker cannot reach {registry.host}") from None
    except (httpx2.HTTPError, httpx2.InvalidURL):
        writer.transport.abort()


async def _connect(host: str, port: int) -> tuple[Reader, Writer]:
    """Connect, through the worker's own proxy if it has one."""
    own = None if urllib.request.proxy_bypass(host) else urllib.request.getproxies().get("https")
    try:
        async with asyncio.timeout(_PATIENCE):
            if own is None:
                return await asyncio.open_connection(host, port, happy_eyeballs_delay=0.25)
            url = urlsplit(own if "://" in own else f"http://{own}")
            reader, writer = await asyncio.open_connection(url.hostname, url.port or 80)
            headers = [("Host", f"{host}:{port}")]
            if url.username:
                login = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
                headers.append(("Proxy-Authorization", f"Basic {login}"))
            writer.write(_head_of(b"CONNECT", f"{host}:{port}", headers))
            if (await reader.readuntil(b"\r\n\r\n")).split()[1:2] == [b"200"]:
                return reader, writer
            writer.close()
    except OSError:
        pass
    raise _Refusal(502, f"The worker cannot reach {host}")


async def _join(reader: Reader, writer: Writer, far_reader: Reader, far_writer: Writer) -> None:
    """Copy both ways, until the far side has said all."""
    sending = asyncio.create_task(_copy(reader, far_writer))
    try:
        await _copy(far_reader, writer)
    finally:
        sending.cancel()
        far_writer.close()


async def _copy(reader: Reader, writer: Writer) -> None:
    try:
        while chunk := await reader.read(1 << 18):
            writer.write(chunk)
            await writer.drain()
        if writer.can_write_eof():
            writer.write_eof()
    except OSError:
        writer.close()
