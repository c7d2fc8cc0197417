"""Judging a change by the tests of the true fix."""

import contextlib
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import UTC, datetime

from towpath.activities.admission.freeze_definition import freeze_definition
from towpath.activities.admission.resolve_request import resolve_request
from towpath.activities.checks.apart import SetupFailed, check_apart
from towpath.activities.checks.comparison import compare
from towpath.activities.checks.kept_reports import kept_report
from towpath.activities.context import WorkerContext
from towpath.activities.run.weakened_tests import is_harness
from towpath.activities.workspace.directories import Directories
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.deliverable import patch as diff_of
from towpath.activities.workspace.git.outside_changes import patched, snapshot_with
from towpath.activities.workspace.git.worktree import remove_tree
from towpath.activities.workspace.grants import check_allowed
from towpath.activities.workspace.sandbox.command import Ran
from towpath.contracts.evals import Candidate
from towpath.contracts.run.tests import Report, joined
from towpath.contracts.temporal.activity_stubs import OpenRequest
from towpath.store.facts import Facts


@dataclass(frozen=True)
class Grader:
    candidate: Candidate
    directories: Directories

    async def grade(self, patch: bytes) -> list[Ran]:
        """Check the base with this change, and with the true fix's tests and check settings in place of its own."""
        task = self.candidate.task
        snapshots = self.directories.machine.snapshots(self.directories.source)
        changed = await patched(snapshots, task.base, patch)
        differences = await trees.changes(snapshots.git, changed, task.commit)
        tree = await snapshots.tree_with(
            changed, [item for item in differences if is_harness(item.path, self.candidate.checks)]
        )
        source = snapshots.source
        snapshot = await snapshot_with(snapshots, source.origin, task.base, tree, Facts(source.family))
        return await check_apart(self.directories, snapshot, self.candidate.checks)

    async def grade_true_fix(self) -> list[Ran]:
        task = self.candidate.task
        git = self.directories.machine.snapshots(self.directories.source).git
        return await self.grade(await diff_of(git, task.base, task.commit))

    async def tests_missed(self, outcomes: list[Ran]) -> list[str]:
        """List the tests that pass with the true fix, and not in these outcomes."""

        async def compute() -> Report | None:
            with contextlib.suppress(SetupFailed):
                return joined(one.report for one in await self.grade_true_fix()) or Report()
            return None

        if not any(one.may_have_tests for one in outcomes):
            return []
        what: list[object] = ["true fix", self.candidate.task.commit, self.candidate.checks]
        wanted = (
            await kept_report(self.directories.machine, self.directories.environment, what, compute)
            or Report()
        )
        now = joined(one.report for one in outcomes) or Report()
        failed = [test for test in now.having("failed") if wanted.outcomes.get(test) == "passed"]
        return [*failed, *compare(wanted, now, lambda _: True).lost]


@contextlib.asynccontextmanager
async def grader_for(worker: WorkerContext, candidate: Candidate) -> AsyncIterator[Grader]:
    """It has snapshots and a directory of its own, so that nothing of the true fix comes near a run."""
    name = f"grading/{uuid.uuid4().hex}"
    resolved = await resolve_request(worker.settings, candidate.settings.start_request(candidate.task))
    check_allowed(worker.settings, resolved.environment, False)
    opening = OpenRequest(run=name, execution="", at=datetime.now(UTC))
    definition = (await freeze_definition(worker, opening, resolved, "", "", unattended=True)).definition
    source = definition.source
    environment = resolved.environment.but(builds=definition.environment.builds)
    snapshots = worker.snapshots(source)
    await snapshots.mirror.fetch(candidate.task.commit)
    try:
        with Directories(worker.machine, name, "", source, environment).thrown_away() as directories:
            yield Grader(candidate, directories)
    finally:
        remove_tree(snapshots.path)
