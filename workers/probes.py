"""`/live` and `/ready`, for an orchestrator. They are served by the worker's own event loop, so a stuck one fails."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable
from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from temporalio.client import Client

from towpath import http_server
from towpath.activities.context import WorkerContext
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
async def serving(address: str, readiness: Readiness) -> AsyncIterator[None]:
    async def live(_: Request) -> Response:
        return Response()

    async def ready(_: Request) -> Response:
        problems = await readiness.problems()
        return PlainTextResponse("\n".join(problems), 503 if problems else 200)

    host, _, port = address.rpartition(":")
    try:
        listener = socket.create_server((host, int(port)))
    except OSError as error:
        raise Unavailable(f"cannot listen on TOWPATH_HEALTH_ADDRESS {address}: {error.strerror}") from None
    async with http_server.serving(
        Starlette(routes=[Route("/live", live), Route("/ready", ready)]), listener
    ):
        yield
