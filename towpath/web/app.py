"""The review page as an ASGI app, and the guards that every request passes."""

import inspect
import secrets
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route

from towpath.client import Client
from towpath.contracts.errors import InvalidInput, NotFound, TowpathError, Unavailable
from towpath.report.templating import render_template, static_file, warm_up
from towpath.web import actions, lists, run_page, run_parts, starting
from towpath.web.visit import Viewer, Visit

Identify = Callable[[Request], Viewer | Awaitable[Viewer | None] | None]
Handler = Callable[[Visit], Awaitable[Response]]

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-store",
}
_PAGES: dict[str, Handler] = {
    "/": lists.inbox,
    "/runs": lists.runs,
    "/runs/{id}": run_page.show,
    "/runs/{id}/live": run_page.refresh,
    "/start": starting.form,
    "/runs/{id}/log": run_parts.log,
    "/runs/{id}/attempt": run_parts.attempt,
    "/runs/{id}/diff": run_parts.diff,
    "/runs/{id}/blame": run_parts.blame,
    "/runs/{id}/files/{sha256}/{name}": run_parts.stored_file,
    "/runs/{id}/compare/{other}": run_parts.compare,
}
_STATIC = {"page.css": "text/css", "live.js": "text/javascript", "find_page.js": "text/javascript"}
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def review_app(
    client: Client, identify: Identify, *, hosts: Sequence[str], temporal_ui: str | None = None
) -> Starlette:
    """Make the review page, to mount in a service.

    `identify` says who makes a request, or gives None to refuse it. `hosts` are the names under which people
    reach the service. `temporal_ui` is the address of Temporal's web UI, to which runs link.
    """

    async def answer(handler: Handler, request: Request) -> Response:
        found = identify(request)
        viewer = await found if inspect.isawaitable(found) else found
        if viewer is None:
            return PlainTextResponse("Log in first.", 401)
        visit = Visit(request, client, viewer, temporal_ui and temporal_ui.rstrip("/"))
        try:
            return await handler(visit)
        except TowpathError as error:
            return await _explain(visit, error)

    warm_up()
    routes = [_route(path, partial(answer, handler), hosts) for path, handler in _PAGES.items()]
    routes.append(_route("/runs/{id}/act", partial(answer, actions.act), hosts, "POST"))
    routes.append(_route("/started", partial(answer, starting.start), hosts, "POST"))
    return Starlette(routes=[*routes, _route("/static/{name}", _static, hosts)])


def private_app(client: Client, person: str, secret: str, temporal_ui: str | None) -> Starlette:
    """Make the page for one person on loopback.

    The secret is in its path and not in a cookie, which a browser would send to every port of the machine.
    """

    def identify(request: Request) -> Viewer | None:
        knows_it = secrets.compare_digest(request.path_params["secret"].encode(), secret.encode())
        return Viewer(person, None, may_start=True) if knows_it else None

    async def without_the_secret(request: Request) -> Response:
        """Links from Temporal's UI come here. A browser that has had the secret adds it, and goes on."""
        return HTMLResponse(render_template("locked.html"), 401)

    page = review_app(client, identify, hosts=_LOOPBACK, temporal_ui=temporal_ui)
    routes = [_route(path, without_the_secret, _LOOPBACK) for path in ("/", "/runs/{id}")]
    return Starlette(routes=[*routes, _route("/static/{name}", _static, _LOOPBACK), Mount("/{secret}", page)])


def _route(
    path: str, respond: Callable[[Request], Awaitable[Response]], hosts: Sequence[str], method: str = "GET"
) -> Route:
    async def guarded(request: Request) -> Response:
        if _name_in(f"//{request.headers.get('host', '')}") not in hosts:
            response: Response = PlainTextResponse("The page is not served under that host name.", 403)
        elif method == "POST" and not _is_from_the_page(request):
            response = PlainTextResponse("Only the page itself may act.", 403)
        else:
            response = await respond(request)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return Route(path, guarded, methods=[method])


def _name_in(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _is_from_the_page(request: Request) -> bool:
    """Browsers set both headers, and no script can. A proxy may have changed Host, so the newer one comes first."""
    site = request.headers.get("sec-fetch-site")
    if site:
        return site == "same-origin"
    return request.headers.get("origin", "").partition("://")[2] == request.headers["host"]


async def _static(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _STATIC:
        return PlainTextResponse("There is no such file.", 404)
    return Response(static_file(name), media_type=_STATIC[name])


async def _explain(visit: Visit, error: TowpathError) -> Response:
    statuses = {NotFound: 404, InvalidInput: 400, Unavailable: 503}
    status = next((status for kind, status in statuses.items() if isinstance(error, kind)), 409)
    message = error.message
    if error.code in ("stale_wait", "run_ended"):
        message = f"Nothing was done, because the run has moved on since this page was shown: {message}"
    if actions.wants_json(visit):
        return JSONResponse({"code": error.code} | actions.with_remedy(visit, message), status)
    return await visit.render("error.html", status, message=message, is_an_outage=status == 503)
