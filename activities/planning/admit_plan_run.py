"""Admitting a plan's execution: each step's pipeline becomes a part of one frozen definition."""

import asyncio
import re
from functools import partial

from towpath import catalog
from towpath.activities.admission.acceptance import with_acceptance
from towpath.activities.admission.freeze_definition import Admission, freeze_definition
from towpath.activities.admission.origin import origin_of
from towpath.activities.admission.repo_config import dirty_checkout_notices, pin_repo_config
from towpath.activities.admission.resolve_request import ResolvedRequest, environment_of
from towpath.activities.admission.skills import with_skills
from towpath.activities.context import WorkerContext
from towpath.activities.workspace.git import trees
from towpath.contracts import limits
from towpath.contracts.base import digest
from towpath.contracts.errors import InvalidInput
from towpath.contracts.pipeline.file import Component, Pipeline
from towpath.contracts.pipeline.project import Project
from towpath.contracts.pipeline.steps import ComponentStep, MapStep, Step
from towpath.contracts.planner.rendering import task_of
from towpath.contracts.planner.rules import PlanRules
from towpath.contracts.planner.scheduling import STEPS, Execution, ScheduledStep
from towpath.contracts.planner.validation import Citable, check_plan
from towpath.contracts.plans import Plan, PlanRunRequest, PlanStep, StoredPlan
from towpath.contracts.requests import DeliveryMode
from towpath.contracts.roles import Agent
from towpath.contracts.run.statements import Briefing
from towpath.contracts.run.workspace import Member
from towpath.contracts.temporal.activity_stubs import OpenRequest
from towpath.contracts.text import listing, suggest
from towpath.language.components import everywhere, played_by, rewritten
from towpath.language.loading import load_pipeline
from towpath.language.roles import agents_of, roles_for

_ARCHIVE = "docs/specs/{{ run }}"
_IF_THE_PROJECT_ASKS = "{{ '' }}"
_BY_VARIABLE = "{{ spec_path }}"


async def admit_plan_run(worker: WorkerContext, opening: OpenRequest, request: PlanRunRequest) -> Admission:
    stored = await worker.store.plans.get(request.plan)
    await worker.store.plans.note_run(stored, opening.run)
    if stored.subject == "data" and request.repo is None:
        raise InvalidInput(f"plan {stored.id} is about data, so name the repository that gets its code")
    mirror, base, files = await pin_repo_config(
        worker.settings.home, request.repo or stored.location, request.base
    )
    origin = await origin_of(worker.store, mirror, base, None)
    files = files.as_people_left_them(origin)
    project = await files.project()
    plan = stored.plan
    templates = await files.templates(project)
    if request.template not in templates:
        raise InvalidInput(
            f'"{request.template}" is no template; {suggest(request.template, templates)}', "unknown_pipeline"
        )
    roles = [name for name, role in roles_for(project).items() if role.access == "write"]
    ground = PlanRules(
        subject=stored.subject, roles=roles, templates=list(templates), ceiling=worker.settings.resources
    )
    shared = project.check_commands if request.checks is None else request.checks
    await asyncio.to_thread(_validate, stored, ground, shared)
    chosen = {
        step.id: with_acceptance(
            templates[step.template or request.template], project, step.acceptance_criteria, step.goal
        )
        for step in plan.steps
    }
    pipeline, agents = _compose(plan, chosen, project)
    notices = await dirty_checkout_notices(mirror.repo, base)
    if stored.subject != "data":
        current = {f"{item.path}@{item.blob}" for item in await trees.items(mirror.git, base)}
        cited = (
            claim for step in plan.steps for claim in step.claims if "@" in claim and claim not in current
        )
        stale = sorted({claim.rpartition("@")[0] for claim in cited})
        if stale:
            notices.append(f"these files have changed since the plan cited them: {listing(stale)}")
    mode: DeliveryMode = "pr" if worker.settings.granted(None, request.deliver) == "pr" else "manual"
    if mode != request.deliver:
        notices.append(f"the worker's policy makes this delivery {mode}")
    member = Member(repo=mirror.repo, base=base, branch=await mirror.branch(request.base))
    agents, skills = await with_skills(mirror, member, agents)
    resolved = ResolvedRequest(
        members=[member],
        skills=skills,
        project=project,
        pipeline=pipeline,
        agents=agents,
        checks=list(dict.fromkeys([*shared, *(check for step in plan.steps for check in step.checks)])),
        environment=environment_of(project, request.setup),
        variables={},
        budget=request.budget.over(project.budget),
        notices=notices,
        mode=mode,
        origin=origin,
    )
    where = "\n\n" + catalog.note("data_folder", folder=stored.location) if stored.subject == "data" else ""
    jobs = [
        ScheduledStep(
            id=s.id,
            title=s.title,
            task=task_of(plan, s) + where,
            needs=s.depends_on,
            checks=list(dict.fromkeys([*shared, *s.checks])),
            resources=s.resources,
        )
        for s in plan.steps
    ]
    summary = "\n\n".join(
        [plan.title, plan.summary, "\n".join(f"- {step.id}: {step.title}" for step in plan.steps)]
    )
    admission = await freeze_definition(worker, opening, resolved, summary, "plan", request.unattended)
    admission.definition = admission.definition.but(
        execution=Execution(jobs=jobs, concurrency=request.concurrency, capacity=ground.ceiling),
        briefing=Briefing(goal=stored.goal, statements=stored.statements),
    )
    admission.plan = stored.id
    return admission


