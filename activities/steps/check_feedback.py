"""What an agent is told of a failed check. The failing tests come first, and then the output."""

from towpath import catalog
from towpath.activities.agent.tools.read_tool_output import shorten
from towpath.activities.steps.commands import FEEDBACK_LENGTH
from towpath.activities.steps.tested import Tested
from towpath.contracts.run import failure_signatures
from towpath.contracts.run.tests import Report
from towpath.contracts.text import clip, counted, listing

_DESCRIBED = 10
_MESSAGES = 10_000
_BESIDE_TESTS = 4000


async def describe_failure(tested: Tested, base: Report | None) -> str:
    context = tested.context
    done = tested.done
    if done.full:
        done = done.but(output=(await context.worker.store.facts.blob(done.full)).decode())
    failures = tested.failures
    if not (failures and tested.report):
        return shorten(str(done), context.facts, FEEDBACK_LENGTH)
    described = [tested.report.failures[test] for test in failures if test in tested.report.failures][
        :_DESCRIBED
    ]
    parts = [f"{counted(len(failures), 'test')} failed."]
    for case in described:
        place = f" at {case.place}" if case.line else ""
        before = " (it fails on the base too)" if base and base.outcomes.get(case.id) == "failed" else ""
        parts.append(
            f"FAILED {case.id}{place}{before}\n{clip(case.message.strip(), _MESSAGES // len(described))}"
        )
    others = [test for test in failures[:200] if test not in {case.id for case in described}]
    if others:
        parts.append(f"Also failed: {listing(others, 40)}")
    if base and any(base.outcomes.get(test) == "failed" for test in failures):
        parts.append(catalog.note("test_fails_on_base"))
    return "\n\n".join([*parts, shorten(str(done), context.facts, _BESIDE_TESTS)])


def fault_of_the_machine(tested: Tested, base: Report | None) -> str | None:
    """Find the line that blames the machine. A test's name never does, nor does a test that passes on the base."""
    report = tested.report
    if report is None or not report.outcomes:
        return failure_signatures.environment_fault(tested.done.output)
    for test in tested.failures:
        if test in report.failures and not (base and base.outcomes.get(test) == "passed"):
            title = test.rpartition("::")[2].rpartition(" > ")[2]
            fault = failure_signatures.environment_fault(report.failures[test].message.replace(title, ""))
            if fault:
                return fault
    return None
