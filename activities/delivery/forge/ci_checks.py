"""Judging the CI checks that a forge reports for one commit."""

from typing import Literal

from towpath.activities.delivery.forge.protocol import Check, Forge
from towpath.activities.workspace.sandbox.output import as_text
from towpath.contracts.text import listing

Standing = Literal["pending", "passed", "failed"]
_LOG_TAIL = 8000


def summarize(checks: list[Check], required: list[str]) -> tuple[Standing, str]:
    """Sum up the checks. A pass needs a check that passed. A failure waits for the rest, so one repair sees all."""
    named = {
        state: sorted(check.name for check in checks if check.state == state)
        for state in ("pending", "failed", "passed")
    }
    if named["pending"]:
        return "pending", f"waiting for {listing(named['pending'])}"
    if named["failed"]:
        return "failed", f"CI failed: {listing(named['failed'])}"
    missing = [name for name in required if name not in named["passed"]]
    if missing:
        return "pending", f"no pass is reported for {listing(missing)}"
    if not named["passed"]:
        return "pending", "every check was skipped" if checks else "no checks are reported"
    return "passed", f"CI passed {len(named['passed'])}: {listing(named['passed'], 5)}"[:290]


async def explain(forge: Forge, check: Check) -> str:
    """Describe a failed check for the agent that is to repair it."""
    log = await forge.job_log(check.job) if check.job else b""
    return f"## {check.name}\n{check.summary}\n{as_text(log[-_LOG_TAIL:])}".strip()
