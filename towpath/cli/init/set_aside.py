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
        before, words = "", []
        for name, tests in self.found.items():
            rule = catalog.table("toolchains")["set_aside"][name]
            pattern = "|".join(map(_as_pattern, tests))
            if "each" in rule:
                words += [rule["each"].format(test) for test in tests]
            elif "variable" in rule:
                before += f"{rule['variable']}={shlex.quote(rule['all'].format(pattern))} "
            else:
                words.append(rule["all"].format(pattern))
        if words and re.search(r"(^|/)(npm run|tox) ", command) and " -- " not in command:
            words.insert(0, "--")
        return f"{before}{command} {shlex.join(words)}".rstrip()

    def leaves_enough(self, output: str) -> bool:
        """A check that passes because most of its tests are left out proves little."""
        counts = re.findall(r"\d+(?= pass(?:ed|ing)\b)|(?<= pass )\d+", output)
        return max(map(int, counts), default=0) >= max(1, len(self.tests))


def _as_pattern(test: str) -> str:
    """A dot stands for each special character, since a backslash would not survive every runner's quoting."""
    return re.sub(r"""[\\^$*+?()[\]{}|/"]""", ".", test)
