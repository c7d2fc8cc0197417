"""A folder of CSV, TSV and Parquet files, as a planner's subject."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from towpath.activities.context import WorkerContext
from towpath.activities.workspace.git.user_repo import EMPTY_COMMIT
from towpath.activities.workspace.sandbox.toolchains import environment
from towpath.contracts import limits
from towpath.contracts.base import digest
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.pipeline.project import Project
from towpath.contracts.planner.rules import PlanRules
from towpath.contracts.plans import Issue, PlanRequest, PlanStep
from towpath.contracts.run.workspace import Snapshot, Source
from towpath.contracts.text import preview, suggest
from towpath.language.encoding import text_of
from towpath.store.facts import Facts

_TABLES = (".csv", ".tsv", ".parquet")
_PACKAGES = "installed packages"
_LIST_PACKAGES = (
    "import importlib.metadata as m; print(*sorted({f'{d.name} {d.version}' "
    "for d in m.distributions()}), sep='\\n')"
)
_SHOWN_BYTES = 32 * limits.KIB
_SHOWN_FILES = 1000


@dataclass
class DataFolder:
    source: Source
    version: str
    project: Project
    templates: dict[str, str]
    sizes: dict[str, int]

    @classmethod
    async def pin(cls, worker: WorkerContext, request: PlanRequest, facts: Facts) -> Self:
        """The planner's tools get the start of each text file; the data itself stays where it is."""
        folder = Path(request.location)
        if not folder.is_absolute() or not folder.is_dir() or request.base:
            raise InvalidInput(
                f"{preview(request.location, 300)} is no folder that the worker can "
                "see; data takes an absolute path, and no base"
            )
        folder = folder.resolve()
        files = await asyncio.to_thread(_files, folder)
        if not any(map(_is_table, files)):
            raise InvalidInput(f"{folder} holds no CSV, TSV or Parquet file")
        empty = Snapshot(commit=EMPTY_COMMIT, tree="")
        source = Source(repo=str(folder), base=EMPTY_COMMIT, origin=empty, family=facts.family)
        snapshots = worker.snapshots(source)
        await snapshots.ensure()
        shown = sorted(files, key=lambda name: not _is_table(name))[:_SHOWN_FILES]
        with snapshots.scratch() as (git, _):
            assert git.cwd
            await asyncio.to_thread(_copy_heads, folder, git.cwd, shown)
            await git("add", "--all", "--force")
            origin = await snapshots.commit(await git.text("write-tree"), empty, facts)
        version = digest({name: (info.st_size, info.st_mtime_ns) for name, info in files.items()})
        return cls(
            source.but(origin=origin),
            version,
            Project(),
            {},
            {name: info.st_size for name, info in files.items()},
        )

    async def profile(self) -> list[str]:
        try:
            from towpath.activities.planning.subjects.tables import describe
        except ImportError:
            raise Refused(
                "the worker has no DuckDB; run `pip install '.[data]'` in its Towpath checkout"
            ) from None
        tables = [name for name in self.sizes if _is_table(name)]
        facts = [
            f"{len(tables)} tables in {self.source.repo}. Your tools see only the first 32 KiB of each file."
        ]
        for name in tables[: limits.PROFILED_TABLES]:
            facts += await asyncio.to_thread(describe, Path(self.source.repo, name), name)
        return facts + [f"{name}: not profiled" for name in tables[limits.PROFILED_TABLES :]]

    def inventories(self) -> dict[str, Callable[[], Awaitable[list[str]]]]:
        return {_PACKAGES: _packages, "reference files": self._references}

    async def _references(self) -> list[str]:
        return [f"{name} ({size:,} bytes)" for name, size in self.sizes.items() if not _is_table(name)]

    @staticmethod
    def issues(step: PlanStep, ground: PlanRules) -> Iterator[Issue]:
        """An analysis has no network, so it can use only what is installed. An unknown inventory forbids nothing."""
        inventory = next(
            (
                inventory
                for inventory in ground.inventories
                if inventory.name == _PACKAGES and not inventory.failure
            ),
            None,
        )
        installed = [_package_name(item) for item in inventory.items] if inventory else []
        for index, package in enumerate(step.packages):
            if inventory and (name := _package_name(package)) not in installed:
                message = f'"{preview(package)}" is not installed'
                yield Issue(
                    path=f"packages[{index}]",
                    code="unknown_package",
                    message=message,
                    hint=suggest(name, installed),
                )


def _is_table(name: str) -> bool:
    return name.lower().endswith(_TABLES)


def _package_name(text: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", text.strip())[0]).lower()


async def _packages() -> list[str]:
    """List the packages of the Python that a step's commands will find."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        "python3", "-I", "-c", _LIST_PACKAGES, env=environment(os.devnull, ""), stdout=pipe, stderr=pipe
    )
    out, _ = await process.communicate()
    if process.returncode:
        raise ValueError("python3 could not list its packages")
    return out.decode(errors="replace").splitlines()


def _files(folder: Path) -> dict[str, os.stat_result]:
    """List the folder's files. Hidden files may be secrets and links may lead anywhere, so both are left out."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for file in (Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$"))):
            if file.is_file() and not file.is_symlink():
                found[str(file.relative_to(folder))] = file.stat()
        if len(found) > limits.DATA_FILES:
            raise InvalidInput(f"{folder} holds over {limits.DATA_FILES:,} files; name a folder within it")
    return found


def _copy_heads(folder: Path, copy: Path, names: list[str]) -> None:
    for name in names:
        try:
            with (folder / name).open("rb") as file:
                head = file.read(_SHOWN_BYTES + 1)
        except OSError:
            continue
        text = text_of(head)
        if "\0" in text or name.lower().endswith(".parquet"):
            text = "[A binary file. See the profile.]\n"
        elif len(head) > _SHOWN_BYTES:
            text = text.rpartition("\n")[0] + "\n[The file goes on.]\n"
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_bytes(text.encode())
