"""Which templates a step has, and which names they may read."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import replace

from towpath.contracts.errors import InvalidInput
from towpath.contracts.pipeline.base_step import StepTemplate
from towpath.contracts.pipeline.steps import (
    Step,
)
from towpath.language.templates import bare, references

BUILT_IN = (
    "task", "run", "base", "steps", "feedback", "diff", "checks", "provided", "recipe", "pull", "spec_folder",
    "out_folder",
)  # fmt: skip
"""The names that every template may read."""


def templates_of(step: Step, verbatim: Collection[str] = ()) -> Iterator[StepTemplate]:
    """Give all of a step's templates, with expressions in braces. `verbatim` inputs are left out."""
    found = list(step.templates())
    if step.when is not None:
        found.insert(0, StepTemplate(("when",), step.when, is_expression=True))
    for template in found:
        if template.is_expression:
            yield replace(template, text="{{ " + bare(template.text) + " }}")
        elif template.where[0] != "with" or template.where[1] not in verbatim:
            yield template


def reads(step: Step) -> set[str]:
    return {name for variables, _ in _references(step) for name in variables}


def steps_read(step: Step) -> set[str]:
    return {name for _, steps in _references(step) for name in steps}


def _references(step: Step) -> Iterator[tuple[frozenset[str], frozenset[str]]]:
    for template in templates_of(step):
        # A verbatim input need not be a template at all.
        with contextlib.suppress(InvalidInput):
            yield references(template.text)
