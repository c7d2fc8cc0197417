"""Reading a start request against its repository. Nothing is stored, so a dry run does this too."""

import asyncio
import contextlib
import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from towpath import catalog
from towpath.activities.git import sources
from towpath.activities.git.sources import Mirror
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput
from towpath.contracts.money import Budget
from towpath.contracts.pipeline import Pipeline
from towpath.contracts.project import Environment, Project
from towpath.contracts.requests import PipelineFile, StartRequest
from towpath.contracts.roles import Agent
from towpath.contracts.steps import VerifyStep
from towpath.contracts.text import preview, suggest
from towpath.language import loading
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
    repo: str
    base: str
    pipeline: Pipeline
    agents: dict[str, Agent]
    checks: list[str]
    environment: Environment
    variables: dict[str, JsonValue]
    budget: Budget
    notices: list[str]


class Configuration:
    """A repository's Towpath files: a checkout's as they are on disk, or a commit's."""

    def __init__(self, mirror: Mirror, commit: str | None) -> None:
        self._mirror = mirror
        self._commit = commit

    async def read(self, path: str) -> bytes | None:
        if self._commit:
            reply = await self._mirror.git.attempt(
                "cat-file", "blob", f"{self._commit}:{path}", most=limits.FILE_BYTES + 1
            )
            return None if reply.code else reply.out
        file = Path(self._mirror.repo, path)
        if not file.is_file():
            return None
        with file.open("rb") as stream:
            return stream.read(limits.FILE_BYTES + 1)

    async def project(self) -> Project:
        for name in loading.PROJECT_FILES:
            if (content := await self.read(name)) is not None:
                return await asyncio.to_thread(loading.load_project, content, name)
        return Project()

    async def pipelines(self) -> dict[str, str]:
        """Each one's path, by name."""
        folder = loading.PIPELINE_FOLDER
        if self._commit:
            paths = await self._mirror.git.paths("ls-tree", "-z", "--name-only", self._commit, f"{folder}/")
        else:
            paths = [f"{folder}/{file.name}" for file in sorted(Path(self._mirror.repo, folder).glob("*"))]
        return {Path(path).stem: path for path in paths if path.endswith(loading.SUFFIXES)}

    async def pipeline(self, wanted: str | PipelineFile, project: Project) -> Pipeline:
        if isinstance(wanted, PipelineFile):
            return await asyncio.to_thread(loading.load_pipeline, wanted.name, wanted.content(), project)
        own = await self.pipelines()
        if wanted in own:
            return await asyncio.to_thread(
                loading.load_pipeline, own[wanted], await self.read(own[wanted]) or b"", project
            )
        return await asyncio.to_thread(loading.named_pipeline, wanted, project, list(own))

    async def templates(self, project: Project) -> dict[str, Pipeline]:
        """The pipelines that a plan's step can use. Those with a spec folder would overwrite each other's."""
        found = {}
        for name in dict.fromkeys([*catalog.pipelines(), *await self.pipelines()]):
            with contextlib.suppress(InvalidInput):
                found[name] = await self.pipeline(name, project)
        return {name: pipeline for name, pipeline in found.items() if pipeline.archive is None}


async def configuration_of(home: Path, repo: str, base: str | None) -> tuple[Mirror, str, Configuration]:
    mirror = Mirror(home, await sources.locate(repo))
    commit = await mirror.pin(base)
    return (
        mirror,
        commit,
        Configuration(mirror, None if sources.is_checkout(mirror.repo) and not base else commit),
    )


async def notices_on(repo: str, base: str) -> list[str]:
    if not await sources.is_dirty(repo):
        return []
    return [
        f"{repo} has uncommitted changes; they are left alone, and the run starts from commit {base[:10]}"
    ]


def environment_of(project: Project, setup: list[str] | None) -> Environment:
    own = project.model_dump(include=set(Environment.model_fields))
    return Environment(**own if setup is None else own | {"setup": setup})


async def study(home: Path, request: StartRequest) -> Study:
    mirror, base, files = await configuration_of(home, request.repo, request.base)
    repo, project = mirror.repo, await files.project()
    pipeline = await files.pipeline(request.pipeline, project)
    checks = project.checks if request.checks is None else request.checks
    for path, step in pipeline.walk():
        if isinstance(step, VerifyStep) and step.enabled and not (step.commands or checks):
            message = (
                f'step "{path}" runs the project\'s checks, and {repo} has none; '
                "run `towpath init`, or give --check COMMAND"
            )
            raise InvalidInput(message, "invalid_project")
    budget = request.budget.over(pipeline.budget.over(project.budget))
    return Study(
        repo=repo,
        base=base,
        pipeline=pipeline,
        agents=agents_of(pipeline, project),
        checks=checks,
        environment=environment_of(project, request.setup),
        variables=overridden(pipeline.variables, request.variables),
        budget=budget.explicit(),
        notices=await notices_on(repo, base),
    )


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
