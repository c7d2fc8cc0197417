"""Comparing two sets of test results: which tests were lost, and which are new. The work is linear in the tests."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from towpath.contracts.run.tests import Report


@dataclass(frozen=True)
class Comparison:
    lost: list[str]
    """They passed before, and are now missing or skipped."""
    new: list[str]
    """They pass now, and did not exist before under any name."""


def compare(before: Report, now: Report, may_be_renamed: Callable[[str], bool]) -> Comparison:
    """A missing test has only moved, or been renamed, if a test that is new and passes can stand for it."""
    passed = before.having("passed")
    missing = [test for test in passed if test not in now.outcomes]
    new = dict.fromkeys(test for test in now.having("passed") if test not in before.outcomes)
    missing = _without_stand_ins(missing, new, _without_parameters)
    missing = _without_stand_ins(missing, new, _own_name)
    unexplained = [test for test in missing if not may_be_renamed(test)]
    unexplained += _without_stand_ins([test for test in missing if may_be_renamed(test)], new, group_of)
    skipped = [test for test in passed if now.outcomes.get(test) == "skipped"]
    return Comparison(lost=[*unexplained, *skipped], new=list(new))


def group_of(test: str) -> str:
    """Give the test's file, or for some runners its package or class."""
    return test.partition("::")[0] if "::" in test else ".".join(test.split(".")[:-2])


def _without_stand_ins(missing: list[str], new: dict[str, None], key: Callable[[str], str]) -> list[str]:
    """Pair missing tests with new ones that have the same key, and take the pairs out of both."""
    candidates = defaultdict(list)
    for test in new if missing else ():
        candidates[key(test)].append(test)
    left = []
    for test in missing:
        if candidates[key(test)]:
            del new[candidates[key(test)].pop()]
        else:
            left.append(test)
    return left


def _without_parameters(test: str) -> str:
    return test.partition("[")[0]


def _own_name(test: str) -> str:
    name = re.split(r"::| > ", test)[-1]
    return name if "::" in test else name.rpartition(".")[2]
