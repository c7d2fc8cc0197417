"""An idea as a planner's subject, and the repository that its approved blueprint becomes."""

import shutil
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from towpath import catalog
from towpath.activities.context import WorkerContext
from towpath.activities.runtime.ownership import confirm_ownership
from towpath.activities.workspace.git import user_repo
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.names import RUN_TRAILER
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.pipeline.project import Project
from towpath.contracts.planner.rendering import as_blueprint, as_chain
from towpath.contracts.planner.rules import PlanRules
from towpath.contracts.plans import Issue, Plan, PlanRequest, PlanStep
from towpath.contracts.run.workspace import Snapshot, Source
from towpath.git import Git
from towpath.store.facts import Facts

MILESTONE_FILE = ".towpath/milestones/1.yaml"


@dataclass
class Idea:
    source: Source
    version: str
    project: Project
    templates: dict[str, str]

    @classmethod
    async def pin(cls, worker: WorkerContext, request: PlanRequest, facts: Facts) -> Self:
        folder = Path(request.location)
        if not folder.is_absolute() or not _is_free(folder):
            raise InvalidInput(
                f"{folder} is not an empty or absent folder; for an existing project, use `towpath plan new`"
            )
        nothing = Snapshot(commit=user_repo.EMPTY_COMMIT, tree=user_repo.EMPTY_TREE)
        source = Source(repo=str(folder.resolve()), base=nothing.commit, origin=nothing, family=facts.family)
        return cls(source, nothing.commit, Project(), {})

    async def profile(self) -> list[str]:
        return ["Nothing exists yet."]

    def inventories(self) -> dict[str, Callable[[], Awaitable[list[str]]]]:
        return {"toolchains": toolchains}

    @staticmethod
    def issues(step: PlanStep, ground: PlanRules) -> Iterator[Issue]:
        return iter(())


async def toolchains() -> list[str]:
    return [program for program in catalog.table("profiling")["toolchains"] if shutil.which(program)]


def _is_free(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))


async def bootstrap(definition: Definition, plan: Plan, run: str) -> None:
    """Make the repository. After a crash it finishes the one that it began, and it never touches another."""
    assert plan.blueprint
    folder = Path(definition.source.repo)
    mark = folder / ".git" / f"towpath-{run}"
    if not mark.exists() and not _is_free(folder) and [path.name for path in folder.rglob("*")] != [".git"]:
        raise Refused(f"{folder} is no longer empty; empty it, then resume", "folder_taken")
    await confirm_ownership()
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()
    name, email = await user_repo.identity(str(folder.parent))
    git = user_repo.signed(Git.sealed(folder / ".git"), definition.author.but(name=name, email=email)).using(
        folder
    )
    await git("init", "--quiet", "--initial-branch=main")
    if (await git.run("rev-parse", "--verify", "--quiet", "HEAD")).code == 0:
        return
    project = Project(setup=plan.blueprint.setup, checks=list(plan.blueprint.checks)).model_dump_json(
        exclude_defaults=True, indent=2
    )
    for path, text in {
        "BLUEPRINT.md": as_blueprint(plan),
        MILESTONE_FILE: as_chain(plan),
        "towpath.yaml": project,
    }.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(f"{text}\n", encoding="utf-8")
    (folder / ".git/index.lock").unlink(missing_ok=True)
    await git("add", "--all")
    await git(
        "commit", "--quiet", "--message", f"Add the blueprint and the first milestone\n\n{RUN_TRAILER}: {run}"
    )
