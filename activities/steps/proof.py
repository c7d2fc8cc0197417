"""Making sure that a test which showed a bug is what now passes, and not only the checks around it."""

import asyncio

from towpath.activities.checks.known_failures import known_failures
from towpath.activities.checks.of_run import run_checks
from towpath.activities.run.commands import effect_key
from towpath.activities.run.weakened_tests import (
    changed_files,
    changes_how_checks_run,
    is_test,
    weakened_tests,
)
from towpath.activities.steps.commands import as_effect
from towpath.activities.steps.tested import Tested, report_in
from towpath.activities.workspace.git import trees
from towpath.contracts.base import digest
from towpath.contracts.run.attempt_ids import is_visible_from, name_of
from towpath.contracts.run.commands import CommandResult
from towpath.contracts.run.failure_signatures import shows_failures_of
from towpath.contracts.run.tests import Report
from towpath.contracts.run.workspace import snapshot_of, workspace_of
from towpath.contracts.text import listing


async def flaw_in_proof(tested: Tested, proving: list[str]) -> str | None:
    """Say why the failure that an earlier step saw is no longer proof of the fix, if it is not."""
    context = tested.context
    step = tested.step.proves
    checks = tested.checks
    seen = [
        entry
        for entry in context.run.journal.results_on_this_base()
        if name_of(entry.attempt) == step
        and entry.result.outcome == "ok"
        and is_visible_from(entry.attempt, context.scope)
    ]
    if not seen:
        return None
    snapshots = context.run.snapshots
    failing = snapshot_of(seen[-1].result.workspace)
    now = snapshot_of(context.workspace)
    await snapshots.ensure(failing, now)
    fix = await changed_files(snapshots.git, failing.tree, now.tree)
    # `protect` cannot cover a test that lives in the source file under repair.
    proof = {
        item.path for item in await trees.changes(snapshots.git, snapshots.source.origin.tree, failing.tree)
    }
    weakened = await asyncio.to_thread(weakened_tests, [file for file in fix if file.path in proof])
    if weakened:
        return weakened[0]
    red = await report_in(context, (await context.run.scopes.detail(seen[-1].result.detail)).report)
    if red and red.having("failed") and tested.report:
        return await _flaw_by_tests(red, tested, proving)
    # With no report, only the exit code can tell.
    # What is left when the fix is taken out is all that could keep the proof from running.
    harness = {
        file.path
        for file in fix
        if changes_how_checks_run(file, context.definition.all_checks) or is_test(file.path)
    }
    if not harness:
        # Those are the very files on which `step` saw the failure.
        return None

    async def check_without_the_fix() -> CommandResult:
        changes = [
            item
            for item in await trees.changes(snapshots.git, failing.tree, now.tree)
            if item.path in harness
        ]
        unfixed = await snapshots.commit(
            await snapshots.tree_with(failing.tree, changes), failing, context.facts
        )
        return await run_checks(
            context.run,
            context.attempt.id,
            workspace_of(unfixed),
            checks,
            context.facts,
            "the files with the fix taken out",
        )

    result = await as_effect(context, digest(effect_key(context), "proof"), check_without_the_fix)
    if result.passed:
        return (
            f"the checks pass with the fix taken out too, through the changes to {listing(sorted(harness))}"
        )
    shown = (await context.run.scopes.detail(seen[-1].result.detail)).output
    if isinstance(shown, dict) and not shows_failures_of(result.output, str(shown.get("output"))):
        # An honest new test may import what the fix adds, and stop the whole suite without it.
        context.notices.append(
            f"with the fix taken out, the checks fail in another way than at {seen[-1].attempt}, "
            "so make sure that the test of the bug still runs"
        )
    return None


async def _flaw_by_tests(red: Report, tested: Tested, proving: list[str]) -> str | None:
    assert tested.report
    now = tested.report.outcomes
    known = set(known_failures(tested.context.run, tested.context.attempt.id))
    showed = [test for test in red.having("failed") if test not in known]
    if any(now.get(test) in ("skipped", "failed") for test in showed):
        return f"{listing(test for test in showed if now.get(test) != 'passed')} showed the bug, and does not pass"
    base = await tested.on_the_base() or Report()
    if proving or any(base.outcomes.get(test) == "failed" and now.get(test) == "passed" for test in showed):
        return None
    return f"{listing(showed)} showed the bug, but now no new test fails when the fix is taken out"
