"""What GitHub reports of CI on a commit."""

import contextlib
from typing import Any

from towpath.activities.forge.github_api import Declined, GitHubApi
from towpath.activities.forge.protocol import Check, CheckState
from towpath.contracts import limits
from towpath.contracts.errors import Refused

_CONCLUSIONS: dict[str, CheckState] = {
    "success": "passed",
    "neutral": "skipped",
    "skipped": "skipped",
    "cancelled": "cancelled",
    "stale": "cancelled",
    "action_required": "pending",
}
_STATUSES: dict[str, CheckState] = {
    "success": "passed",
    "pending": "pending",
    "skipped": "skipped",
    "warning": "skipped",
}
_KEPT_LOG = 4 * limits.MIB


async def runs(api: GitHubApi, commit: str) -> list[Check]:
    try:
        found = [run async for run in api.listed(f"commits/{commit}/check-runs", "check_runs")]
    except Declined as declined:
        if declined.status == 403:
            return await _jobs(api, commit)
        if declined.status not in (404, 405):
            raise
        return []
    if len({run["name"] for run in found}) < len(found):
        # The same name may be another workflow's job, or the same job in a later run.
        with contextlib.suppress(Declined):
            _, superseded = await _workflow_runs(api, commit)
            found = [run for run in found if (run.get("check_suite") or {}).get("id") not in superseded]
    return [_check(run, (run.get("app") or {}).get("slug") == "github-actions") for run in found]


async def _workflow_runs(api: GitHubApi, commit: str) -> tuple[list[Any], set[int]]:
    """Give each workflow's latest run for each kind of trigger, and the check suites of its earlier ones."""
    found = [run async for run in api.listed("actions/runs", "workflow_runs", head_sha=commit)]
    ordered = sorted(found, key=lambda run: (run.get("conclusion") != "skipped", run["id"]))
    latest = list({(run.get("workflow_id"), run.get("event")): run for run in ordered}.values())
    return latest, {run["check_suite_id"] for run in found if run not in latest and "check_suite_id" in run}


async def _jobs(api: GitHubApi, commit: str) -> list[Check]:
    """A fine-grained token cannot read check runs. It can read the jobs of Actions, which have the same names."""
    checks = []
    latest, _ = await _workflow_runs(api, commit)
    for run in latest:
        jobs = [_check(job, True) async for job in api.listed(f"actions/runs/{run['id']}/jobs", "jobs")]
        checks += jobs
        whole = _check(run, False)
        # A job that needs another is not listed until it starts.
        if whole.state == "pending" or (not jobs and whole.state != "cancelled"):
            checks.append(whole)
    return checks


async def statuses(api: GitHubApi, commit: str) -> list[Check]:
    return [_status(status) async for status in api.listed(f"commits/{commit}/status", "statuses")]


async def job_log(api: GitHubApi, job: int) -> bytes:
    log = bytearray()
    with contextlib.suppress(Refused):
        async for part in api.download(api.url(f"actions/jobs/{job}/logs")):
            log += part
            del log[:-_KEPT_LOG]
    return bytes(log)


def _check(run: dict[str, Any], has_log: bool) -> Check:
    state: CheckState = "pending"
    if run["status"] == "completed":
        state = _CONCLUSIONS.get(run.get("conclusion") or "", "failed")
    output = run.get("output") or {}
    lines = [run.get("conclusion"), *(output.get(key) for key in ("title", "summary", "text"))]
    return Check(
        run.get("name") or "CI", state, "\n".join(filter(None, lines)), run["id"] if has_log else None
    )


def _status(status: dict[str, Any]) -> Check:
    summary = "\n".join(filter(None, (status.get("description"), status.get("target_url"))))
    return Check(status["context"], _STATUSES.get(status.get("state") or status["status"], "failed"), summary)
