"""Whether a step gives a component or an action what that takes."""

import contextlib
from collections.abc import Collection, Iterator, Mapping

from jsonschema import Draft202012Validator, SchemaError

from towpath import catalog
from towpath.contracts.pipeline import actions
from towpath.contracts.pipeline.base_step import Where
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.steps import ActionStep, ComponentStep
from towpath.contracts.roles import Role
from towpath.contracts.text import suggest
from towpath.language.components import roles_in, unacceptable
from towpath.language.templates import is_template

Flaw = tuple[str, Where, str, str]


def use_flaws(
    pipeline: Pipeline, roles: Mapping[str, Role], step: ComponentStep | ActionStep
) -> Iterator[Flaw]:
    if isinstance(step, ActionStep):
        fields = actions.ARGUMENTS[step.do].model_fields
        yield from _names(step, step.do, fields, [name for name in fields if fields[name].is_required()])
        return
    component = pipeline.components.get(step.use)
    if component is None:
        known = [*pipeline.components, *catalog.components()]
        yield "unknown_component", ("use",), f'unknown component "{step.use}"', suggest(step.use, known)
        return
    yield from _names(step, step.use, [*component.inputs, *component.variables], component.inputs)
    for outcome in (outcome for outcome in component.must_route if outcome not in step.routes):
        yield (
            "missing_key",
            ("next",),
            f'"{step.use}" can give "{outcome}"',
            f"add `next: {{{outcome}: STEP}}`",
        )
    for name in (name for name in component.verbatim if is_template(step.inputs.get(name))):
        message = f'"{step.use}" runs "{name}" as it is written, so a template in it is never filled'
        yield "invalid_value", ("with", name), message, "pass values through the component's other inputs"
    literal = {name: value for name, value in step.inputs.items() if not is_template(value)}
    # A broken schema is reported where it stands.
    with contextlib.suppress(SchemaError, LookupError):
        Draft202012Validator.check_schema({"properties": component.accepts})
        for name, message in unacceptable(component, literal):
            yield "invalid_value", ("with", name), message, ""
    parts = sorted(roles_in(pipeline, component.steps))
    for role, player in step.roles.items():
        if role not in parts:
            yield "unknown_role", ("roles", role), f'"{step.use}" has no role "{role}"', suggest(role, parts)
        elif player not in roles:
            yield "unknown_role", ("roles", role), f'unknown role "{player}"', suggest(player, roles)


def _names(
    step: ComponentStep | ActionStep, subject: str, takes: Collection[str], required: list[str]
) -> Iterator[Flaw]:
    for name in (name for name in step.inputs if name not in takes):
        yield "unknown_variable", ("with", name), f'"{subject}" takes no "{name}"', suggest(name, takes)
    for name in (name for name in required if name not in step.inputs):
        yield "missing_key", ("with",), f'"{subject}" needs the input "{name}"', "give it under `with`"
