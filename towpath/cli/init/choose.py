"""Trying a toolchain's guesses, and keeping the commands that work."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from towpath import catalog
from towpath.activities.checks.reporting import EVERY_TEST
from towpath.activities.workspace.sandbox.command import Ran
from towpath.activities.workspace.setup import describe_failure
from towpath.cli.init.guesses import Toolchain, Way, is_installed
from towpath.cli.init.passed import Timed
from towpath.cli.init.trial_copy import Trial, TrialCopy
from towpath.contracts import limits
from towpath.contracts.errors import TowpathError
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.run.tests import Report

_NOT_FOUND = 127


@dataclass
class Choice:
    """What came of trying one way."""

    toolchain: Toolchain
    way: Way
    packages: list[str]
    """Its `toolchains`."""
    setup: list[Ran] = field(default_factory=list)
    checks: list[Timed] = field(default_factory=list)
    """Those that passed, in the order in which they ran."""
    formats: list[str] = field(default_factory=list)
    known_failures: list[str] = field(default_factory=list)
    left_out: list[Ran] = field(default_factory=list)
    """Builds, linters and formatters that do not pass on the base commit."""
    failed_tests: Ran | None = None
    problem: str = ""
    """Why the toolchain could not be run here."""
    lacks_packages: bool = False
    """Whether tests failed for want of a package, so that another setup may do better."""

    @property
    def works(self) -> bool:
        return not self.problem and not self.failed_tests

    @property
    def trials(self) -> list[Ran]:
        return [*self.setup, *(one.ran for one in self.checks), *filter(None, [self.failed_tests])]

    @property
    def is_too_slow(self) -> bool:
        return self.failed_tests is not None and self.failed_tests.outcome.ending == "timeout"

    @property
    def faults(self) -> tuple[bool, bool, bool, int]:
        """The better choice has the lesser."""
        return not self.works, bool(self.problem), self.lacks_packages, len(self.known_failures)


async def choose(
    copy: TrialCopy, toolchain: Toolchain, runtime: list[str], on_progress: Callable[[Choice], None]
) -> Choice:
    """Try the ways in turn. `on_progress` gets the one being tried, each time that a part of it has passed."""
    if toolchain.program and not (runtime or copy.image or is_installed(toolchain.program)):
        return Choice(toolchain, toolchain.ways[0], [], problem=f"{toolchain.program} is not installed")
    choices: list[Choice] = []
    for way in toolchain.ways:
        failed = ([ran.command for ran in one.setup] for one in choices if describe_failure(one.setup))
        if any(way.setup[: len(commands)] == commands for commands in failed):
            continue
        choice = Choice(toolchain, way, [*runtime, *way.packages])
        choices.append(choice)
        environment = Environment(setup=way.setup, cache=toolchain.cache, toolchains=choice.packages)
        try:
            async with copy.trial(toolchain.label, environment) as trial:
                await _try(trial, choice, on_progress)
        except TowpathError as error:
            if not choice.packages:
                raise
            choice.problem = error.message
            break
        if choice.is_too_slow or (choice.works and not choice.lacks_packages):
            break
    return min(choices, key=lambda one: one.faults)


async def _try(trial: Trial, choice: Choice, on_progress: Callable[[Choice], None]) -> None:
    """The tests go last, so that a long suite holds up nothing."""
    way = choice.way
    choice.setup = await trial.set_up()
    if describe_failure(choice.setup):
        choice.problem = "its setup failed"
        return
    on_progress(choice)
    for command in (*way.builds, *way.formats, *way.others):
        done = await trial.check(command, is_build=command in way.builds)
        if done.ran.passed and command in way.formats:
            choice.formats.append(command)
        elif done.ran.passed:
            choice.checks.append(done)
        elif done.ran.outcome.exit_code != _NOT_FOUND:
            choice.left_out.append(done.ran)
        on_progress(choice)
    for commands in filter(None, [way.tests, *([one] for one in way.required)]):
        done = await _first_that_passes(trial, choice, commands)
        if not done.ran.passed:
            choice.failed_tests = done.ran
            return
        choice.checks.append(done)


async def _first_that_passes(trial: Trial, choice: Choice, commands: list[str]) -> Timed:
    """Give the first command that passes, if need be with known failures. Otherwise give the first."""
    rules = catalog.table("toolchains")
    failures = []
    for command in commands:
        done = await trial.check(command, [EVERY_TEST])
        ran = done.ran
        report = ran.report or Report()
        failed = report.having("failed")
        if ran.passed and re.search(rules["ran_nothing"], ran.outcome.output[-2000:]) and not report.outcomes:
            ran = replace(ran, fault="it ran no tests")
        elif len(failed) > min(len(report.having("passed")), limits.KNOWN_FAILURES):
            # A check that passes although most of its tests fail proves little.
            ran = replace(ran, fault=f"{len(failed):,} of its tests fail")
        if ran.passed:
            choice.known_failures += failed
            choice.lacks_packages = any(
                re.search(rules["lacks_package"], one.message) for one in report.failures.values()
            )
            return done
        if ran.outcome.ending == "timeout":
            return done
        failures.append(Timed(ran=ran))
    return failures[0]
