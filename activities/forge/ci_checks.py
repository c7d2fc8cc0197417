"""Judging the CI checks that a forge reports for one commit."""

import re
from typing import Literal

from towpath.activities.forge.protocol import Check, Forge
from towpath.activities.workspace.sandbox.output import as_text
from towpath.contracts.text import listing

Standing = Literal["pending", "passed", "failed"]
_LOG_TAIL = 8000
_EXPLAINED = 10
_TIMESTAMP = re.compile(r"(?m)^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ")


def summarize(checks: list[Check], required: list[str]) -> tuple[Standing, str]:
    """Sum up the checks. A pass needs a check that passed. A failure waits for the rest, so one repair sees all."""
    named = {
        state: sorted(check.name for check in checks if check.state == state)
        for state in ("pending", "failed", "passed", "cancelled")
    }
    if named["pending"]:
        return "pending", f"waiting for {listing(named['pending'])}"
    if named["failed"]:
        return "failed", f"CI failed: {listing(named['failed'])}"
    not_rerun = [name for name in named["cancelled"] if name not in named["passed"]]
    if not_rerun:
        return "pending", f"{listing(not_rerun)} was cancelled, and has not run again"
    missing = [name for name in required if name not in named["passed"]]
    if missing:
        return "pending", f"no pass is reported for {listing(missing)}"
    if not named["passed"]:
        return "pending", "every check was skipped" if checks else "no checks are reported"
    return "passed", f"CI passed {len(named['passed'])}: {listing(named['passed'], 5)}"[:290]


async def explain(forge: Forge, checks: list[Check]) -> str:
    """Describe the checks that failed, for the agent that is to repair them."""
    reports = []
    for check in [one for one in checks if one.state == "failed"][:_EXPLAINED]:
        log = as_text(await forge.job_log(check.job)) if check.job else ""
        reports.append(f"## {check.name}\n{check.summary}\n{useful_part(log)}".strip())
    return "\n\n".join(reports)


def useful_part(log: str) -> str:
    """Give what led up to a job's last error. What follows that is clean-up."""
    before, error, after = _TIMESTAMP.sub("", log).rpartition("##[error]")
    return (before + error + after.partition("\n")[0] if error else after)[-_LOG_TAIL:]
