"""Serving HTTP, for the review page, the codec server, the probes and the gateway of agent programs."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Generator

import uvicorn
from starlette.requests import Request
from starlette.types import ASGIApp

from towpath.contracts.errors import InvalidInput, Unavailable


def listen(host: str, port: int | None, usual: int) -> socket.socket:
    """Listen on that port. With none given, take the `usual` one if it is free, and any other if not."""
    if port is None:
        with contextlib.suppress(OSError):
            return socket.create_server((host, usual))
    try:
        return socket.create_server((host, port or 0))
    except OSError as error:
        raise Unavailable(f"cannot listen on {host}:{port}: {error.strerror}") from None


async def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until SIGINT or SIGTERM."""
    await uvicorn.Server(_config(app)).serve([listener])


@contextlib.asynccontextmanager
async def serving(app: ASGIApp, listener: socket.socket) -> AsyncIterator[None]:
    """Serve for as long as the block lasts, inside a program that handles its own signals."""
    server = _Guest(_config(app))
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await asyncio.wait([task])


class _Guest(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Generator[None]:
        yield


def _config(app: ASGIApp) -> uvicorn.Config:
    """Requests are not logged, because an address may hold a secret."""
    return uvicorn.Config(
        app,
        interface="asgi3",
        log_config=None,
        log_level="warning",
        access_log=False,
        lifespan="off",
        proxy_headers=False,
        timeout_graceful_shutdown=1,
    )


async def body_of(request: Request, most: int) -> bytes:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > most:
            raise InvalidInput(f"the request is over {most:,} bytes", "too_large")
    return bytes(body)
