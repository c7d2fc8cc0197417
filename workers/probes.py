"""`/live` and `/ready`, for an orchestrator. They are served by the worker's own event loop, so a stuck one fails."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable
from dataclasses import dataclass

from temporalio.client import Client

from towpath.activities.runtime.context import WorkerContext
from towpath.contracts.errors import Unavailable

_PATIENCE = 2


@dataclass
class Readiness:
    serving: tuple[WorkerContext, Client] | None = None
    """This is None while the worker starts, and while it drains."""

    async def problems(self) -> list[str]:
        if self.serving is None:
            return ["the worker is starting or draining"]
        worker, client = self.serving
        temporal, postgres = await asyncio.gather(
            _answers(client.service_client.check_health()), _answers(worker.store.database.row("select 1"))
        )
        found = {
            "Temporal does not answer": not temporal,
            "Postgres does not answer": not postgres,
            # A worker that has images can serve those projects with no sandbox of its own.
            f"the sandbox does not work: {worker.sandbox.problem}": worker.sandbox.problem
            and not worker.settings.images,
        }
        return [problem for problem, holds in found.items() if holds]


async def _answers(asking: Awaitable[object]) -> bool:
    task = asyncio.ensure_future(asking)
    # Not `wait_for`, which would wait for a frozen server to confirm the cancellation.
    await asyncio.wait([task], timeout=_PATIENCE)
    return not task.cancel() and task.exception() is None and bool(task.result())


@contextlib.asynccontextmanager
async def serving(address: str | None, readiness: Readiness) -> AsyncIterator[None]:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 5)
            path = head.partition(b" ")[2].partition(b" ")[0]
            body = "\n".join(await readiness.problems()).encode() if path == b"/ready" else b""
            status = {b"/live": 200, b"/ready": 503 if body else 200}.get(path, 404)
            writer.write(
                b"HTTP/1.1 %d \r\ncontent-length: %d\r\nconnection: close\r\n\r\n%b"
                % (status, len(body), body)
            )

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
