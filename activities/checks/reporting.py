"""Running one check so that its test runners report each test."""

import asyncio
import re
import shutil
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from towpath import catalog
from towpath.activities.checks.reports import read_report
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace import ignored_files
from towpath.activities.workspace.checkout import Checkout
from towpath.activities.workspace.git.worktree import remove_tree
from towpath.activities.workspace.grants import secrets_of
from towpath.activities.workspace.sandbox.command import Ran
from towpath.activities.workspace.sandbox.output import redact
from towpath.contracts.roles import Permissions
from towpath.contracts.run.commands import CheckCommand
from towpath.contracts.run.tests import Case, Report
from towpath.language.strict_shell import with_mark_at_the_end

EVERY_TEST = "*"
"""Among the known failures, this lets any test fail, so that a run reaches all of them."""

_HOOKS = Path(__file__).with_name("hooks")
_IN_HOME = ".towpath-tests"


async def run_reported(
    checkout: Checkout,
    check: CheckCommand,
    permissions: Permissions,
    timeouts: Timeouts,
    known: Collection[str],
) -> Ran:
    """Run the check. If only `known` failures have failed, its exit code is 0."""
    own = checkout.directory.root / "tests"
    await asyncio.to_thread(_prepare, own, known)
    earlier = await asyncio.to_thread(_junit_files, checkout)
    prelude = f"hooks=$HOME/{_IN_HOME}/hooks; . $hooks/prelude.sh; unset hooks; "
    command = with_mark_at_the_end(check.command, f"$HOME/{_IN_HOME}/reached") if known else check.command
    homes = checkout.homes() | {_IN_HOME: own}
    outcome = await checkout.run(
        command,
        permissions,
        timeouts,
        check.variables,
        scoped=True,
        prelude=prelude,
        named=check.command,
        homes=homes,
    )
    outcome = replace(outcome, output=re.sub(catalog.table("runners")["added_output"], "", outcome.output))
    now = await asyncio.to_thread(_junit_files, checkout)
    written = [path for path, version in now.items() if earlier.get(path) != version]
    folder = checkout.directory.worktree.folder
    report = await asyncio.to_thread(read_report, own, folder, written, bool(checkout.environment.reports))
    # The hooks let their own runners pass. A runner that only writes XML has stopped the check, so it must be last.
    is_by_xml = bool(written) or (own / "reports/pytest.xml").exists()
    if report and is_by_xml and outcome.ending == "exited" and (own / "reached").exists():
        failed = set(report.having("failed"))
        if failed and (EVERY_TEST in known or failed.issubset(known)):
            outcome = replace(outcome, exit_code=0)
    may_have_tests = bool(checkout.environment.reports) or any(own.glob("reports/*"))
    secrets = secrets_of(checkout.machine.settings, checkout.environment)
    return Ran(
        check.command, outcome, report=report and _masked(report, secrets), may_have_tests=may_have_tests
    )


def _prepare(own: Path, known: Collection[str]) -> None:
    remove_tree(own)
    hooks = own / "hooks"
    shutil.copytree(_HOOKS, hooks, ignore=shutil.ignore_patterns("__pycache__"))
    for program in ("bin/node", "run-tests"):
        (hooks / program).chmod(0o755)
    (hooks / "known.txt").write_text("".join(f"{test}\n" for test in known), encoding="utf-8")
    (hooks / "prelude.sh").write_text(catalog.table("runners")["prelude"])
    (own / "reports").mkdir()


def _junit_files(checkout: Checkout) -> dict[str, tuple[int, int]]:
    worktree = checkout.directory.worktree
    folder = worktree.folder / checkout.environment.scope
    globs = list(checkout.environment.reports)
    for runner in catalog.table("runners")["junit"]:
        if any((folder / name).exists() or any(folder.glob(f"*/{name}")) for name in runner["files"]):
            globs += runner["globs"]
    paths = {str(path.relative_to(worktree.folder)) for glob in globs for path in folder.glob(glob)}
    return ignored_files.versions(worktree, sorted(paths))


def _masked(report: Report, secrets: dict[str, str]) -> Report:
    if not secrets:
        return report
    cases = (
        report.failures.get(test) or Case(id=test, outcome=outcome)
        for test, outcome in report.outcomes.items()
    )
    return Report.of(
        case.but(**{name: redact(getattr(case, name), secrets) for name in ("id", "file", "message")})
        for case in cases
    )
