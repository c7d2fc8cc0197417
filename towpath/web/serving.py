"""Listening on a port, and reading what is posted."""

import contextlib
import socket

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
    """Serve until SIGINT or SIGTERM. Requests are not logged, because an address may hold the secret."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        proxy_headers=False,
        timeout_graceful_shutdown=1,
    )
    await uvicorn.Server(config).serve([listener])


async def body_of(request: Request, most: int) -> bytes:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > most:
            raise InvalidInput(f"the request is over {most:,} bytes", "too_large")
    return bytes(body)
