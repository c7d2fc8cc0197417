"""The inbox, and the list of runs."""

from typing import Any, get_args

from pydantic import ValidationError
from starlette.responses import Response

from towpath.client.selection import Runs, Selector
from towpath.contracts.state import Status, WaitKind
from towpath.web.visit import Visit

_PAGE = 50


async def inbox(visit: Visit) -> Response:
    kind: Any = visit.given("kind") or None
    found = (
        None if _hints(visit) else await visit.soon(visit.client.inbox(**_selector(visit), wait_kind=kind))
    )
    kinds = [one for one in get_args(WaitKind) if one != "timer"]
    return await _render(visit, "inbox.html", found, kinds=kinds)


async def runs(visit: Visit) -> Response:
    status: Any = visit.given("status") or None
    found = None
    if not _hints(visit):
        found = await visit.soon(visit.client.list(**_selector(visit), status=status, labels=_labels(visit)))
    return await _render(visit, "runs.html", found, statuses=get_args(Status))


def _labels(visit: Visit) -> dict[str, str]:
    name, _, value = visit.given("label").partition("=")
    return {name.strip(): value.strip()} if name else {}


def _hints(visit: Visit) -> dict[str, str]:
    """Give a hint for each field that is mistyped."""
    fields: dict[str, tuple[dict[str, Any], str]] = {
        "label": ({"labels": _labels(visit)}, "Write name=value, as in team=red."),
        "tenant": ({"tenants": [visit.given("tenant")]}, "A tenant's name has no spaces or quotes."),
        "queue": ({"task_queue": visit.given("queue")}, "A queue's name has no quotes or backslashes."),
    }
    hints = {}
    for name, (given, hint) in fields.items():
        try:
            Selector(**given if visit.given(name) else {})
        except ValidationError:
            hints[name] = hint
    if visit.given("label") and "=" not in visit.given("label"):
        hints["label"] = fields["label"][1]
    return hints


def _selector(visit: Visit) -> dict[str, Any]:
    asked = visit.given("tenant")
    tenants = [asked] if asked else None
    if visit.viewer.tenants is not None:
        tenants = [name for name in visit.viewer.tenant_list if asked in ("", name)]
    given = {"task_queue": visit.given("queue") or None, "cursor": visit.given("cursor") or None}
    return given | {"tenant": tenants, "limit": _PAGE}


async def _render(visit: Visit, template: str, found: Runs | None, **values: object) -> Response:
    has_worker = await visit.soon(visit.client.has_worker())
    query = {name: visit.given(name) for name in ("status", "kind", "tenant", "queue", "label")}
    return await visit.render(
        template, runs=found, query=query, hints=_hints(visit), has_worker=has_worker, **values
    )
