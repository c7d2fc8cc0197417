"""The activities that make a suite: `list_candidates` and `try_candidate`."""

import re

from towpath import catalog
from towpath.activities.admission.resolve_request import resolve_request
from towpath.activities.checks.apart import SetupFailed
from towpath.activities.context import WorkerContext
from towpath.activities.evals.grading import grader_for
from towpath.activities.run.weakened_tests import is_test, is_test_case
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.sandbox.command import Ran
from towpath.contracts import limits
from towpath.contracts.evals import Candidate, Suite, SuiteRequest, SuiteTask, Verdict
from towpath.contracts.requests import StartRequest
from towpath.contracts.text import clip, printable

_SCANNED = 2000
_MOST_FILES = 30
_LONGEST_TASK = 2000
_TRAILER = re.compile(r"(?im)^[a-z-]+-(by|id|run): .*$")


async def list_candidates(worker: WorkerContext, request: SuiteRequest) -> Suite:
    """List the latest commits that change both a test and the code."""
    start = StartRequest(pipeline="fix", task="A suite", **request.model_dump(exclude={"size"}))
    resolved = await resolve_request(worker.settings, start)
    (member,) = resolved.members
    git = Mirror(worker.settings.home, member.repo).git
    history = await git.text(
        "rev-list", "--parents", "--min-parents=1", "--max-parents=1", f"-{_SCANNED}", member.base
    )
    tasks: list[SuiteTask] = []
    for commit, base in map(str.split, history.splitlines()):
        changes = await trees.changes(git, base, commit)
        has_test = any(is_test_case(item.path) and item.mode != trees.ABSENT for item in changes)
        if len(changes) <= _MOST_FILES and has_test and any(_is_code(item.path) for item in changes):
            message = (await git("log", "-1", "--format=%B", commit)).decode(errors="replace")
            text = clip(printable(_TRAILER.sub("", message)).strip(), _LONGEST_TASK)
            tasks += [SuiteTask(commit=commit, base=base, task=text)] if text else []
        if len(tasks) >= min(5 * request.size + 20, limits.SUITE_TASKS):
            break
    return Suite(repo=member.repo, setup=resolved.environment.setup, checks=resolved.checks, tasks=tasks)


def _is_code(path: str) -> bool:
    return not (is_test(path) or re.search(catalog.table("tests")["document"], path))


async def try_candidate(worker: WorkerContext, candidate: Candidate) -> Verdict:
    """Today's linters often fail on old commits, so a task keeps only the checks that pass on its own."""
    async with grader_for(worker, candidate) as grader:
        try:
            fixed = await grader.grade_true_fix()
            passing = [index for index, outcome in enumerate(fixed) if outcome.passed]
            unfixed = await grader.grade(b"") if passing else []
        except SetupFailed:
            return Verdict(reason="the setup fails on it or on its parent")
    if any(not unfixed[index].passed or _mends_a_test(unfixed[index], fixed[index]) for index in passing):
        return Verdict(
            checks=[candidate.checks[index] for index in passing] if len(passing) < len(fixed) else None
        )
    if not passing:
        return Verdict(reason="the checks fail on the commit itself")
    return Verdict(reason="the checks that pass on it pass without it too")


def _mends_a_test(unfixed: Ran, fixed: Ran) -> bool:
    """A known failure leaves a check passing, and may be just what the commit mends."""
    if not (unfixed.report and fixed.report):
        return False
    return any(fixed.report.outcomes.get(test) == "passed" for test in unfixed.report.having("failed"))
