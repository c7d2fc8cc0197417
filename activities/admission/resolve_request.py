"""Reading a start request against its repository. Nothing is stored, so a dry run does this too."""

import asyncio
import json
import re
from dataclasses import dataclass, field
from typing import Any, get_args

from pydantic import JsonValue

from towpath import catalog
from towpath.activities.admission.acceptance import with_acceptance
from towpath.activities.admission.origin import Origin, origin_of
from towpath.activities.admission.pull_request_base import fetch_pull
from towpath.activities.admission.repo_config import RepoConfig, dirty_checkout_notices, pin_repo_config
from towpath.activities.admission.skills import with_skills
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.patterns import anchored
from towpath.contracts.delivery import SCORE_STEP
from towpath.contracts.errors import InvalidInput
from towpath.contracts.money import Budget
from towpath.contracts.names import LEARN
from towpath.contracts.pipeline.applicability import Work
from towpath.contracts.pipeline.definition import BasePullRequest
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.project import Environment, Project
from towpath.contracts.pipeline.steps import AgentStep, VerifyStep
from towpath.contracts.requests import DeliveryMode, StartRequest
from towpath.contracts.roles import Agent, Skill
from towpath.contracts.run.routing import END
from towpath.contracts.run.statements import Briefing
from towpath.contracts.run.workspace import Member
from towpath.contracts.text import listing, preview, suggest
from towpath.language.loading import recast
from towpath.language.roles import agents_of
from towpath.language.uses import reads
from towpath.store import Store

_KINDS = {
    str: "text",
    bool: "true or false",
    int: "a number",
    float: "a number",
    list: "a JSON list",
    dict: "a JSON object",
}


@dataclass(frozen=True)
class ResolvedRequest:
    members: list[Member]
    project: Project
    pipeline: Pipeline
    agents: dict[str, Agent]
    checks: list[str]
    environment: Environment
    variables: dict[str, JsonValue]
    budget: Budget
    notices: list[str]
    mode: DeliveryMode = "manual"
    skills: list[Skill] = field(default_factory=list)
    work: list[Work] = field(default_factory=list)
    pull: BasePullRequest | None = None
    trusted: list[Member] = field(default_factory=list)
    """Where instructions for agents are read, if not in `members`: a pull request's author must not write them."""
    origin: Origin = field(default_factory=Origin)


def environment_of(project: Project, setup: list[str] | None) -> Environment:
    own = {name: value for name, value in project if name in Environment.model_fields}
    own["setup_network"] = True if project.setup_network is None else project.setup_network
    own["reports"] = project.reports
    own["granted"] = project.setup_network is True
    return Environment(**own if setup is None else own | {"setup": setup})


async def resolve_request(
    settings: WorkerSettings,
    request: StartRequest,
    briefing: Briefing | None = None,
    store: Store | None = None,
) -> ResolvedRequest:
    repos = [request.repo] if isinstance(request.repo, str) else request.repo
    pinned = [
        await pin_repo_config(settings.home, repo, request.base, request.working_configuration)
        for repo in repos
    ]
    (mirror, base, files) = pinned[0]
    origin = Origin()
    if store and len(repos) == 1:
        origin = await origin_of(store, mirror, base, request.stands_on or request.follows)
        files = files.as_people_left_them(origin)
        pinned = [(mirror, base, files)]
    projects = [await one.project() for _, _, one in pinned]
    members = [
        Member(
            folder=_folder(one.repo) if len(repos) > 1 else "",
            repo=one.repo,
            base=commit,
            branch=request.into or await one.branch(request.base),
        )
        for one, commit, _ in pinned
    ]
    pull = None
    trusted = members
    if request.pull:
        if len(members) > 1 or request.base or request.follows:
            raise InvalidInput("a run on a pull request takes one repository and no base")
        # Its Towpath files stay those read above: whoever opened it must not choose the commands.
        pull, branch = await fetch_pull(settings, mirror, request.pull)
        members = [members[0].but(base=pull.head, branch=branch)]
        if branch is None:
            origin = Origin(trusted_base=origin.trusted_base or base, by_strangers=True)
        elif store:
            origin = await origin_of(store, mirror, pull.head, None)
    if len({member.folder for member in members}) < len(members):
        raise InvalidInput("each repository gets a folder of its own name, and two of these have the same")
    project = _together(projects, members) if len(members) > 1 else projects[0]
    if request.upstream:
        project = project.but(pull_request=project.pull_request.but(upstream=True))
    pipeline = await asyncio.to_thread(
        recast, await files.pipeline(request.pipeline, project), project, request.roles
    )
    if briefing:
        pipeline = with_acceptance(pipeline, project, briefing.criteria, request.task)
    package = await _package(mirror, base, files, request)
    if package and package.checks:
        project = project.but(checks=package.checks, known_failures=package.known_failures)
    checks = project.check_commands if request.checks is None else request.checks
    if briefing:
        checks = list(dict.fromkeys([*checks, *briefing.checks]))
    for path, step in pipeline.walk():
        if isinstance(step, VerifyStep) and step.enabled and not (step.commands or checks):
            raise InvalidInput(
                f'step "{path}" runs the project\'s checks, and {mirror.repo} has none; '
                "run `towpath init`, or give --check COMMAND",
                "invalid_project",
            )
    _check_wants(pipeline, project, request)
    wanted_mode: DeliveryMode = "pr" if request.follows else request.deliver
    mode = settings.granted(request.caller, wanted_mode)
    if mode in ("auto", "dry-run") and LEARN in (request.pipeline, pipeline.id):
        raise InvalidInput("what `learn` proposes is for a person to merge; deliver it as manual or pr")
    if mode in ("auto", "dry-run"):
        scoring = AgentStep(
            id=SCORE_STEP,
            kind="agent",
            role="scorer",
            prompt=catalog.note("score"),
            next={"error": END, "blocked": END},
        )
        pipeline = pipeline.but(steps=[*pipeline.steps, scoring])
    notices = [
        notice for member in members for notice in await dirty_checkout_notices(member.repo, member.base)
    ]
    if mode != wanted_mode:
        notices.append(f"the worker's policy makes this delivery {mode}")
    kinds = {kind: kind for kind in get_args(Work)} | project.services
    unknown = [name for name in request.services if name not in kinds]
    if unknown:
        notices.append(
            f"towpath.yaml has no service {listing(unknown)}, so no step is skipped for its kind of work"
        )
    agents, skills = await with_skills(mirror, members[0].but(base=base), agents_of(pipeline, project))
    if request.model:
        agents = {path: agent.but(model=request.model, model_template=None) for path, agent in agents.items()}
    return ResolvedRequest(
        skills=skills,
        pull=pull,
        trusted=trusted,
        origin=origin,
        work=[] if unknown else sorted({kinds[name] for name in request.services}),
        members=members,
        project=project,
        pipeline=pipeline,
        agents=agents,
        checks=checks,
        environment=environment_of(project, request.setup).but(scope=request.scope or ""),
        variables=overridden(pipeline.variables, request.variables),
        budget=request.budget.over(pipeline.budget.over(project.budget)).explicit(),
        notices=notices,
        mode=mode,
    )


