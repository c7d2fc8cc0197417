"""A run's first snapshot: the base commit as a checkout of it would look."""

import posixpath
from pathlib import Path

from towpath.activities.workspace.git import lfs, trees
from towpath.activities.workspace.git.filters import LFS
from towpath.activities.workspace.git.left_out import traits_of
from towpath.activities.workspace.git.snapshots import Snapshots
from towpath.activities.workspace.git.trees import ABSENT, GITLINK, Item
from towpath.contracts.errors import Refused
from towpath.contracts.names import is_url
from towpath.contracts.run.workspace import Snapshot
from towpath.contracts.text import listing, preview
from towpath.git import Git
from towpath.store.facts import Facts

_SUBMODULE_DEPTH = 5


async def first_snapshot(snapshots: Snapshots, facts: Facts, notices: list[str]) -> Snapshot:
    await snapshots.ensure()
    commit = snapshots.source.base
    base = Snapshot(commit=commit, tree=await trees.tree_of(snapshots.mirror.git, commit))
    traits = await traits_of(snapshots)
    if not (traits.submodules or traits.has_attributes):
        return base
    entries = []
    for part in snapshots.source.parts:
        own = await trees.items(snapshots.git, part.base)
        prefix = f"{part.folder}/".lstrip("/")
        entries += await _filled(snapshots, own, part.base, part.repo, prefix, notices, 0)
    with snapshots.scratch() as (raw, converting):
        await trees.stage(converting, entries)
        filters = await trees.filters_of(converting, [item.path for item in entries])
        stored = sorted(path for path, name in filters.items() if name not in snapshots.source.filters)
        if stored:
            names = listing(sorted({filters[path] for path in stored}))
            notices.append(
                f"the worker may not run the git filter {names}, or lacks "
                f"it (see TOWPATH_FILTERS), so the agent sees the stored form of {listing(stored, 5)}, and changes "
                "to such files are not delivered"
            )
        if LFS in snapshots.source.filters:
            converting = await _with_lfs_content(snapshots, converting, notices)
        await converting("checkout-index", "--all")
        await raw("add", "--update")
        return await snapshots.commit(await raw.text("write-tree"), base, facts)


async def _with_lfs_content(snapshots: Snapshots, converting: Git, notices: list[str]) -> Git:
    if not await lfs.fits_a_snapshot(snapshots.mirror, snapshots.source.base):
        notices.append("the LFS files are too large for a snapshot, so agents and checks see their pointers")
        return converting.using(GIT_LFS_SKIP_SMUDGE="1")
    for part in snapshots.source.parts:
        failure = await lfs.fetch(snapshots.mirror, part.repo, part.base)
        if failure:
            notices.append(
                f"agents and checks see pointers for the LFS files that could not be fetched: {failure}"
            )
    return converting


async def _filled(
    snapshots: Snapshots,
    entries: list[Item],
    commit: str,
    repo: str,
    prefix: str,
    notices: list[str],
    depth: int,
) -> list[Item]:
    """The entries, with each submodule's files in place of its link."""
    filled = []
    for item in entries:
        path = prefix + item.path
        if item.mode not in (GITLINK, ABSENT):
            filled.append(Item(item.mode, item.blob, path))
            continue
        try:
            source = await _submodule_source(snapshots, commit, repo, item.path)
            if source is None or depth >= _SUBMODULE_DEPTH:
                raise Refused("it has no URL that may be used, or nests too deep")
            await snapshots.mirror.fetch(item.blob, source)
        except Refused as refusal:
            notices.append(f"submodule {preview(path)} is left empty: {preview(refusal.message, 300)}")
            continue
        inner = await trees.items(snapshots.git, item.blob)
        filled += await _filled(snapshots, inner, item.blob, source, f"{path}/", notices, depth + 1)
    return filled


async def _submodule_source(snapshots: Snapshots, commit: str, repo: str, path: str) -> str | None:
    if not is_url(repo) and (Path(repo) / path / ".git").exists():
        return str(Path(repo) / path)
    result = await snapshots.git.run("config", "-z", "--list", f"--blob={commit}:.gitmodules")
    settings = dict(line.partition("\n")[::2] for line in result.stdout.decode(errors="replace").split("\0"))
    name = next(
        (
            key.removesuffix(".path")
            for key, value in settings.items()
            if value == path and key.endswith(".path")
        ),
        "",
    )
    url = settings.get(f"{name}.url", "")
    if url.startswith(("./", "../")):
        scheme, mark, rest = repo.rpartition("://")
        url = scheme + mark + posixpath.normpath(f"{rest}/{url}")
    # A repository from elsewhere must not be able to name one on the worker's disk.
    if url and "::" not in url and (_is_local(repo) or not _is_local(url)):
        return url
    return None


def _is_local(repo: str) -> bool:
    return not is_url(repo) or repo.startswith("file:")
