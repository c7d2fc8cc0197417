"""Which of the project's known failures may fail in a run. One that the task names is what the run is for."""

import re

from towpath.activities.run.context import RunContext
from towpath.contracts.run.attempt_ids import path_of, scope_of


def known_failures(run: RunContext, attempt: str) -> list[str]:
    asked = set(asked_to_pass(run, attempt))
    return [test for test in run.definition.environment.known_failures if test not in asked]


def asked_to_pass(run: RunContext, attempt: str) -> list[str]:
    """Before any agent has written, as at `bugfix`'s first check, nothing can be expected to be mended."""
    definition = run.definition
    if not any(path_of(one.id) in definition.writers for one in run.position.attempts):
        return []
    texts = [definition.task_in(scope_of(attempt))]
    if definition.execution and not scope_of(attempt):
        texts += [job.task for job in definition.execution.jobs]
    texts += [said.text for said in run.statements() if said.kind != "edit"]
    text = "\n".join(texts)
    return [test for test in definition.environment.known_failures if is_named(test, text)]


def is_named(test: str, text: str) -> bool:
    """By its id or by its own name, unless that is one plain word such as `works`."""
    own = re.split(r"::| > ", test)[-1]
    names = {test, own, own.partition("[")[0]}
    if " " not in test and "::" not in test:
        # unittest's ids are dotted.
        names.add(own.rpartition(".")[2])
    return any(
        name in text and re.search(rf"(?<!\w){re.escape(name)}(?![\w\[])", text)
        for name in names
        if not re.fullmatch("[a-z]*", name)
    )
