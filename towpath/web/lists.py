"""The inbox, and the list of runs."""

from typing import Any, get_args

from starlette.responses import Response

from towpath.client.selection import Runs
from towpath.contracts.state import Status, WaitKind
from towpath.web.visit import Visit

_PAGE = 50


async def inbox(visit: Visit) -> Response:
    kind: Any = visit.given("kind") or None
    found = await visit.soon(visit.client.inbox(**_selector(visit), wait_kind=kind))
    kinds = [one for one in get_args(WaitKind) if one != "timer"]
    return await _render(visit, "inbox.html", found, kinds=kinds)


async def runs(visit: Visit) -> Response:
    status: Any = visit.given("status") or None
    name, _, value = visit.given("label").partition("=")
    labels = {name: value} if name else {}
    found = await visit.soon(visit.client.list(**_selector(visit), status=status, labels=labels))
    return await _render(visit, "runs.html", found, statuses=get_args(Status))


def _selector(visit: Visit) -> dict[str, Any]:
    asked = visit.given("tenant")
    tenants = [asked] if asked else None
    if visit.viewer.tenants is not None:
        tenants = [name for name in visit.viewer.tenant_list if asked in ("", name)]
    given = {"task_queue": visit.given("queue") or None, "cursor": visit.given("cursor") or None}
    return given | {"tenant": tenants, "limit": _PAGE}


async def _render(visit: Visit, template: str, found: Runs, **values: object) -> Response:
    has_worker = await visit.soon(visit.client.has_worker())
    query = {name: visit.given(name) for name in ("status", "kind", "tenant", "queue", "label")}
    return await visit.render(template, runs=found, query=query, has_worker=has_worker, **values)
