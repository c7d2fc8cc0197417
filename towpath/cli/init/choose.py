"""Trying a toolchain's guesses, and keeping the commands that work."""

import re
import shutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial

from towpath import catalog
from towpath.activities.checks.reporting import EVERY_TEST
from towpath.activities.workspace.sandbox.command import Ran
from towpath.activities.workspace.setup import describe_failure
from towpath.cli.init.guesses import Toolchain, Way
from towpath.cli.init.trial_copy import TrialCopy
from towpath.contracts import limits
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.run.tests import Report

_NOT_FOUND = 127
Check = Callable[..., Awaitable[Ran]]


@dataclass
class Choice:
    toolchain: Toolchain
    setup: list[str]
    checks: list[str]
    trials: list[Ran] = field(default_factory=list)
    """Of those commands, as far as they ran."""
    known_failures: list[str] = field(default_factory=list)
    left_out: list[Ran] = field(default_factory=list)
    """Builds and linters that do not pass on the base commit."""
    problem: str = ""
    """Why the toolchain could not be run here."""
    lacks_packages: bool = False
    """Whether tests failed for want of a package, so that another setup may do better."""

    @property
    def works(self) -> bool:
        return not self.problem and all(trial.passed for trial in self.trials)


async def choose(copy: TrialCopy, toolchain: Toolchain) -> Choice:
    if toolchain.program and not shutil.which(toolchain.program):
        return _untried(toolchain, toolchain.ways[0], f"{toolchain.program} is not installed")
    choices = []
    for way in toolchain.ways:
        choices.append(await _try_way(copy, toolchain, way))
        if choices[-1].works and not choices[-1].lacks_packages:
            break
    return min(
        choices,
        key=lambda one: (not one.works, bool(one.problem), one.lacks_packages, len(one.known_failures)),
    )


def _untried(toolchain: Toolchain, way: Way, problem: str) -> Choice:
    return Choice(toolchain, way.setup, [*way.builds, *way.tests[:1], *way.required], problem=problem)


async def _try_way(copy: TrialCopy, toolchain: Toolchain, way: Way) -> Choice:
    async with copy.clone(Environment(setup=way.setup, cache=toolchain.cache)) as clone:
        if describe_failure(clone.setup):
            return replace(_untried(toolchain, way, "its setup failed"), trials=clone.setup)
        choice = Choice(toolchain, way.setup, [], list(clone.setup))
        check = partial(copy.check, clone)
        await _add_optional(choice, check, way.builds)
        if way.tests:
            _add(choice, await _first_that_passes(choice, check, way.tests))
        for command in way.required:
            _add(choice, await check(command))
        if choice.works:
            await _add_optional(choice, check, way.others)
    return choice


def _add(choice: Choice, trial: Ran) -> None:
    choice.checks.append(trial.command)
    choice.trials.append(trial)


async def _add_optional(choice: Choice, check: Check, commands: list[str]) -> None:
    for command in commands:
        trial = await check(command)
        if trial.passed:
            _add(choice, trial)
        elif trial.outcome.exit_code != _NOT_FOUND:
            choice.left_out.append(trial)


async def _first_that_passes(choice: Choice, check: Check, commands: list[str]) -> Ran:
    """Give the first command that passes, if need be with known failures. Otherwise give the first."""
    rules = catalog.table("toolchains")
    failures = []
    for command in commands:
        trial = await check(command, [EVERY_TEST])
        report = trial.report or Report()
        failed = report.having("failed")
        if (
            trial.passed
            and re.search(rules["ran_nothing"], trial.outcome.output[-2000:])
            and not report.outcomes
        ):
            trial = replace(trial, fault="it ran no tests")
        elif len(failed) > min(len(report.having("passed")), limits.KNOWN_FAILURES):
            # A check that passes although most of its tests fail proves little.
            trial = replace(trial, fault=f"{len(failed):,} of its tests fail")
        if trial.passed:
            choice.known_failures = failed
            choice.lacks_packages = any(
                re.search(rules["lacks_package"], one.message) for one in report.failures.values()
            )
            return trial
        failures.append(trial)
    return failures[0]
