"""A git repository at one commit, as a planner's subject."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self

from towpath import catalog
from towpath.activities.admission.repo_config import RepoConfig, pin_repo_config
from towpath.activities.context import WorkerContext
from towpath.activities.planning.subjects.idea import toolchains
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.first_snapshot import first_snapshot
from towpath.activities.workspace.git.mirror import Mirror
from towpath.contracts.pipeline.project import Project
from towpath.contracts.planner.rules import PlanRules
from towpath.contracts.plans import Issue, PlanRequest, PlanStep
from towpath.contracts.run.workspace import Snapshot, Source
from towpath.contracts.text import listing
from towpath.language.encoding import text_of
from towpath.language.manifests import at, names, parse_manifest
from towpath.store.facts import Facts


@dataclass
class Repository:
    source: Source
    version: str
    project: Project
    templates: dict[str, str]
    mirror: Mirror

    @classmethod
    async def pin(cls, worker: WorkerContext, request: PlanRequest, facts: Facts) -> Self:
        mirror, base, files = await pin_repo_config(worker.settings.home, request.location, request.base)
        source = Source(
            repo=mirror.repo, base=base, origin=Snapshot(commit=base, tree=""), family=facts.family
        )
        source = source.but(origin=await first_snapshot(worker.snapshots(source), facts, []))
        project = await files.project()
        templates = {name: one.description or "" for name, one in (await files.templates(project)).items()}
        return cls(source, base, project, templates, mirror)

    async def profile(self) -> list[str]:
        known = catalog.table("profiling")
        paths = [PurePosixPath(item.path) for item in await trees.items(self.mirror.git, self.version)]
        languages = Counter(
            known["languages"][path.suffix] for path in paths if path.suffix in known["languages"]
        )
        folders = Counter(
            "/".join(path.parts[:depth]) for path in paths for depth in (1, 2) if len(path.parts) > depth
        )
        instructions = [
            str(path) for path in paths if path.name in known["instructions"] and len(path.parts) <= 3
        ]
        facts = [
            f"{len(paths):,} files. Languages: "
            f"{listing(f'{name} ({count})' for name, count in languages.most_common()) or 'none known'}",
            f"Instruction files: {listing(instructions, 20) or 'none'}",
            f"Files at the root: {listing((str(path) for path in paths if len(path.parts) == 1), 50)}",
            *await self._commands(),
        ]
        return facts + [
            f"Folder {name}/: {count:,} files" for name, count in sorted(folders.most_common(200))
        ]

    async def _commands(self) -> list[str]:
        files = RepoConfig(self.mirror, self.version)
        make = text_of(await files.read("Makefile") or b"").split("\n")
        targets = [
            line.split(":")[0]
            for line in make
            if ":" in line and line.split(":")[0].replace("-", "_").isidentifier()
        ]
        package = parse_manifest("package.json", text_of(await files.read("package.json") or b""))
        scripts = names(at(package, "scripts"))
        found = {"make": targets, "npm run": scripts}
        return [f"Commands for `{program}`: {listing(some, 30)}" for program, some in found.items() if some]

    def inventories(self) -> dict[str, Callable[[], Awaitable[list[str]]]]:
        return {"toolchains": toolchains, "dependencies": self._dependencies}

    async def _dependencies(self) -> list[str]:
        files = RepoConfig(self.mirror, self.version)
        found = []
        for name in ("pyproject.toml", "requirements.txt", "package.json", "Cargo.toml", "go.mod"):
            content = await files.read(name)
            if content:
                found += [f"{one} ({name})" for one in _dependencies_in(name, text_of(content))]
        return found

    @staticmethod
    def issues(step: PlanStep, ground: PlanRules) -> Iterator[Issue]:
        """Find no issues: a step may add any dependency to a repository."""
        return iter(())


def _lines(text: str) -> list[str]:
    return [
        line.strip() for line in text.split("\n") if line.strip() and not line.lstrip().startswith(("#", "-"))
    ]


def _dependencies_in(name: str, text: str) -> list[str]:
    if name == "requirements.txt":
        # A line with a URL may hold a token.
        return [line for line in _lines(text) if "://" not in line]
    if name == "go.mod":
        return [line.removeprefix("require ") for line in _lines(text) if " v" in line and "//" not in line]
    manifest = parse_manifest(name, text)
    if not isinstance(manifest, dict):
        raise ValueError(f"{name} cannot be parsed")
    tables = (
        at(manifest, "project", "dependencies"),
        manifest.get("dependencies"),
        manifest.get("devDependencies"),
    )
    return [one for table in tables for one in names(table)]
