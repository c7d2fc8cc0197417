"""A forge's checks on one commit: GitHub's check runs, and the commit statuses that Gitea has too."""

import contextlib
from dataclasses import dataclass
from typing import Any, Literal

from towpath.activities.delivery.forge.github import Forge
from towpath.activities.workspace.sandbox.output import as_text
from towpath.contracts.errors import Refused
from towpath.contracts.text import listing

Standing = Literal["pending", "passed", "failed"]
_LOG_TAIL = 8000


@dataclass(frozen=True)
class Check:
    name: str
    state: Standing | Literal["skipped"]
    said: str = ""
    job: int | None = None
    """Of GitHub Actions, whose log can be read."""


async def checks_on(forge: Forge, commit: str) -> list[Check]:
    runs = forge.listed(f"commits/{commit}/check-runs", "check_runs", optional=True)
    statuses = forge.listed(f"commits/{commit}/status", "statuses")
    return [_of_run(one) async for one in runs] + [_of_status(one) async for one in statuses]


def _of_run(run: dict[str, Any]) -> Check:
    words: dict[str, Any] = {"success": "passed", "neutral": "skipped", "skipped": "skipped"}
    state: Any = (
        words.get(run.get("conclusion") or "", "failed") if run["status"] == "completed" else "pending"
    )
    output = run.get("output") or {}
    said = [run.get("conclusion"), *(output.get(key) for key in ("title", "summary", "text"))]
    job = run["id"] if (run.get("app") or {}).get("slug") == "github-actions" else None
    return Check(run["name"], state, "\n".join(filter(None, said)), job)


def _of_status(status: dict[str, Any]) -> Check:
    words: dict[str, Any] = {
        "success": "passed",
        "pending": "pending",
        "skipped": "skipped",
        "warning": "skipped",
    }
    said = "\n".join(filter(None, (status.get("description"), status.get("target_url"))))
    return Check(status["context"], words.get(status.get("state") or status["status"], "failed"), said)


def summarize(checks: list[Check], required: list[str]) -> tuple[Standing, str]:
    """Green takes a check that passed. A failure waits for the rest, so that one repair sees them all."""
    named = {
        state: sorted(one.name for one in checks if one.state == state)
        for state in ("pending", "failed", "passed")
    }
    if named["pending"]:
        return "pending", f"waiting for {listing(named['pending'])}"
    if named["failed"]:
        return "failed", f"CI failed: {listing(named['failed'])}"
    if missing := [name for name in required if name not in named["passed"]]:
        return "pending", f"no pass is reported for {listing(missing)}"
    if not named["passed"]:
        return "pending", "every check was skipped" if checks else "no checks are reported"
    return "passed", f"CI passed {len(named['passed'])}: {listing(named['passed'], 5)}"[:290]


async def explain(forge: Forge, check: Check) -> str:
    log = b""
    if check.job:
        with contextlib.suppress(Refused):
            log = (await forge.ask("GET", f"{forge.api}/actions/jobs/{check.job}/logs")).content
    return f"## {check.name}\n{check.said}\n{as_text(log[-_LOG_TAIL:])}".strip()
