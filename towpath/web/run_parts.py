"""The pages behind a run's own: an attempt's turns, one diff, a stored file, and a comparison."""

import asyncio
import difflib
import mimetypes
import re
from typing import Any
from urllib.parse import quote

from starlette.responses import RedirectResponse, Response

from towpath.client import Run
from towpath.contracts import limits
from towpath.contracts.errors import NotFound, Refused
from towpath.contracts.reading import LogLine
from towpath.contracts.state import State
from towpath.contracts.text import preview
from towpath.report.diffs import by_file, line_key
from towpath.web.run_page import last_sent_back
from towpath.web.visit import Visit

_FROM_A_WORKER = 30
_LOG_LINES = 500
_SHOWN_AS_THEY_ARE = re.compile(r"image/(png|jpeg|gif|webp|avif|bmp|svg\+xml)|(audio|video)/.*")


async def attempt(visit: Visit) -> Response:
    run, state = await visit.open_run()
    at = visit.given("at")
    # A step's path stands for its latest attempt.
    at = next((one.id for one in reversed(state.attempts) if one.step == at), at)
    turn = visit.number("turn")
    first = turn - turn % limits.TURNS_ON_A_PAGE
    record = await visit.soon(run.attempt(at, first_turn=first))
    values = {
        "first": first,
        "page_size": limits.TURNS_ON_A_PAGE,
        "opened": turn if visit.given("turn") else None,
    }
    return await visit.render("attempt.html", state=state, record=record, **values)


async def log(visit: Visit) -> Response:
    run, state = await visit.open_run()

    async def page() -> list[LogLine]:
        lines: list[LogLine] = []
        async for line in run.logs(after=visit.number("after")):
            if len(lines) >= _LOG_LINES and line.cursor != lines[-1].cursor:
                break
            lines.append(line)
        return lines

    lines = await visit.soon(page(), _FROM_A_WORKER)
    return await visit.render("log.html", state=state, log=lines, has_more=len(lines) >= _LOG_LINES)


async def diff(visit: Visit) -> Response:
    """Give what a page left out until it is opened: the change of an attempt or a turn, or one file of the run's."""
    run, state = await visit.open_run()
    text = await visit.soon(_diff_asked_for(visit, run, state), _FROM_A_WORKER)
    path = visit.request.query_params.get("path")
    files = [file for file in await asyncio.to_thread(by_file, text) if path in (None, file.path)]
    is_the_change = path is not None and not visit.given("since")
    return await visit.render(
        "diff.html", state=state, files=files, is_one_file=path is not None, is_the_change=is_the_change
    )


async def _diff_asked_for(visit: Visit, run: Run, state: State) -> str:
    if visit.given("branch"):
        # A chain's merge is that of the last spec that delivered.
        for spec in reversed([one for one in state.specs if one.run_id and one.status == "succeeded"]):
            run = visit.client.get(spec.run_id or "")
            state = await run.state()
            if state.deliveries:
                break
        return await run.diff_between(state.base, visit.given("branch"))
    if visit.given("at"):
        record = await run.attempt(visit.given("at"), first_turn=visit.number("turn"))
        change = record.turns[0].change if visit.given("turn") and record.turns else record.change
        return await run.diff_between(*change) if change else ""
    snapshot = visit.given("snapshot")
    wait = next((wait for wait in state.waiting if wait.commit == snapshot), None)
    if not wait and snapshot != state.snapshot:
        raise Refused("its files have changed", "stale_wait")
    sent_back = last_sent_back(await run.outline(), visit.viewer.name, wait) if visit.given("since") else None
    if sent_back:
        return await run.diff_between(sent_back.snapshot, snapshot)
    return await run.diff(wait.id if wait else None)


async def blame(visit: Visit) -> Response:
    run, state = await visit.open_run()
    path, number = visit.request.query_params.get("path", ""), visit.number("line")
    lines = (await visit.soon(run.blame(path), _FROM_A_WORKER)).lines
    # A run that is at work may have moved the line since the page was shown.
    alike = [line for line in lines if line_key(line.text) == visit.given("text")]
    line = min(alike or lines, key=lambda line: abs(line.line - number), default=None)
    if not alike and visit.given("snapshot") != state.snapshot:
        raise NotFound(f"line {number} of {preview(path)} has been changed since")
    if line is None or line.attempt is None:
        raise NotFound(f"no step wrote line {number} of {preview(path)}: it is the base's, or a person's")
    place = visit.url("runs", run.id, "attempt", at=line.attempt, turn=line.turn)
    return RedirectResponse(f"{place}#turn-{line.turn}" if line.turn else place, 303)


async def stored_file(visit: Visit) -> Response:
    """A model made these, so none is ever served as a page, and none can run a script."""
    run, _ = await visit.open_run()
    name = visit.request.path_params["name"]
    body = await visit.soon(run.stored_file(visit.request.path_params["sha256"]), _FROM_A_WORKER)
    kind = mimetypes.guess_type(name)[0] or ""
    headers = {"content-security-policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'"}
    if _SHOWN_AS_THEY_ARE.fullmatch(kind):
        return Response(body, media_type=kind, headers=headers)
    if kind.startswith("text/") or kind == "application/json":
        return Response(body, media_type="text/plain", headers=headers)
    headers["content-disposition"] = f"attachment; filename*=utf-8''{quote(name)}"
    return Response(body, media_type="application/octet-stream", headers=headers)


async def compare(visit: Visit) -> Response:
    pair = [await visit.open_run("id"), await visit.open_run("other")]

    async def side(run: Run, state: State) -> dict[str, Any]:
        return {"state": state, "outline": await run.outline(), "diff": await run.diff()}

    sides = [await visit.soon(side(*one), _FROM_A_WORKER) for one in pair]
    if all(state.kind == "planner" for _, state in pair):
        first, second = (f"{one['outline'].plan}\n".splitlines(keepends=True) for one in sides)
        hunks = "".join(difflib.unified_diff(first, second, "a/plan.md", "b/plan.md"))
        between = hunks and f"diff --git a/plan.md b/plan.md\n{hunks}"
    else:
        between = await visit.soon(pair[0][0].diff_to(pair[1][0]), _FROM_A_WORKER)
    return await visit.render("compare.html", sides=sides, between=between)
