"""Telling a test runner to leave out the tests that fail on the base commit."""

import re
import shlex
from dataclasses import dataclass, field

from towpath import catalog

MOST = 50
_MANY_CASES = 10


@dataclass
class SetAside:
    found: dict[str, list[str]] = field(default_factory=dict)
    """The failing tests, under the name of the rule that found them."""

    @property
    def tests(self) -> list[str]:
        return [test for tests in self.found.values() for test in tests]

    def add_from(self, output: str) -> bool:
        """Take the failures in a runner's output. Tells whether another try is worth making."""
        before = self.tests
        for name, rule in catalog.table("toolchains")["set_aside"].items():
            tests = re.findall(rule["finds"], output, re.MULTILINE)
            if len(tests) > _MANY_CASES and "cases" in rule:
                tests = [re.sub(rule["cases"], "", test) for test in tests]
            if tests:
                self.found[name] = list(dict.fromkeys([*self.found.get(name, []), *tests]))
        return self.tests != before and len(self.tests) <= MOST and all(map(str.isprintable, self.tests))

    def applied_to(self, command: str) -> str:
        words = []
        for name, tests in self.found.items():
            rule = catalog.table("toolchains")["set_aside"][name]
            if "each" in rule:
                words += [rule["each"].format(test) for test in tests]
            else:
                words.append(rule["all"].format("|".join(map(_escaped, tests))))
        needs_dashes = re.search(r"(^|/)(npm run|tox) ", command) and " -- " not in command
        return f"{command}{' --' if needs_dashes else ''} {shlex.join(words)}" if words else command

    def leaves_enough(self, output: str) -> bool:
        """A check that passes because most of its tests are left out proves little."""
        counts = re.findall(r"(\d+) (?:passed|passing)\b", output)
        return max(map(int, counts), default=0) >= max(1, len(self.tests))


def _escaped(test: str) -> str:
    """Python's own escapes are not all valid in JavaScript."""
    return re.sub(r"[\\^$.*+?()[\]{}|/]", r"\\\g<0>", test)
