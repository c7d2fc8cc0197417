"""What a check's test runners reported, test by test."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator

from towpath.contracts.base import Model
from towpath.contracts.text import clip, encodable

Outcome = Literal["passed", "skipped", "failed"]
_BEST_FIRST = ("passed", "skipped", "failed")
_MESSAGES = 200
_MESSAGE = 4000

_Name = Annotated[
    str, AfterValidator(lambda text: encodable(text[:1000]).replace("\n", " ").replace("\0", ""))
]


class Case(Model):
    id: _Name
    outcome: Outcome
    file: _Name = ""
    line: int | None = None
    message: str = ""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file


class Report(Model):
    outcomes: dict[str, Outcome] = {}
    """By each test's id."""
    failures: dict[str, Case] = {}
    """The first few failures, with their messages."""

    @classmethod
    def of(cls, cases: Iterable[Case]) -> Self:
        outcomes: dict[str, Outcome] = {}
        failures: dict[str, Case] = {}
        for case in cases:
            outcomes[case.id] = _worse(case.outcome, outcomes.get(case.id, "passed"))
            if case.outcome == "failed" and len(failures) < _MESSAGES:
                failures.setdefault(case.id, case.but(message=clip(encodable(case.message), _MESSAGE)))
        return cls(outcomes=outcomes, failures=failures)

    def plus(self, other: "Report") -> "Report":
        """Join the reports of two checks. One may skip what the other runs, so only a failure outweighs a pass."""
        outcomes = dict(self.outcomes)
        for test, outcome in other.outcomes.items():
            if outcome == "failed" or outcomes.get(test, "skipped") == "skipped":
                outcomes[test] = outcome
        return Report(outcomes=outcomes, failures=other.failures | self.failures)

    def having(self, outcome: Outcome) -> list[str]:
        return [test for test, own in self.outcomes.items() if own == outcome]


def joined(reports: Iterable[Report | None]) -> Report | None:
    whole = None
    for report in filter(None, reports):
        whole = whole.plus(report) if whole else report
    return whole


def _worse(one: Outcome, other: Outcome) -> Outcome:
    return max(one, other, key=_BEST_FIRST.index)
