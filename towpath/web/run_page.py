"""A run's own page. It is made of regions, each with a version, so that a browser can ask for those that changed."""

import asyncio
import hashlib
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from starlette.responses import JSONResponse, Response

from towpath.client import Run
from towpath.client.chains import STOPPING
from towpath.contracts.errors import NotFound, Refused, Unavailable
from towpath.contracts.outline import Outline, SentBack
from towpath.contracts.reading import LogLine
from towpath.contracts.run.attempt_ids import branch_in, is_visible_from, scope_of
from towpath.contracts.state import State, Wait
from towpath.report.templating import render_template
from towpath.web.visit import Visit

T = TypeVar("T")

_LOG = 30
_BENEATH = 20
"""The most earlier runs whose changes are shown. The others are named."""
_FIRST_PATIENCE, _LATER_PATIENCE = 3, 20
"""The seconds that a diff may take. The page opens without a slower one, and asks again."""


async def show(visit: Visit) -> Response:
    page = await RunPage.open(visit)
    regions = await page.regions({}, _FIRST_PATIENCE)
    return await visit.render("run.html", state=page.state, regions=regions)


async def refresh(visit: Visit) -> Response:
    page = await RunPage.open(visit)
    return JSONResponse(await page.regions(visit.request.query_params, _LATER_PATIENCE))


@dataclass
class RunPage:
    visit: Visit
    run: Run
    state: State
    has_worker: bool

    @classmethod
    async def open(cls, visit: Visit) -> Self:
        run, state = await visit.open_run()
        polled = await visit.soon(visit.client.has_worker(state.task_queue))
        return cls(visit, run, state, polled and not (state.stall and state.stall.reason == "no_worker"))

    @property
    def wait(self) -> Wait | None:
        """The wait that the page is about: the one that its address names, or else the first."""
        waits = self.state.waiting
        return next(
            (wait for wait in waits if wait.id == self.visit.given("wait")), waits[0] if waits else None
        )

    @property
    def is_stopping(self) -> bool:
        return any(one.doing == STOPPING for one in self.state.progress)

    async def regions(self, seen: Mapping[str, str], patience: float) -> dict[str, dict[str, str]]:
        """Render each region whose version is not the one `seen`."""
        state, wait = self.state, self.wait
        log = await self._read(self._log(), patience) or []
        about = (
            [wait.id, wait.approved_by] if wait else [state.snapshot, len(state.evidence), len(state.notices)]
        )
        versions = {
            "head": _version(
                state.status, state.usage, state.progress, state.stall, state.waiting, self.has_worker
            ),
            "review": _version(state.status, about, state.deliveries, state.tally, state.specs),
            "controls": _version(state.ended, self.is_stopping),
            "log": _version(log[-1:]),
            "steps": _version(
                state.status, state.attempts, state.specs, state.forks, state.usage.model_calls
            ),
        }
        wanted = [name for name, version in versions.items() if version != seen.get(name)]
        values: dict[str, Any] = {"state": state, "wait": wait, "log": log, "has_worker": self.has_worker}
        values["is_stopping"] = self.is_stopping
        values["branch"] = branch_in(wait.attempt) if wait else ""
        if "review" in wanted or "steps" in wanted:
            outline = values["outline"] = (
                await self._read(self.run.outline(), patience) if state.base else None
            )
            if state.base and outline is None:
                versions |= {"review": "unread", "steps": "unread"}
            if "review" in wanted:
                values |= self._grounds(outline) | await self._change(outline, patience)
                versions["review"] = versions["review"] if values["is_whole"] else "unread"

        def render(name: str) -> dict[str, str]:
            html = render_template(f"regions/{name}.html", live=self.visit, **values)
            return {"version": versions[name], "html": html}

        return await asyncio.to_thread(lambda: {name: render(name) for name in wanted})

    def _grounds(self, outline: Outline | None) -> dict[str, Any]:
        """Give the accounts and checks that bear on the wait. In a map, those of other branches do not."""
        wait = self.wait
        accounts = outline.accounts if outline else {}
        checks = wait.checks if wait and wait.checks and len(self.state.waiting) > 1 else self.state.evidence
        if not (wait and branch_in(wait.attempt)):
            return {"accounts": accounts, "checks": checks}
        return {
            "accounts": {wait.attempt: wait.account} if wait.account else {},
            "checks": [one for one in checks if is_visible_from(one.attempt, scope_of(wait.attempt))],
        }

    async def _change(self, outline: Outline | None, patience: float) -> dict[str, Any]:
        state, wait = self.state, self.wait
        if state.kind == "chain" or not state.base:
            return {
                "diff": "",
                "sent_back": None,
                "since": None,
                "snapshot": "",
                "beneath": [],
                "is_whole": True,
            }
        snapshot = (wait and wait.commit) or state.snapshot
        sent_back = last_sent_back(outline, self.visit.viewer.name, wait) if outline else None
        reads = [self.run.diff(wait.id if wait else None)]
        if sent_back:
            reads.append(self.run.diff_between(sent_back.snapshot, snapshot))
        diff, *since = await asyncio.gather(*(self._read(one, patience) for one in reads))
        earlier = outline.beneath[:_BENEATH] if outline and state.status != "running" else []
        beneath = await asyncio.gather(*(self._read(self._change_of(run), patience) for run in earlier))
        return {
            "diff": diff,
            "sent_back": sent_back,
            "since": since[0] if since else None,
            "snapshot": snapshot,
            "beneath": list(filter(None, beneath)),
            "is_whole": None not in (outline, diff, *since, *beneath),
        }

    async def _change_of(self, id: str) -> tuple[State, str]:
        run = self.visit.client.get(id)
        state = await run.state()
        return state, await run.diff() if self.visit.viewer.may_see(state) else ""

    async def _log(self) -> list[LogLine]:
        return [line async for line in self.run.logs(tail=_LOG)] if self.state.base else []

    async def _read(self, reading: Awaitable[T], patience: float) -> T | None:
        """Give None for what takes a worker that is not there, or what is out of date already."""
        try:
            return await self.visit.soon(reading, patience if self.has_worker else 1)
        except (Unavailable, Refused, NotFound):
            return None


def last_sent_back(outline: Outline, person: str, wait: Wait | None) -> SentBack | None:
    branch = branch_in(wait.attempt) if wait else ""
    own = [one for one in outline.sent_back if one.by == person and branch_in(one.attempt) == branch]
    return own[-1] if own else None


def _version(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:12]
