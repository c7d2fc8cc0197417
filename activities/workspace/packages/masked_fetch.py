"""Reading from a registry whose URL holds a token: it goes into the request, and is taken out of the response."""

from collections.abc import AsyncIterator

import h11
import httpx2

from towpath.activities.workspace.packages import credentials
from towpath.activities.workspace.packages.url_secrets import MaskedRegistry

_PATIENCE = 60
_ASKED = (b"accept", b"user-agent", b"if-none-match", b"if-modified-since")
"""`Range` is not among these, because a token could then be read a few bytes at a time."""
_NOT_ANSWERED = (b"connection", b"transfer-encoding", b"content-encoding", b"accept-ranges", b"keep-alive")


async def answer_to(
    registry: MaskedRegistry, request: h11.Request, authorization: str | None
) -> AsyncIterator[bytes]:
    exchanges = [(real.encode(), stand_in.encode()) for real, stand_in in registry.exchanges]

    def masked(data: bytes) -> bytes:
        for real, stand_in in exchanges:
            data = data.replace(real, stand_in)
        return data

    target = request.target
    for real, stand_in in exchanges:
        target = target.replace(stand_in, real)
    asked = [(name, value) for name, value in request.headers if name in _ASKED]
    asked.append((b"accept-encoding", b"identity"))
    if authorization:
        asked.append((b"authorization", authorization.encode()))
    url = f"{registry.scheme}://{registry.host}:{registry.port}{target.decode()}"
    async with (
        httpx2.AsyncClient(verify=credentials.trusting(), timeout=_PATIENCE) as client,
        client.stream(request.method.decode(), url, headers=asked) as response,
    ):
        dropped = (*_NOT_ANSWERED, *([b"content-length"] if "content-encoding" in response.headers else []))
        headers = [
            (name, masked(value)) for name, value in response.headers.raw if name.lower() not in dropped
        ]
        head = h11.Response(status_code=response.status_code, headers=[*headers, (b"Connection", b"close")])
        yield h11.Connection(h11.SERVER).send(head)
        # A token may lie across two parts, so the end of each is held back.
        held = b""
        longest = max(len(real) for real, _ in exchanges)
        async for part in response.aiter_bytes():
            data = masked(held + part)
            held = data[-longest:]
            yield data[:-longest]
        yield held
