"""Ticket in, progress out, approval by a click.

    REPO=/srv/project uvicorn app:app

It has no login. A real service authenticates its users, and passes the one that it found as `by`.
"""

import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

from fastapi import FastAPI, Header, Request
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from pydantic import BaseModel

import towpath
from towpath.contracts import Acknowledgement, State

HERE = Path(__file__).parent


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with await towpath.connect() as app.state.towpath:
        yield


app = FastAPI(lifespan=lifespan)


class AttemptRef(BaseModel):
    text: str


class Click(BaseModel):
    by: str


def run_of(number: int) -> towpath.Run:
    run: towpath.Run = app.state.towpath.get(f"ticket-{number}")
    return run


@app.exception_handler(towpath.TowpathError)
def refused(_: Request, error: towpath.TowpathError) -> JSONResponse:
    statuses = {towpath.NotFound: 404, towpath.InvalidInput: 422, towpath.Unavailable: 503}
    status = next((status for kind, status in statuses.items() if isinstance(error, kind)), 409)
    return JSONResponse({"code": error.code, "message": error.message}, status)


@app.put("/tickets/{number}")
async def take(number: int, ticket: AttemptRef) -> State:
    """A ticket that is sent twice is one run."""
    given = {
        "repo": os.environ["REPO"],
        "task": ticket.text,
        "labels": {"ticket": str(number)},
        "max_cost": 5,
    }
    await app.state.towpath.start(HERE / "pipeline.yaml", id=run_of(number).id, **given)
    return await run_of(number).state()


@app.get("/tickets/{number}")
def page(number: int) -> FileResponse:
    return FileResponse(HERE / "page.html")


@app.get("/tickets/{number}/events")
async def events(number: int, last_event_id: Annotated[int, Header()] = 0) -> StreamingResponse:
    """A browser that reconnects sends the last id that it saw, which is the cursor."""
    await (run := run_of(number)).state()
    lines = (
        f"id: {one.cursor}\ndata: {one.model_dump_json()}\n\n"
        async for one in run.events(after=last_event_id)
    )
    return StreamingResponse(lines, media_type="text/event-stream")


@app.post("/tickets/{number}/approvals/{wait_id}")
async def approve(number: int, wait_id: str, click: Click) -> Acknowledgement:
    """A double click is one approval, and a stale page approves nothing."""
    return await run_of(number).approve(wait_id, by=click.by, request_id=f"{wait_id} {click.by}")
