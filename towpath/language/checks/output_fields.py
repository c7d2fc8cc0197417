"""Fields of outputs that a template reads, where it can be known that they do not exist."""

from collections.abc import Iterator, Mapping

from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.steps import AgentStep, ChoiceStep, ComponentStep, SetStep, Step
from towpath.contracts.roles import Role
from towpath.contracts.text import preview, suggest
from towpath.language.templates import dotted_names

_FIXED = {
    "verify": ["command", "exit_code", "output"],
    "shell": ["exit_code", "output"],
    "approval": ["by", "text"],
    "question": ["answer", "by"],
}
_OF_A_STEP = ["outcome", "output", "visit", "files", "earlier"]


def fields_of(pipeline: Pipeline, roles: Mapping[str, Role], step: Step) -> list[str] | None:
    """None where the output may have any."""
    if isinstance(step, AgentStep):
        schema = step.output or roles.get(step.role, Role()).output or {}
        closed, properties = schema.get("additionalProperties") is False, schema.get("properties")
        return list(properties) if closed and isinstance(properties, dict) else None
    if isinstance(step, ChoiceStep):
        return ["by", "text", "picks", *step.verbs]
    if isinstance(step, ComponentStep) and step.use in pipeline.components:
        return list(pipeline.components[step.use].outputs)
    return list(step.values) if isinstance(step, SetStep) else _FIXED.get(step.kind)


def misread(
    template: str, fields: Mapping[str, list[str] | None], own: list[str] | None
) -> Iterator[tuple[str, str]]:
    """Each mistake and its suggestion. `fields` are by step; `own` are those of `output`."""
    for dotted in sorted(dotted_names(template)):
        match dotted:
            case ("steps", step, _) if step in fields:
                known: list[str] | None = _OF_A_STEP
            case ("steps", step, "output", _):
                known = fields.get(step)
            case ("output", _):
                known = own
            case _:
                known = None
        if known is not None and dotted[-1] not in known and not hasattr(dict, dotted[-1]):
            yield f'{".".join(dotted[:-1])} has no "{preview(dotted[-1])}"', suggest(dotted[-1], known)
