"""Completing a pipeline: the catalog's components that it uses, their defaults, and who plays which role."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache

from jsonschema import Draft202012Validator
from pydantic import JsonValue

from towpath import catalog
from towpath.contracts.base import digest
from towpath.contracts.pipeline.file import Component, Pipeline
from towpath.contracts.pipeline.steps import AgentStep, ComponentStep, MapStep, Step
from towpath.contracts.text import preview
from towpath.language.document import read_document


@cache
def built_in(name: str) -> Component:
    return Component.model_validate(read_document(name, catalog.components()[name]).data)


def within(steps: list[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from within(step.steps) if isinstance(step, MapStep) else ()


def rewritten(steps: list[Step], change: Callable[[Step], Step]) -> list[Step]:
    return [
        change(step.but(steps=rewritten(step.steps, change)) if isinstance(step, MapStep) else step)
        for step in steps
    ]


def everywhere(pipeline: Pipeline, change: Callable[[Step], Step]) -> Pipeline:
    components = {
        name: one.but(steps=rewritten(one.steps, change)) for name, one in pipeline.components.items()
    }
    return pipeline.but(steps=rewritten(pipeline.steps, change), components=components)


def with_catalog(pipeline: Pipeline) -> Pipeline:
    """A pipeline's own component wins over a built-in one of its name."""
    components = dict(pipeline.components)
    todo = [pipeline.steps, *(one.steps for one in components.values())]
    while todo:
        for step in within(todo.pop()):
            if (
                isinstance(step, ComponentStep)
                and step.use in catalog.components().keys() - components.keys()
            ):
                components[step.use] = built_in(step.use)
                todo.append(components[step.use].steps)

    def defaulted(step: Step) -> Step:
        if not isinstance(step, ComponentStep) or step.use not in components:
            return step
        given = components[step.use].defaults.model_dump(exclude_none=True)
        wanted = {key: value for key, value in given.items() if step.routes or key != "max_rounds"}
        roles = {role: player for role, player in step.roles.items() if player not in ("", role)}
        return step.but(
            roles=roles, **{key: value for key, value in wanted.items() if getattr(step, key) is None}
        )

    return everywhere(pipeline.but(components=components), defaulted)


def played_by(players: Mapping[str, str]) -> Callable[[Step], Step]:
    return lambda step: (
        step.but(role=players.get(step.role, step.role)) if isinstance(step, AgentStep) else step
    )


def with_casts(pipeline: Pipeline) -> Pipeline:
    """Copy a component for each use that substitutes roles, so that no later code need know of substitutions."""
    components = dict(pipeline.components)

    def cast(step: Step, players: Mapping[str, str]) -> Step:
        if not isinstance(step, ComponentStep):
            return played_by(players)(step)
        players = {**players} | {role: players.get(player, player) for role, player in step.roles.items()}
        name = f"{step.use[:50]}--{digest(step.use, players)[:8]}" if players else step.use
        used = pipeline.components[step.use]
        components[name] = used.but(steps=rewritten(used.steps, lambda inner: cast(inner, players)))
        return step.but(use=name, roles={})

    return pipeline.but(steps=rewritten(pipeline.steps, lambda step: cast(step, {})), components=components)


def roles_in(pipeline: Pipeline, steps: list[Step], seen: frozenset[str] = frozenset()) -> set[str]:
    roles = {step.role for step in within(steps) if isinstance(step, AgentStep)}
    for use in {step.use for step in within(steps) if isinstance(step, ComponentStep)} - seen:
        if use in pipeline.components:
            roles |= roles_in(pipeline, pipeline.components[use].steps, seen | {use})
    return roles


def unacceptable(component: Component, inputs: Mapping[str, JsonValue]) -> Iterator[tuple[str, str]]:
    """Each input that does not fit its schema, and how."""
    for name, value in inputs.items():
        for error in Draft202012Validator(component.accepts.get(name, {})).iter_errors(value):
            schema = error.schema if isinstance(error.schema, dict) else {}
            if "description" in schema:
                wanted = f"it takes {schema['description']}"
            else:
                wanted = preview(error.message)
            yield name, f"{name}{error.json_path[1:]}: {wanted}"
