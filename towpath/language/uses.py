"""Which templates a step has, and which names they may read."""

import contextlib
from collections.abc import Collection, Iterator

from pydantic import JsonValue

from towpath.contracts.errors import InvalidInput
from towpath.contracts.pipeline.steps import (
    ActionStep,
    AgentStep,
    ApprovalStep,
    ChoiceStep,
    ComponentStep,
    ConditionStep,
    EndStep,
    MapStep,
    QuestionStep,
    SetStep,
    ShellStep,
    Step,
    VerifyStep,
)
from towpath.language.document import Where
from towpath.language.templates import bare, references

BUILT_IN = (
    "task", "run", "base", "steps", "feedback", "diff", "checks", "provided", "recipe", "pull", "spec_folder",
    "out_folder",
)  # fmt: skip
"""The names that every template may read."""


def strings_in(value: JsonValue, where: Where) -> Iterator[tuple[Where, str]]:
    if isinstance(value, str):
        yield where, value
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings_in(inner, (*where, key))


def templates_of(step: Step, verbatim: Collection[str] = ()) -> Iterator[tuple[Where, str]]:
    def expression(text: str) -> str:
        return "{{ " + bare(text) + " }}"

    if step.when is not None:
        yield ("when",), expression(step.when)
    if isinstance(step, AgentStep | ShellStep):
        yield ("store",), step.store or ""
    match step:
        case AgentStep():
            yield ("model",), step.model or ""
            yield ("prompt",), step.prompt
            yield ("feedback",), step.feedback or ""
            yield from ((("outcomes", name), expression(test)) for name, test in step.outcomes.items())
        case VerifyStep():
            yield from strings_in(list(step.commands or []), ("commands",))
        case ShellStep():
            yield ("command",), step.command
        case ConditionStep():
            yield ("if",), expression(step.test)
        case SetStep():
            yield from strings_in(step.values, ("values",))
        case ApprovalStep() | QuestionStep():
            yield ("prompt",), step.prompt
        case EndStep():
            yield ("message",), step.message
        case ChoiceStep():
            for key in ("prompt", "label", "detail", "default", "default_text"):
                yield (key,), getattr(step, key)
            for key in ("items", "most", "unasked"):
                given = getattr(step, key)
                yield from strings_in(expression(given) if isinstance(given, str) else given, (key,))
        case ComponentStep() | ActionStep():
            yield from (one for one in strings_in(step.inputs, ("with",)) if one[0][1] not in verbatim)
        case MapStep():
            yield from strings_in(
                expression(step.over) if isinstance(step.over, str) else step.over, ("over",)
            )


def locals_at(step: Step, key: object) -> set[str]:
    """The names that only the template under this key has."""
    if isinstance(step, AgentStep) and key in ("outcomes", "feedback"):
        return {"output"}
    if isinstance(step, ChoiceStep) and key != "items":
        return (
            {"items", "item", "index"} if key in ("label", "detail", "default", "default_text") else {"items"}
        )
    return set()


def reads(step: Step) -> set[str]:
    return {name for variables, _ in _references(step) for name in variables}


def steps_read(step: Step) -> set[str]:
    return {name for _, steps in _references(step) for name in steps}


def _references(step: Step) -> Iterator[tuple[frozenset[str], frozenset[str]]]:
    for _, template in templates_of(step):
        # A verbatim input need not be a template at all.
        with contextlib.suppress(InvalidInput):
            yield references(template)
