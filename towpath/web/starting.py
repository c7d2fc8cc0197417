"""Starting a run from the page. Only a repository that an earlier run used can be named, never a path or a URL."""

from starlette.responses import JSONResponse, RedirectResponse, Response

from towpath.contracts.base import digest
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.state import State
from towpath.http_server import body_of
from towpath.web.actions import LARGEST_FORM, Form, wants_json
from towpath.web.visit import Visit

_LOOKED_AT = 200
_PIPELINES = ("fix", "bugfix", "implement")


async def form(visit: Visit) -> Response:
    return await visit.render("start.html", places=await _places(visit), pipelines=_PIPELINES)


async def start(visit: Visit) -> Response:
    places = await _places(visit)
    given = Form(await body_of(visit.request, LARGEST_FORM))
    earlier, cap = places.get(given["place"]), given.amount("max_cost")
    if earlier is None or given["pipeline"] not in _PIPELINES or not given["nonce"]:
        raise InvalidInput("Choose a repository and a pipeline from the lists.")
    if cap is None:
        raise InvalidInput("Give the most that it may cost.")
    run = await visit.client.start(
        given["pipeline"],
        repo=earlier.repo,
        task=given.needed_words,
        id=f"{given['pipeline']}-{digest(given['nonce'], visit.viewer.name)[:10]}",
        max_cost=cap,
        tenant=earlier.tenant,
    )
    location = visit.url("runs", run.id)
    if wants_json(visit):
        return JSONResponse({"location": location, "message": "Started."})
    return RedirectResponse(location, 303)


async def _places(visit: Visit) -> dict[str, State]:
    """Give a recent run for each pair of a repository and a tenant."""
    viewer = visit.viewer
    if not viewer.may_start:
        raise Refused("you may not start runs here", "not_allowed")
    tenants = None if viewer.tenants is None else viewer.tenant_list
    runs = await visit.soon(visit.client.list(tenant=tenants, limit=_LOOKED_AT))
    usable = (one for one in runs if one.base and one.kind != "planner" and viewer.may_see(one))
    return {digest(one.repo, one.tenant): one for one in usable}
