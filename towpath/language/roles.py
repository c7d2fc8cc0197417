"""Deciding every setting of an agent step: the step's, else its role's, else the project's, else the default."""

from collections.abc import Iterable, Sequence
from typing import Any

from towpath import catalog
from towpath.contracts.errors import InvalidInput
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.project import Project
from towpath.contracts.pipeline.steps import AgentStep
from towpath.contracts.planner.rules import PLANNER_ROLE
from towpath.contracts.roles import Agent, Permissions, Role, Timers, Tuning
from towpath.contracts.run.attempt_ids import around
from towpath.contracts.text import suggest
from towpath.language.templates import is_template

_TEMPLATED = ("model", "engine", "connection")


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
    return {
        path: _of_step(step, roles, [*inherited_timers(pipeline, path), project.defaults])
        for path, step in pipeline.walk()
        if isinstance(step, AgentStep)
    }


def as_planner(agent: Agent) -> Agent:
    """The planner has tools of its own, and none that writes or runs anything."""
    none: dict[str, object] = {
        "output": None,
        "escalate_to": None,
        "browser": False,
        "delegates": {},
        "panel": [],
    }
    return agent.but(permissions=Permissions(), requires=["delegation"], **none)


def _of_step(step: AgentStep, roles: dict[str, Role], inherited: list[Timers]) -> Agent:
    role = roles[step.role]
    templates = {name: getattr(step, name) for name in _TEMPLATED if is_template(getattr(step, name))}
    own = step.but(**dict.fromkeys(templates))

    def playing(*nearest: Timers) -> Agent:
        agent = _of_role(role, roles, [*nearest, own], inherited)
        return agent.but(skills=step.skills or role.skills, output=step.output or role.output)

    panel = [
        _as_helper(playing(Tuning(**member.model_dump(exclude={"framing"}))), member.framing)
        for member in role.panel
    ]
    agent = playing().but(
        panel=[member.but(output=None, escalate_to=None) for member in panel],
        delegates={name: _delegate(step.role, name, roles, inherited) for name in role.delegates},
        **{f"{name}_template": template for name, template in templates.items()},
    )
    return agent.but(permissions=agent.permissions.but(artifacts="write")) if step.store else agent


def _of_role(role: Role, roles: dict[str, Role], nearer: list[Timers], inherited: list[Timers]) -> Agent:
    lent = roles[role.model_from] if role.model_from in roles else Role()
    lender = Tuning(model=lent.model, engine=lent.engine, connection=lent.connection)
    return Agent(
        **_first_given(Tuning, _for_one_engine([*nearer, role, lender, *inherited])),
        requires=role.requires,
        tools=role.tools,
        approve=role.approve,
        prompt=role.prompt or "",
        skills=role.skills,
        permissions=Permissions(**_first_given(Permissions, [role])),
        on_interrupt=role.on_interrupt,
        output=role.output,
        escalate_to=role.escalate_to,
        browser=bool(role.browser),
        only_bash=bool(role.only_bash),
    )


def why_no_delegate(name: str, roles: dict[str, Role]) -> str | None:
    if name not in roles:
        return f'"{name}" is no role; {suggest(name, roles)}'
    if roles[name].access == "write":
        return f'"{name}" has `access: write`; name a role that only reads'
    return None


def _delegate(asker: str, name: str, roles: dict[str, Role], inherited: list[Timers]) -> Agent:
    fault = why_no_delegate(name, roles)
    if fault:
        raise InvalidInput(f'role "{asker}" cannot delegate: {fault}', "invalid_pipeline")
    agent = _as_helper(_of_role(roles[name], roles, [], inherited), roles[name].description or "")
    return as_planner(agent) if name == PLANNER_ROLE else agent


def _as_helper(agent: Agent, purpose: str) -> Agent:
    """A helper changes no file, and never waits for a person."""
    return agent.but(
        purpose=purpose,
        permissions=Permissions(network=agent.permissions.network),
        on_interrupt="report" if agent.on_interrupt == "ask" else agent.on_interrupt,
    )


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