def _check_wants(pipeline: Pipeline, project: Project, request: StartRequest) -> None:
    wanted = {name for _, step in pipeline.walk() if step.enabled for name in reads(step)}
    if "recipe" in wanted and project.environment is None:
        message = f"{pipeline.id} deploys, and towpath.yaml has no `environment`; `towpath init --analyse` drafts one"
        raise InvalidInput(message, "invalid_project")
    if "pull" in wanted and request.pull is None:
        raise InvalidInput(f"{pipeline.id} works on a pull request; name it with --pull NUMBER")


def _folder(repo: str) -> str:
    return (
        re.sub(r"[^\w.-]", "-", re.split("[/:]", repo.rstrip("/"))[-1].removesuffix(".git")).strip(".")
        or "repo"
    )


def _together(projects: list[Project], members: list[Member]) -> Project:
    """Merge several projects into one. Commands run in their repository's folder; the rest comes from the first."""
    patterns = ("cache", "exclude", "protect", "allow_credentials")
    merged: dict[str, list[Any]] = {
        key: []
        for key in (
            "setup",
            "checks",
            "setup_inputs",
            "pass_env",
            "known_failures",
            "toolchains",
            "format",
            *patterns,
        )
    }
    for project, member in zip(projects, members, strict=True):
        enter = f"cd ./{member.folder} || exit\n"
        merged["setup"] += [enter + command for command in project.setup]
        merged["checks"] += [
            enter + one
            if isinstance(one, str)
            else one.but(run=enter + one.run, report=f"{member.folder}/{one.report}")
            for one in project.checks
        ]
        merged["format"] += [enter + command for command in project.format]
        merged["toolchains"] += project.toolchains
        merged["known_failures"] += project.known_failures
        merged["setup_inputs"] += [f"{member.folder}/{glob}" for glob in project.setup_inputs]
        merged["pass_env"] += project.pass_env
        for key in patterns:
            for pattern in getattr(project, key):
                merged[key].append(pattern if pattern.startswith("~/") else anchored(member.folder, pattern))
    processes = {
        f"{member.folder}/{name}": process.but(
            command=f"cd ./{member.folder} || exit\n{process.command}",
            ready=process.ready and f"cd ./{member.folder} || exit\n{process.ready}",
        )
        for project, member in zip(projects, members, strict=True)
        for name, process in project.processes.items()
    }
    if len({project.image for project in projects} - {None}) > bool(projects[0].image):
        raise InvalidInput(
            "all commands run in the first repository's `image`, and a later one names another"
        )
    networks = [project.setup_network for project in projects if project.setup]
    strictest = min(networks, key=[False, "packages", None, True].index, default=projects[0].setup_network)
    return projects[0].but(**merged, processes=processes, setup_network=strictest)


async def _package(mirror: Mirror, base: str, files: RepoConfig, request: StartRequest) -> Project | None:
    if not request.scope:
        return None
    if (
        not isinstance(request.repo, str)
        or (await mirror.git.run("cat-file", "-t", f"{base}:{request.scope}")).stdout != b"tree\n"
    ):
        raise InvalidInput(
            f"the scope {request.scope} must be a folder of the base commit, in a run on one repository"
        )
    return await files.project(f"{request.scope}/")


def overridden(variables: dict[str, JsonValue], changes: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for name in changes.keys() - variables.keys():
        raise InvalidInput(f'the pipeline has no variable "{name}"; {suggest(name, variables)}')
    typed = dict(changes)
    for name, value in changes.items():
        wanted = _KINDS.get(type(variables[name]))
        given = _KINDS.get(type(value))
        if wanted == "text" and given in ("a number", "true or false"):
            typed[name] = json.dumps(value)
        elif wanted and given and wanted != given:
            raise InvalidInput(
                f'the variable "{name}" takes {wanted}, like its default {preview(json.dumps(variables[name]), 60)}'
            )
    return variables | typed
