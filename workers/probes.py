"""`/live` and `/ready`, for an orchestrator. They are served by the worker's own event loop, so a stuck one fails."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from towpath.contracts.errors import Unavailable


@contextlib.asynccontextmanager
async def serving(address: str | None, ready: Callable[[], bool]) -> AsyncIterator[None]:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 5)
            known = {b"/live": 200, b"/ready": 200 if ready() else 503}
            status = known.get(head.partition(b" ")[2].partition(b" ")[0], 404)
            writer.write(b"HTTP/1.1 %d \r\ncontent-length: 0\r\nconnection: close\r\n\r\n" % status)

    if address is None:
        yield
        return
    host, _, port = address.rpartition(":")
    try:
        server = await asyncio.start_server(answer, host, int(port))
    except OSError as error:
        raise Unavailable(f"cannot listen on TOWPATH_HEALTH_ADDRESS {address}: {error.strerror}") from None
    with contextlib.closing(server):
        yield
