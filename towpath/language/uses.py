"""Which templates a step has, and which names they may read."""

from collections.abc import Iterator

from pydantic import JsonValue

from towpath.contracts.steps import (
    AgentStep,
    ApprovalStep,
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

BUILT_IN = ("task", "run", "base", "steps", "feedback", "diff", "checks", "spec_folder")
"""The names that every template may read."""


def strings_in(value: JsonValue, where: Where) -> Iterator[tuple[Where, str]]:
    if isinstance(value, str):
        yield where, value
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings_in(inner, (*where, key))


def templates_of(step: Step) -> Iterator[tuple[Where, str]]:
    def expression(text: str) -> str:
        return "{{ " + bare(text) + " }}"

    if step.when is not None:
        yield ("when",), expression(step.when)
    match step:
        case AgentStep():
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
        case ComponentStep():
            yield from strings_in(step.inputs, ("with",))
        case MapStep():
            yield from strings_in(
                expression(step.over) if isinstance(step.over, str) else step.over, ("over",)
            )


def reads(step: Step) -> set[str]:
    return {name for _, template in templates_of(step) for name in references(template)[0]}


def steps_read(step: Step) -> set[str]:
    return {name for _, template in templates_of(step) for name in references(template)[1]}
