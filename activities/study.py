"""Reading a start request against its repository. Nothing is stored, so a dry run does this too."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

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
from towpath.contracts.text import suggest
from towpath.language import loading
from towpath.language.roles import agents_of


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
        return await asyncio.to_thread(loading.load_project, await self.read(loading.PROJECT_FILE))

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


async def study(home: Path, request: StartRequest) -> Study:
    repo = await sources.locate(request.repo)
    mirror = Mirror(home, repo)
    base, notices = await mirror.pin(request.base), []
    files = Configuration(mirror, None if sources.is_checkout(repo) and not request.base else base)
    project = await files.project()
    pipeline = await files.pipeline(request.pipeline, project)
    if await sources.is_dirty(repo):
        notices.append(
            f"{repo} has uncommitted changes; they are left alone, and the run starts from commit {base[:10]}"
        )
    checks = project.checks if request.checks is None else request.checks
    for path, step in pipeline.walk():
        if isinstance(step, VerifyStep) and step.enabled and not (step.commands or checks):
            message = (
                f'step "{path}" runs the project\'s checks, and {repo} has none; '
                "run `towpath init`, or give --check COMMAND"
            )
            raise InvalidInput(message, "invalid_project")
    environment = Environment(
        setup=project.setup if request.setup is None else request.setup,
        setup_inputs=project.setup_inputs,
        cache=project.cache,
        pass_env=project.pass_env,
    )
    budget = request.budget.over(pipeline.budget.over(project.budget))
    return Study(
        repo=repo,
        base=base,
        pipeline=pipeline,
        agents=agents_of(pipeline, project),
        checks=checks,
        environment=environment,
        variables=overridden(pipeline.variables, request.variables),
        budget=budget.but(max_cost=budget.cost_cap or "unlimited"),
        notices=notices,
    )


def overridden(variables: dict[str, JsonValue], changes: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for name in changes.keys() - variables.keys():
        raise InvalidInput(f'the pipeline has no variable "{name}"; {suggest(name, variables)}')
    return variables | changes
