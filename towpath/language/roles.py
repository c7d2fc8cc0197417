"""Deciding every setting of an agent step: the step's, else its role's, else the project's, else the default."""

from collections.abc import Iterable, Sequence
from typing import Any

from towpath import catalog
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.project import Project
from towpath.contracts.pipeline.steps import AgentStep
from towpath.contracts.roles import Agent, Permissions, Role, Timers, Tuning
from towpath.contracts.run.attempt_ids import around
from towpath.language.templates import is_template


def roles_for(project: Project, pipeline: Pipeline | None = None) -> dict[str, Role]:
    """A project adjusts built-in roles. A pipeline's role with a prompt of its own inherits nothing."""
    roles = dict(catalog.roles())
    for name, role in project.roles.items():
        roles[name] = role.over(roles.get(name, Role()))
    for name, role in (pipeline.roles if pipeline else {}).items():
        roles[name] = role if role.prompt else role.over(roles.get(name, Role()))
    if pipeline:
        for name in pipeline.roles.keys() & project.roles.keys():
            # The project may still choose the model and limits that the pipeline leaves open.
            roles[name] = roles[name].over(Role(**_first_given(Tuning, [project.roles[name]])))
    whole = {name: _with_bases(roles, name) for name in roles}
    return {
        name: role.but(prompt="\n\n".join(filter(None, (role.prompt, role.append))), append=None)
        for name, role in whole.items()
        if role.prompt
    }


def _with_bases(roles: dict[str, Role], name: str) -> Role:
    line = [name]
    while (base := roles[line[-1]].extends) and base in roles and base not in line:
        line.append(base)
    role = Role()
    for one in reversed(line):
        role = roles[one].over(role.but(internal=None))
    return role


def inherited_timers(pipeline: Pipeline, path: str) -> list[Timers]:
    """List the enclosing steps, nearest first, and then the pipeline's defaults."""
    return [*map(pipeline.step, around(path)), pipeline.defaults]


def timers_for(pipeline: Pipeline, path: str, default: Timers) -> Timers:
    return Timers(**_first_given(Timers, [pipeline.step(path), *inherited_timers(pipeline, path), default]))


def agents_of(pipeline: Pipeline, project: Project) -> dict[str, Agent]:
    roles = roles_for(project, pipeline)
    agents = {}
    for path, step in pipeline.walk():
        if isinstance(step, AgentStep):
            role = roles[step.role]
            lent = roles[role.model_from] if role.model_from in roles else Role()
            lender = Tuning(model=lent.model, engine=lent.engine, connection=lent.connection)
            chosen = is_template(step.model)
            own = step.but(model=None) if chosen else step
            permissions = Permissions(**_first_given(Permissions, [role]))
            layers = [own, role, lender, *inherited_timers(pipeline, path), project.defaults]
            agents[path] = Agent(
                **_first_given(Tuning, _for_one_engine(layers)),
                requires=role.requires,
                tools=role.tools,
                approve=role.approve,
                prompt=role.prompt or "",
                skills=step.skills or role.skills,
                model_template=step.model if chosen else None,
                permissions=permissions.but(artifacts="write") if step.store else permissions,
                on_interrupt=role.on_interrupt,
                output=step.output or role.output,
                escalate_to=role.escalate_to,
            )
    return agents


def _for_one_engine(layers: Sequence[Timers]) -> list[Timers]:
    """A model or connection that was meant for another engine is not inherited."""
    engines = [getattr(layer, "engine", None) for layer in layers]
    chosen = next(filter(None, engines), None)
    fitted = list(layers)
    for index, layer in enumerate(layers):
        if (
            chosen
            and isinstance(layer, Tuning)
            and next(filter(None, engines[index:]), "anthropic") != chosen
        ):
            fitted[index] = layer.but(model=None, connection=None)
    return fitted


def _first_given(fields: type[Timers | Permissions], layers: Iterable[object]) -> dict[str, Any]:
    given = [(name, getattr(layer, name, None)) for layer in layers for name in fields.model_fields]
    return {name: value for name, value in reversed(given) if value is not None}