def _validate(stored: StoredPlan, ground: PlanRules, shared: list[str]) -> None:
    """Check the plan again, since roles, templates and the resource ceiling may have changed.

    Claims are not checked.
    """
    unclaimed = stored.plan.but(steps=[step.but(claims=[]) for step in stored.plan.steps])
    issues = check_plan(unclaimed.model_dump(exclude_defaults=True), ground, Citable({}), {}).issues
    lines = [f"{issue.path}: {issue.message}; {issue.hint}" for issue in issues]
    if not shared and (unchecked := [step.id for step in stored.plan.steps if not step.checks]):
        lines.append(f"nothing checks {listing(unchecked)}; run `towpath init`, or give --check COMMAND")
    if lines:
        raise InvalidInput(f"plan {stored.id} cannot run here: {'; '.join(lines)}", "invalid_plan")


def _compose(plan: Plan, chosen: dict[str, Pipeline], project: Project) -> tuple[Pipeline, dict[str, Agent]]:
    ending = load_pipeline("execution.yaml", catalog.text("execution.yaml").encode(), project)
    agents = agents_of(ending, project)
    components = {}
    uses = list[Step]()
    for step in plan.steps:
        template = chosen[step.id]
        name = _step_name(step)
        own = digest(template.model_dump_json())
        whole = Component(variables=template.variables, steps=template.steps)
        for inner, component in {"": whole, **template.components}.items():
            components[_component_name(own, inner)] = component.but(
                steps=rewritten(component.steps, partial(_set_apart, own))
            )
        timers = template.defaults.model_dump(exclude={"retries"})
        uses.append(
            ComponentStep(id=name, kind="component", use=_component_name(own, ""), next="end", **timers)
        )
        cast = everywhere(template, played_by({"coder": step.role or "coder"}))
        agents |= {f"{STEPS}/{name}/{path}": agent for path, agent in agents_of(cast, project).items()}
    steps = [MapStep(id=STEPS, kind="map", over=[], steps=uses), *ending.steps]
    whole_plan = ending.but(steps=steps, components=components, max_transitions=limits.TRANSITIONS)
    with_specs = [template for template in chosen.values() if template.archive]
    if with_specs:
        asks = any(one.archive != _BY_VARIABLE or one.variables.get("spec_path") for one in with_specs)
        whole_plan = whole_plan.but(archive=_ARCHIVE if asks else _IF_THE_PROJECT_ASKS)
    return whole_plan, agents


def _step_name(step: PlanStep) -> str:
    if re.match("[A-Za-z]", step.id) and step.id != "end":
        return step.id
    return f"s--{step.id}"


def _component_name(template: str, name: str) -> str:
    return f"c{digest(template, name)[:12]}"


def _set_apart(template: str, step: Step) -> Step:
    """Rename the component that a step uses, so that two templates' components cannot collide."""
    if isinstance(step, ComponentStep):
        return step.but(use=_component_name(template, step.use))
    return step
