"""Reading a start request against its repository. Nothing is stored, so a dry run does this too."""

import json
import re
from dataclasses import dataclass

from pydantic import JsonValue

from towpath import catalog
from towpath.activities.configuration import Configuration, configuration_of, notices_on
from towpath.activities.git.sources import Mirror
from towpath.activities.policy import Policy
from towpath.contracts.delivery import SCORE_STEP
from towpath.contracts.errors import InvalidInput
from towpath.contracts.money import Budget
from towpath.contracts.pipeline import Pipeline
from towpath.contracts.project import Environment, Project
from towpath.contracts.requests import StartRequest
from towpath.contracts.roles import Agent
from towpath.contracts.routing import END
from towpath.contracts.state import DeliveryMode
from towpath.contracts.steps import AgentStep, VerifyStep
from towpath.contracts.text import preview, suggest
from towpath.contracts.workspace import Member
from towpath.language.roles import agents_of

_KINDS = {
    str: "text",
    bool: "true or false",
    int: "a number",
    float: "a number",
    list: "a JSON list",
    dict: "a JSON object",
}


@dataclass(frozen=True)
class Study:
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


def environment_of(project: Project, setup: list[str] | None) -> Environment:
    own = project.model_dump(include=set(Environment.model_fields))
    return Environment(**own if setup is None else own | {"setup": setup})


async def study(policy: Policy, request: StartRequest) -> Study:
    repos = [request.repo] if isinstance(request.repo, str) else request.repo
    pinned = [
        await configuration_of(policy.home, repo, request.base, request.working_configuration)
        for repo in repos
    ]
    (mirror, base, files), projects = pinned[0], [await one.project() for _, _, one in pinned]
    members = [
        Member(
            folder=_folder(one.repo) * (len(repos) > 1),
            repo=one.repo,
            base=commit,
            branch=request.into or await one.branch(request.base),
        )
        for one, commit, _ in pinned
    ]
    if len({member.folder for member in members}) < len(members):
        raise InvalidInput("each repository gets a folder of its own name, and two of these have the same")
    project = _together(projects, members) if len(members) > 1 else projects[0]
    pipeline = await files.pipeline(request.pipeline, project)
    checks = await _package_checks(mirror, base, files, request) or project.checks
    checks = checks if request.checks is None else request.checks
    for path, step in pipeline.walk():
        if isinstance(step, VerifyStep) and step.enabled and not (step.commands or checks):
            raise InvalidInput(
                f'step "{path}" runs the project\'s checks, and {mirror.repo} has none; '
                "run `towpath init`, or give --check COMMAND",
                "invalid_project",
            )
    mode = policy.granted(request.caller, "pr" if request.follows else request.deliver)
    if mode in ("auto", "dry-run"):
        scoring = AgentStep(
            id=SCORE_STEP,
            kind="agent",
            role="scorer",
            prompt=catalog.note("score"),
            next={"error": END, "blocked": END},
        )
        pipeline = pipeline.but(steps=[*pipeline.steps, scoring])
    notices = [notice for member in members for notice in await notices_on(member.repo, member.base)]
    notices += [f"the worker's policy makes this delivery {mode}"] * (
        mode != ("pr" if request.follows else request.deliver)
    )
    return Study(
        members=members,
        project=project,
        pipeline=pipeline,
        agents=agents_of(pipeline, project),
        checks=checks,
        environment=environment_of(project, request.setup).but(scope=request.scope or ""),
        variables=overridden(pipeline.variables, request.variables),
        budget=request.budget.over(pipeline.budget.over(project.budget)).explicit(),
        notices=notices,
        mode=mode,
    )


def _folder(repo: str) -> str:
    return (
        re.sub(r"[^\w.-]", "-", re.split("[/:]", repo.rstrip("/"))[-1].removesuffix(".git")).strip(".")
        or "repo"
    )


def _together(projects: list[Project], members: list[Member]) -> Project:
    """Each repository's commands run in its folder. Roles, budget and policy are the first one's."""
    merged: dict[str, list[str]] = {
        key: [] for key in ("setup", "checks", "setup_inputs", "cache", "pass_env", "exclude")
    }
    for project, member in zip(projects, members, strict=True):
        for key in ("setup", "checks"):
            merged[key] += [f"cd ./{member.folder} || exit\n{command}" for command in getattr(project, key)]
        merged["setup_inputs"] += [f"{member.folder}/{glob}" for glob in project.setup_inputs]
        merged["pass_env"] += project.pass_env
        for key, patterns in (
            ("cache", project.cache),
            ("exclude", [*catalog.table("delivery")["never"], *project.exclude]),
        ):
            merged[key] += [
                one if one.startswith("~/") else _anchored(member.folder, one) for one in patterns
            ]
    return projects[0].but(**merged)


def _anchored(folder: str, pattern: str) -> str:
    negation, pattern = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
    return f"{negation}/{folder}/{'' if '/' in pattern.rstrip('/') else '**/'}{pattern.lstrip('/')}"


async def _package_checks(
    mirror: Mirror, base: str, files: Configuration, request: StartRequest
) -> list[str]:
    if not request.scope:
        return []
    if (
        not isinstance(request.repo, str)
        or (await mirror.git.attempt("cat-file", "-t", f"{base}:{request.scope}")).out != b"tree\n"
    ):
        raise InvalidInput(
            f"the scope {request.scope} must be a folder of the base commit, in a run on one repository"
        )
    return (await files.project(f"{request.scope}/")).checks


def overridden(variables: dict[str, JsonValue], changes: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for name in changes.keys() - variables.keys():
        raise InvalidInput(f'the pipeline has no variable "{name}"; {suggest(name, variables)}')
    typed = dict(changes)
    for name, value in changes.items():
        wanted, given = _KINDS.get(type(variables[name])), _KINDS.get(type(value))
        if wanted == "text" and given in ("a number", "true or false"):
            typed[name] = json.dumps(value)
        elif wanted and given and wanted != given:
            raise InvalidInput(
                f'the variable "{name}" takes {wanted}, like its default {preview(json.dumps(variables[name]), 60)}'
            )
    return variables | typed
