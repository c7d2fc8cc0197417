"""Ticket in, and Towpath's review page for the people who decide.

    pip install /path/to/towpath fastapi uvicorn
    towpath up
    REPO=/srv/project USERS='{"ada": {"password": "...", "tenant": "acme"}}' uvicorn app:app

Its login is HTTP Basic against USERS. A real service has its own, and gives that to `review_app` in the same way.
"""

import contextlib
import json
import os
import secrets
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse, RedirectResponse, StreamingResponse
from fastapi.security import HTTPBasic
from pydantic import BaseModel

import towpath
from towpath.contracts import State

HERE = Path(__file__).parent


async def identify(request: Request) -> towpath.Viewer:
    login = await HTTPBasic()(request)
    user = json.loads(os.environ["USERS"]).get(login.username) if login else None
    if not (login and user and secrets.compare_digest(login.password.encode(), user["password"].encode())):
        raise HTTPException(401, headers={"www-authenticate": "Basic"})
    return towpath.Viewer(login.username, tenants=[user["tenant"]])


User = Annotated[towpath.Viewer, Depends(identify)]


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with await towpath.connect(database_url=os.environ.get("TOWPATH_DATABASE_URL")) as client:
        app.state.towpath = client
        app.mount("/review", towpath.review_app(client, identify, hosts=["127.0.0.1", "localhost"]))
        yield


app = FastAPI(lifespan=lifespan)


class Ticket(BaseModel):
    text: str


def run_of(user: towpath.Viewer, number: int) -> towpath.Run:
    run: towpath.Run = app.state.towpath.get(f"{user.tenant_list[0]}-ticket-{number}")
    return run


@app.exception_handler(towpath.TowpathError)
def refused(_: Request, error: towpath.TowpathError) -> JSONResponse:
    statuses = {towpath.NotFound: 404, towpath.InvalidInput: 422, towpath.Unavailable: 503}
    status = next((status for kind, status in statuses.items() if isinstance(error, kind)), 409)
    return JSONResponse({"code": error.code, "message": error.message}, status)


@app.put("/tickets/{number}")
async def take(number: int, ticket: Ticket, user: User) -> State:
    """A ticket that is sent twice is one run."""
    run = run_of(user, number)
    given = {"repo": os.environ["REPO"], "task": ticket.text, "tenant": user.tenant_list[0], "max_cost": 5}
    await app.state.towpath.start(HERE / "pipeline.yaml", id=run.id, **given)
    return await run.state()


@app.get("/tickets/{number}")
def page(number: int, user: User) -> RedirectResponse:
    return RedirectResponse(f"/review/runs/{run_of(user, number).id}")


@app.get("/tickets/{number}/events")
async def events(number: int, user: User, last_event_id: Annotated[int, Header()] = 0) -> StreamingResponse:
    """A browser that reconnects sends the last id that it saw, which is the cursor."""
    run = run_of(user, number)
    await run.state()
    lines = (
        f"id: {one.cursor}\ndata: {one.model_dump_json()}\n\n"
        async for one in run.events(after=last_event_id)
    )
    return StreamingResponse(lines, media_type="text/event-stream")
