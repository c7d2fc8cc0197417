"""What GitHub reports of CI on a commit."""

import contextlib
from typing import Any

from towpath.activities.delivery.forge.github_api import Declined, GitHubApi
from towpath.activities.delivery.forge.protocol import Check, CheckState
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
    return [_check(run, (run.get("app") or {}).get("slug") == "github-actions") for run in found]


async def _jobs(api: GitHubApi, commit: str) -> list[Check]:
    """A fine-grained token cannot read check runs. It can read the jobs of Actions, which have the same names."""
    checks = []
    async for run in api.listed("actions/runs", "workflow_runs", head_sha=commit):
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
