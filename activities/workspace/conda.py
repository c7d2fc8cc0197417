"""A project's `toolchains`: choosing their exact builds from conda-forge, and installing those on a worker."""

import asyncio
import contextlib
import fnmatch
import re
import time
import uuid
from pathlib import Path
from typing import Any

from filelock import AsyncFileLock
from pydantic import ValidationError

from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.git.worktree import remove_tree
from towpath.contracts.base import digest
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.pipeline.project import Builds, Environment
from towpath.contracts.text import listing, preview

_FRESH_FOR = 86_400
"""How long a choice of builds serves other runs, since choosing means reading the channel's index."""


def name_of(spec: str) -> str:
    return re.split("[ =>]", spec)[0]


def check_allowed(settings: WorkerSettings, specs: list[str]) -> None:
    refused = [
        one for one in specs if not any(fnmatch.fnmatch(name_of(one), glob) for glob in settings.toolchains)
    ]
    if refused:
        raise Refused(
            f"toolchains asks for {listing(refused)}, which the worker's TOWPATH_TOOLCHAINS does not allow",
            "not_allowed",
        )


async def with_builds(settings: WorkerSettings, environment: Environment) -> Environment:
    """Freeze the builds. A package or a version that does not exist is refused."""
    specs = environment.toolchains
    if not specs:
        return environment
    check_allowed(settings, specs)
    file = settings.downloads / "toolchains" / f"{digest(specs, _platform())}.json"
    with contextlib.suppress(OSError, ValidationError):
        if time.time() - file.stat().st_mtime < _FRESH_FOR:
            return environment.but(builds=Builds.model_validate_json(file.read_bytes()))
    records = await _solve(settings, specs)
    packages = sorted(f"{one.name.normalized} =={one.version} {one.build}" for one in records)
    builds = Builds(platform=_platform(), packages=packages)
    draft = file.with_name(uuid.uuid4().hex)
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.write_text(builds.model_dump_json())
    draft.rename(file)
    return environment.but(builds=builds)


async def installed(settings: WorkerSettings, environment: Environment) -> Path | None:
    """Give the folder that has the project's toolchains, and fetch them first if this worker lacks them."""
    builds = environment.builds
    if builds is None:
        return None
    check_allowed(settings, environment.toolchains)
    specs = builds.packages
    if builds.platform != _platform():
        # A build is for one kind of machine, so on another only the versions can be the same.
        asked = set(map(name_of, environment.toolchains))
        specs = [spec.rpartition(" ")[0] for spec in specs if name_of(spec) in asked]
    prefix = settings.downloads / "toolchains" / digest(specs)[:12]
    complete = prefix / "complete"
    if not complete.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        async with AsyncFileLock(f"{prefix}.lock"):
            if not complete.exists():
                await _install(settings, specs, prefix)
                complete.touch()
    return prefix


def _platform() -> str:
    import rattler

    return str(rattler.Subdir.current())


async def _solve(settings: WorkerSettings, specs: list[str]) -> list[Any]:
    import rattler
    from rattler.exceptions import InvalidMatchSpecError, SolverError

    try:
        gateway = rattler.Gateway(cache_dir=settings.downloads / "index")
        machine = rattler.VirtualPackage.detect()
        return await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=gateway,
            virtual_packages=machine,
            add_pip_as_python_dependency=True,
        )
    except (SolverError, InvalidMatchSpecError) as error:
        raise InvalidInput(
            f"conda-forge has nothing that fits toolchains {listing(specs)}: {preview(str(error), 400)}",
            "invalid_project",
        ) from None
    except Exception as error:  # Its errors share no base class.
        raise Refused(f"conda-forge cannot be reached: {preview(str(error))}", "fetch_failed") from None


async def _install(settings: WorkerSettings, specs: list[str], prefix: Path) -> None:
    import rattler

    await asyncio.to_thread(remove_tree, prefix)
    records = await _solve(settings, specs)
    try:
        # A package's own scripts would run as the worker, outside the sandbox.
        await rattler.install(
            records,
            prefix,
            cache_dir=settings.downloads / "packages",
            execute_link_scripts=False,
            show_progress=False,
        )
    except Exception as error:
        raise Refused(
            f"the project's toolchains could not be fetched: {preview(str(error))}", "fetch_failed"
        ) from None
