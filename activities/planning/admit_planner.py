"""Admitting a planner run: what the host knows about the subject, and the brief that says so."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from towpath import catalog
from towpath.activities.admission.freeze_definition import Admission
from towpath.activities.context import WorkerContext
from towpath.activities.planning.subjects.protocol import SUBJECTS, Subject
from towpath.activities.workspace.instructions import find_instructions
from towpath.contracts import limits
from towpath.contracts.errors import Error, NotFound, TowpathError, error_for
from towpath.contracts.pipeline.definition import Author, Definition
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.pipeline.steps import AgentStep, ApprovalStep
from towpath.contracts.planner.rules import (
    PLANNER_ROLE,
    PLANNER_STEP,
    Inventory,
    Knowledge,
    Planning,
    PlanRules,
    Profile,
    knowledge_of,
)
from towpath.contracts.plans import PlanRequest, StoredPlan
from towpath.contracts.run.statements import Briefing, Statement
from towpath.contracts.temporal.activity_stubs import OpenRequest
from towpath.contracts.text import encodable, preview
from towpath.language.loading import canonical_hash
from towpath.language.roles import agents_of, as_planner, roles_for
from towpath.store.facts import Facts

log = structlog.get_logger()

_SHOWN_ITEMS = 100
_SHOWN_FACTS = 300
_LOOKUP_SECONDS = 20
# Above what the search guard lets happen, which has the first word on repeats.
_REPEATS = 10


async def admit_planner(worker: WorkerContext, opening: OpenRequest, request: PlanRequest) -> Admission:
    facts = Facts(opening.run)
    subject = await SUBJECTS[request.subject].pin(worker, request, facts)
    parent, failure = await _parent(worker, request, subject)
    knowledge = await _knowledge(worker, subject)
    roles = {name: role for name, role in roles_for(subject.project).items() if role.access == "write"}
    inventories = [
        Inventory(name="roles", items=[f"{name}: {role.description or ''}" for name, role in roles.items()]),
        Inventory(name="templates", items=[f"{name}: {text}" for name, text in subject.templates.items()]),
        *[await _look_up(name, look) for name, look in subject.inventories().items()],
    ]
    ground = PlanRules(
        subject=request.subject,
        roles=list(roles),
        templates=list(subject.templates),
        ceiling=worker.settings.resources,
        inventories=inventories,
    )
    brief = _brief(request, subject, knowledge, ground, parent)
    planning = Planning(
        ground=ground,
        snapshot=subject.version,
        parent=request.parent,
        facts=knowledge.profile.facts if knowledge.profile else [],
        prompt=facts.blob(encodable(brief).encode()),
        templates={step.id: step.template for step in parent.plan.steps if step.template} if parent else {},
        timeout=request.timeout,
    )
    step = AgentStep(
        id=PLANNER_STEP,
        kind="agent",
        role=PLANNER_ROLE,
        model=request.model,
        max_turns=request.max_turns,
        max_repeats=_REPEATS,
    )
    approval = ApprovalStep(id="approve", kind="approval", prompt="{{ steps.plan.output.shown }}")
    pipeline = Pipeline(
        version=1, id="planner", steps=[step, approval] if request.subject == "idea" else [step]
    )
    (agent,) = agents_of(pipeline, subject.project).values()
    definition = Definition(
        pipeline=pipeline,
        hash=canonical_hash(pipeline),
        agents={step.id: as_planner(agent)},
        checks=[],
        environment=Environment(),
        task=request.goal,
        variables={},
        source=subject.source,
        author=Author(name="Towpath", email="towpath@localhost", date=opening.at),
        planning=planning,
        instructions=await find_instructions(
            worker.settings.home, subject.source.parts if request.subject == "repository" else [], opening.at
        ),
        briefing=Briefing(
            statements=[
                *(parent.statements if parent else []),
                *(Statement(kind="constraint", text=text) for text in request.constraints),
                *(Statement(kind="note", text=text) for text in request.notes),
            ]
        ),
    )
    sizes = {
        name: sum(map(len, getattr(request, name))) for name in ("goal", "notes", "constraints", "results")
    }
    sizes |= {"brief": len(brief), "parent_steps": len(parent.plan.steps) if parent else 0}
    listed = {
        inventory.name: None if inventory.failure else len(inventory.items) for inventory in inventories
    }
    log.info("planner started", run=opening.run, profile=knowledge.status, sizes=sizes, inventories=listed)
    return Admission(
        definition, request.budget.over(subject.project.budget), facts, "planner", failure=failure
    )


async def _parent(
    worker: WorkerContext, request: PlanRequest, subject: Subject
) -> tuple[StoredPlan | None, Error | None]:
    try:
        parent = await worker.store.plans.get(request.parent) if request.parent else None
    except NotFound as missing:
        return None, error_for("invalid_parent", missing.message)
    if parent and parent.location != subject.source.repo:
        return None, error_for("invalid_parent", f"plan {parent.id} belongs to another project")
    return parent, None


async def _knowledge(worker: WorkerContext, subject: Subject) -> Knowledge:
    """A profile that takes long is finished in the background, for the next planner."""
    plans = worker.store.plans
    project = subject.source.repo
    version = subject.version

    async def make() -> None:
        try:
            profile = Profile(
                version=version, status="ready", facts=[preview(one, 2000) for one in await subject.profile()]
            )
        except Exception as error:  # A broken profiler must not stop a plan.
            profile = Profile(version=version, status="failed", failure=_reason(error))
        await plans.save_profile(project, profile)

    if (
        worker.settings.profiling
        and knowledge_of(await plans.profiles(project, version), version).status != "ready"
    ):
        await plans.save_profile(project, Profile(version=version, status="pending"))
        stored = await plans.profiles(project, version)
        making = worker.in_flight.aside(f"profile {project} {version}", make)
        if not worker.settings.profile_wait:
            return knowledge_of(stored, version)
        await asyncio.wait([making], timeout=worker.settings.profile_wait)
    return knowledge_of(await plans.profiles(project, version), version)


async def _look_up(name: str, look: Callable[[], Awaitable[list[str]]]) -> Inventory:
    try:
        async with asyncio.timeout(_LOOKUP_SECONDS):
            return Inventory(
                name=name, items=[preview(item, 300) for item in (await look())[: limits.DATA_FILES]]
            )
    except (TowpathError, OSError, ValueError) as error:
        return Inventory(name=name, failure=_reason(error))


def _reason(error: Exception) -> str:
    return preview(str(error) or type(error).__name__, 300)


def _brief(
    request: PlanRequest, subject: Subject, knowledge: Knowledge, ground: PlanRules, parent: StoredPlan | None
) -> str:
    def bullets(items: list[str], most: int) -> str:
        more = [catalog.note("more_in_lookup", count=len(items) - most)] if len(items) > most else []
        return "\n".join(f"- {item}" for item in [*items[:most], *more]) or "(none)"

    profile = knowledge.profile or Profile(version="", status="pending")
    status = catalog.note(
        f"profile_{knowledge.status}", version=profile.version[:12], failure=profile.failure
    )
    sections = {"Goal": request.goal}
    if request.subject == "idea":
        sections["A new product"] = catalog.note("idea")
    for title, given in (
        ("Notes", request.notes),
        ("Constraints", request.constraints),
        ("Earlier results", request.results),
    ):
        if given:
            sections[title] = bullets(given, len(given))
    if parent:
        sections["Parent plan"] = (
            f"{catalog.note('revise')}\n{parent.plan.model_dump_json(exclude_defaults=True, indent=1)}"
        )
    if profile.facts:
        status += f"\n{bullets(profile.facts, _SHOWN_FACTS)}"
    sections[f"Profile of the {request.subject}: {knowledge.status}"] = status
    sections["The project's checks"] = bullets(subject.project.check_commands, _SHOWN_ITEMS)
    for inventory in ground.inventories:
        if inventory.failure:
            sections[f"Inventory of {inventory.name}"] = catalog.note(
                "lookup_failed", failure=inventory.failure
            )
        else:
            sections[f"Inventory of {inventory.name}"] = bullets(inventory.items, _SHOWN_ITEMS)
    sections["Resource ceiling for a step"] = ground.ceiling.model_dump_json()
    return "\n\n".join(f"## {title}\n{text}" for title, text in sections.items())
