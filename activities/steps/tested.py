"""What a verify step's tests show beside the base's: which were lost, and which prove the change."""

import asyncio
import posixpath
import re
from dataclasses import dataclass

from towpath.activities.checks.comparison import Comparison, compare, group_of
from towpath.activities.checks.kept_reports import kept_report
from towpath.activities.checks.known_failures import asked_to_pass, known_failures
from towpath.activities.checks.of_run import run_checks
from towpath.activities.run.context import StepContext
from towpath.activities.run.weakened_tests import (
    changed_files,
    changes_how_checks_run,
    is_harness,
    is_test,
    with_assertions_gone,
)
from towpath.activities.steps.commands import as_effect
from towpath.activities.workspace.git.trees import Item
from towpath.contracts.base import digest
from towpath.contracts.pipeline.steps import VerifyStep
from towpath.contracts.run.commands import CheckSet, CommandResult
from towpath.contracts.run.tests import Report
from towpath.contracts.run.workspace import Snapshot, snapshot_of, workspace_of
from towpath.contracts.state import TestResults
from towpath.contracts.text import preview

_LISTED = 20
_EXTENSION = re.compile(r"\.(py|[cm]?[jt]sx?)$")


@dataclass
class Tested:
    context: StepContext
    step: VerifyStep
    checks: CheckSet
    done: CommandResult
    report: Report | None

    @classmethod
    async def of(
        cls, context: StepContext, step: VerifyStep, checks: CheckSet, done: CommandResult
    ) -> "Tested":
        return cls(context, step, checks, done, await report_in(context, done.report))

    @property
    def failures(self) -> list[str]:
        """The tests that failed, and may not."""
        known = set(known_failures(self.context.run, self.context.attempt.id))
        return [test for test in self.report.having("failed") if test not in known] if self.report else []

    async def on_the_base(self) -> Report | None:
        """Give the base's results, unless there is no sign of any tests. A deployment is never of the base."""
        context = self.context
        origin = context.definition.source.origin
        if snapshot_of(context.workspace).tree == origin.tree:
            return self.report
        if self.step.needs or not (self.report or await self._may_have_lost_its_runner()):
            return None

        async def compute() -> Report | None:
            report, result = await self._survey(origin, "the base")
            if result.setup or result.ending != "exited":
                return None
            return report or Report()

        what = [
            context.definition.source.repo,
            origin.tree,
            self.checks.but(archive="").model_dump(mode="json"),
        ]
        return await kept_report(context.worker.machine, context.definition.environment, list(what), compute)

    async def beside(self, base: Report) -> Comparison:
        now = self.report or Report()
        gutted: set[str] = set()
        if any(test not in now.outcomes for test in base.outcomes):
            snapshots = self.context.run.snapshots
            await snapshots.ensure(snapshot_of(self.context.workspace))
            files = await changed_files(snapshots.git, snapshots.source.origin.tree, self._tree)
            gutted = await asyncio.to_thread(with_assertions_gone, files)
        groups = {name for path in gutted for name in _groups_of(path)}
        comparison = compare(base, now, lambda test: _name_of(group_of(test)) not in groups)
        asked = asked_to_pass(self.context.run, self.context.attempt.id)
        unmet = [test for test in asked if test in base.outcomes and now.outcomes.get(test) != "passed"]
        return Comparison(list(dict.fromkeys([*unmet, *comparison.lost])), comparison.new)

    async def proving(self, new: list[str]) -> list[str]:
        """Run the change's tests without the rest of it, and list those of the new ones that then fail."""
        context = self.context
        snapshots = context.run.snapshots
        origin = snapshots.source.origin
        changes = await self._changes() if new else []
        harness = [item for item in changes if is_harness(item.path, context.definition.all_checks)]
        if len(harness) == len(changes):
            return []
        unchanged = await snapshots.commit(
            await snapshots.tree_with(origin.tree, harness), origin, context.facts
        )
        report, result = await self._survey(unchanged, "the files with only the tests changed")
        outcomes = report.outcomes if report else {}
        now = self.report.outcomes if self.report else {}
        # A file that cannot be loaded or compiled without the change fails as a whole, and its tests are missing.
        unloaded = not result.passed or any(
            test not in now for test in outcomes if outcomes[test] == "failed"
        )
        is_cut_short = result.setup or result.ending != "exited"
        failing = ("failed", None) if unloaded and not is_cut_short else ("failed",)
        return [test for test in new if outcomes.get(test) in failing]

    def results(
        self, comparison: Comparison | None = None, proving: list[str] | None = None
    ) -> TestResults | None:
        if self.report is None and not (comparison and comparison.lost):
            return None
        report = self.report or Report()
        failed = report.having("failed")
        known = self.context.definition.environment.known_failures
        failures = set(self.failures)
        return TestResults(
            passed=len(report.having("passed")),
            failed=len(failed),
            skipped=len(report.having("skipped")),
            new=len(comparison.new) if comparison and proving is not None else 0,
            proven=len(proving or []),
            proving=_first(proving or []),
            lost=_first(comparison.lost if comparison else []),
            known_failures=_first([test for test in failed if test not in failures]),
            mended=_first([test for test in known if report.outcomes.get(test) == "passed"]),
            flaky=_first(self.done.flaky),
        )

    @property
    def _tree(self) -> str:
        return snapshot_of(self.context.workspace).tree

    async def _changes(self) -> list[Item]:
        return (await self.context.run.change(self.context.workspace)).kept

    async def _may_have_lost_its_runner(self) -> bool:
        if self.checks.network is True:
            # It may act outside, and nothing shows that running it again would tell anything.
            return False
        if self.done.may_have_tests:
            return True
        run = self.context.run
        await run.snapshots.ensure(snapshot_of(self.context.workspace))
        files = await changed_files(run.snapshots.git, run.definition.source.origin.tree, self._tree)
        return any(
            is_test(file.path) or changes_how_checks_run(file, run.definition.all_checks) for file in files
        )

    async def _survey(self, files: Snapshot, name: str) -> tuple[Report | None, CommandResult]:
        """Run the checks on other files, once for the whole run. A step that has seen these very files counts."""
        context = self.context
        checks = self.checks.but(archive="")
        for entry in context.run.journal.results():
            if snapshot_of(entry.result.workspace).tree == files.tree and entry.result.outcome == "ok":
                detail = await context.run.scopes.detail(entry.result.detail)
                if detail.report and detail.checks and detail.checks.commands == checks.commands:
                    return await report_in(context, detail.report), self.done.but(exit_code=0)
        result = await as_effect(
            context,
            digest(context.run.id, "survey", files.tree, checks.model_dump(mode="json")),
            lambda: run_checks(
                context.run, context.attempt.id, workspace_of(files), checks, context.facts, name, "survey"
            ),
        )
        return await report_in(context, result.report), result


async def report_in(context: StepContext, name: str | None) -> Report | None:
    return await context.worker.store.facts.value(name, Report) if name else None


def _groups_of(path: str) -> set[str]:
    """Give the names by which a runner may know a file's tests: its own, and its folder's for Go."""
    folder, name = posixpath.split(path)
    return {name.partition(".")[0], *([posixpath.basename(folder)] if name.endswith(".go") else [])}


def _name_of(group: str) -> str:
    """`tests/test_io.py`, `tests.test_io` and `./test_io` all give `test_io`."""
    last = group.rpartition("/")[2]
    return last.partition(".")[0] if "/" in group or _EXTENSION.search(last) else last.rpartition(".")[2]


def _first(tests: list[str]) -> list[str]:
    return [preview(test, 200) for test in tests[:_LISTED]]
