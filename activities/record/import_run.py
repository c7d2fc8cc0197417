"""The `import_run` activity. It stores rows and fetches commits, and runs nothing that the file names."""

import asyncio
import re

import asyncpg

from towpath.activities.context import WorkerContext
from towpath.activities.workspace.git import refs, user_repo
from towpath.activities.workspace.git.filters import usable_filters
from towpath.activities.workspace.git.mirror import Mirror
from towpath.contracts.errors import Conflict, InvalidInput, Refused, TowpathError
from towpath.contracts.names import check_run_id, is_url
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.record import Imported, ImportRequest
from towpath.contracts.run.relocation import Relocation
from towpath.contracts.temporal.activity_stubs import Done
from towpath.git import GitError
from towpath.language import export_file
from towpath.store import transfer, vetting
from towpath.store.journals import IMPORTED

_NAME = "the file"


async def import_run(worker: WorkerContext, request: ImportRequest) -> Imported:
    data = b"".join([await worker.store.facts.blob(part, request.upload) for part in request.parts])
    export = await asyncio.to_thread(export_file.unpack, _NAME, data)
    family, bases = await asyncio.to_thread(_examine, export)
    if await _is_here(worker, export, family):
        return Imported(run=export.run, repeat=True)
    mirror = Mirror(worker.settings.home, await user_repo.locate(request.repo))
    await _fetch_bases(mirror, bases, export.bases)
    relocation = Relocation(
        repo=mirror.repo, filters=await usable_filters(mirror, bases[0], worker.settings.filters)
    )
    try:
        await transfer.insert(worker.store.database, export.tables, family, relocation)
    except (asyncpg.DataError, asyncpg.IntegrityConstraintViolationError) as error:
        raise export_file.damaged(_NAME, type(error).__name__) from None
    return Imported(run=export.run)


async def drop_upload(worker: WorkerContext, request: ImportRequest) -> Done:
    await transfer.drop_upload(worker.store.database, request.upload)
    return Done()


def _examine(export: export_file.Export) -> tuple[str, list[str]]:
    """Give the family, and the bases of its runs."""
    try:
        family = vetting.check(export.tables)
        if export.run not in [check_run_id(row["id"]) for row in export.tables["runs"]]:
            raise ValueError("it lacks its own run")
        blobs = {row["hash"]: row for row in export.tables["blobs"]}
        sources = [
            Definition.model_validate_json(vetting.bytes_in(blobs[name])).source
            for name in vetting.definitions_in(export.tables)
        ]
        if not sources or not all(re.fullmatch("[0-9a-f]{40}", source.base) for source in sources):
            raise ValueError("it names no base")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise export_file.damaged(_NAME, str(error)) from None
    if sources[0].members:
        raise Refused("a run on several repositories cannot be imported")
    return family, list(dict.fromkeys(source.base for source in sources))


async def _is_here(worker: WorkerContext, export: export_file.Export, family: str) -> bool:
    """Tell whether the database has all of it already. Only an imported family can be added to."""
    journals = worker.store.journals
    known = []
    for row in export.tables["runs"]:
        here = await journals.run(row["id"])
        if (here and here.head != row["head"]) or await worker.store.chains.latest(row["id"]):
            raise Conflict(f"another run has the id {row['id']} here")
        known.append(here)
    if all(known) and await transfer.has_entries(worker.store.database, export.tables):
        return True
    if any(here and here.execution != IMPORTED for here in known):
        raise Conflict(f"{family} ran here, so nothing can be imported into its family")
    return False


async def _fetch_bases(mirror: Mirror, bases: list[str], pack: bytes) -> None:
    try:
        await mirror.fetch(bases[0])
    except TowpathError:
        raise InvalidInput(
            f"{mirror.repo} lacks the run's base, {bases[0][:12]}; fetch that, or name another clone",
            "unknown_base",
        ) from None
    try:
        if pack:
            await mirror.git("index-pack", "--stdin", "--strict", stdin=pack)
        for commit in bases[1:]:
            await mirror.keep(commit)
    except GitError as error:
        raise export_file.damaged(_NAME, error.message) from None
    for commit in [] if is_url(mirror.repo) else bases[1:]:
        # Other workers fetch a base from the run's repository.
        await refs.move(mirror.remote, mirror.repo, f"refs/towpath/imports/{commit}", None, commit)
