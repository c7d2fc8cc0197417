"""A repository's base commit, and the Towpath files that go with it."""

import asyncio
import contextlib
from pathlib import Path

from towpath import catalog
from towpath.activities.admission.origin import Origin
from towpath.activities.workspace.git import trees, user_repo
from towpath.activities.workspace.git.mirror import Mirror
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.project import Project
from towpath.contracts.requests import PipelineFile
from towpath.language import loading
from towpath.language.uses import reads


class RepoConfig:
    """A repository's Towpath files: a checkout's as they are on disk, or a commit's."""

    def __init__(self, mirror: Mirror, commit: str | None) -> None:
        self._mirror = mirror
        self._commit = commit

    def as_people_left_them(self, origin: Origin) -> "RepoConfig":
        """An agent's unmerged edits of these files must not choose a later run's commands, roles or network."""
        return RepoConfig(self._mirror, origin.trusted_base) if self._commit and origin.trusted_base else self

    async def read(self, path: str) -> bytes | None:
        if self._commit:
            found = await trees.read_file(self._mirror.git, self._commit, path, limits.FILE_BYTES + 1)
            return found[1].stdout if found else None
        file = Path(self._mirror.repo, path)
        if not file.is_file():
            return None
        with file.open("rb") as stream:
            return stream.read(limits.FILE_BYTES + 1)

    async def project(self, folder: str = "") -> Project:
        for name in loading.PROJECT_FILES:
            content = await self.read(folder + name)
            if content is not None:
                return await asyncio.to_thread(loading.load_project, content, folder + name)
        if self._commit and user_repo.is_checkout(self._mirror.repo):
            # The file that `init` wrote is often not committed, or is newer than the base.
            return await RepoConfig(self._mirror, None).project(folder)
        return Project()

    async def pipelines(self) -> dict[str, str]:
        """Give the path of each of the repository's own pipelines, by name."""
        folder = loading.PIPELINE_FOLDER
        if self._commit:
            real = await trees.follow_links(self._mirror.git, self._commit, folder) or folder
            paths = await self._mirror.git.paths("ls-tree", "-z", "--name-only", self._commit, f"{real}/")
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
        """Give the pipelines that a plan's step can use: all but those that start from a pull request."""
        found = {}
        for name in dict.fromkeys([*catalog.pipelines(), *await self.pipelines()]):
            with contextlib.suppress(InvalidInput):
                found[name] = await self.pipeline(name, project)
        return {
            name: pipeline
            for name, pipeline in found.items()
            if not (pipeline.internal or any("pull" in reads(step) for _, step in pipeline.walk()))
        }


async def pin_repo_config(
    home: Path, repo: str, base: str | None, working: bool = False
) -> tuple[Mirror, str, RepoConfig]:
    mirror = Mirror(home, await user_repo.locate(repo))
    commit = await mirror.pin(base)
    return (
        mirror,
        commit,
        RepoConfig(mirror, None if user_repo.is_checkout(mirror.repo) and (working or not base) else commit),
    )


async def dirty_checkout_notices(repo: str, base: str) -> list[str]:
    if not await user_repo.is_dirty(repo):
        return []
    return [
        f"{repo} has uncommitted changes; they are left alone, and the run starts from commit {base[:10]}"
    ]
