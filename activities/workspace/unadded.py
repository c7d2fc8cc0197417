"""The ignored files that an agent made, and that may be a part of its work.

They are stored after each call that changes them, because the directory is only a cache: the attempt may end on another
worker, and a person may ask for the files the next morning.
"""

import asyncio
import os
import posixpath
import stat
from pathlib import Path

from cachetools import LRUCache

from towpath import catalog
from towpath.activities.runtime.beneath import Beneath
from towpath.activities.workspace import ignored_files
from towpath.activities.workspace.checkout import Checkout
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.snapshots import Snapshots
from towpath.activities.workspace.patterns import matcher
from towpath.activities.workspace.secret_scan import SecretScan
from towpath.contracts import limits
from towpath.contracts.base import Model, digest
from towpath.contracts.run.workspace import Snapshot
from towpath.contracts.text import encodable
from towpath.store import Store
from towpath.store.facts import Facts

_MOST_FILES = 200
_MOST_BYTES = 16 * limits.MIB
_EXTENSIONS: LRUCache[str, frozenset[str]] = LRUCache(64)


class UnaddedFile(Model):
    path: str
    content: str | None
    """The hash of its bytes, or None if it was not stored."""
    executable: bool = False
    by_hand: bool = False
    """It was written with a file tool, or is a private file. Either way no build made it."""


class Unadded(Model):
    files: list[UnaddedFile] = []
    more: int = 0
    """How many others there are, past the limit."""
    version: str = ""
    """Changes whenever one of the files is written."""


async def load(store: Store, name: str | None) -> Unadded:
    return await store.facts.value(name, Unadded) if name else Unadded()


def note_written(checkout: Checkout, path: str) -> None:
    """Note that a file tool wrote this ignored file."""
    directory = checkout.directory
    directory.write_paths(ignored_files.WRITTEN, {*directory.read_paths(ignored_files.WRITTEN), path})


async def stored(checkout: Checkout, store: Store, facts: Facts, earlier: str | None) -> str | None:
    """Add the files as they are now to `facts`, and give the hash of their `Unadded`, or None if there are none."""
    worktree = checkout.directory.worktree
    paths = await ignored_files.unaccounted(checkout)
    if not paths:
        return None
    written = set(checkout.directory.read_paths(ignored_files.WRITTEN))
    is_private = matcher(catalog.table("delivery")["private"])
    extensions = await _extensions(checkout)
    by_hand = [path for path in paths if path in written or is_private(path)]
    others = [path for path in paths if posixpath.splitext(path)[1] in extensions]
    paths = [path for path in dict.fromkeys([*by_hand, *others]) if _is_regular(worktree.folder / path)]
    first = paths[:_MOST_FILES]
    versions = await asyncio.to_thread(ignored_files.versions, worktree, first)
    version = digest(len(paths), list(versions.items()))
    if earlier and (await load(store, earlier)).version == version:
        return earlier
    # An ignored file is the right place for a secret, which must be neither stored nor delivered.
    scan = SecretScan(checkout.machine.settings, worktree.snapshots, checkout.environment.allow_credentials)
    small = _within_the_limit(versions)
    secrets = await scan.in_files(worktree.folder, small)
    files = []
    for path in (path for path in first if path not in secrets):
        with Beneath(worktree.folder, path).open() as stream:
            content = stream.read(_MOST_BYTES) if path in small and encodable(path) == path else None
            mode = os.fstat(stream.fileno()).st_mode
        files.append(
            UnaddedFile(
                path=encodable(path),
                content=None if content is None else facts.blob(content),
                executable=bool(mode & stat.S_IXUSR),
                by_hand=path in by_hand,
            )
        )
    return facts.blob(Unadded(files=files, more=len(paths) - len(first), version=version)) if files else None


async def put_back(checkout: Checkout, store: Store, name: str | None) -> None:
    """Write the stored files into a directory that was made anew."""
    for one in (await load(store, name)).files:
        file = Beneath(checkout.directory.worktree.folder, one.path)
        if one.content and checkout.directory.worktree.inside(one.path) and file.status() is None:
            file.write(await store.facts.blob(one.content))
            file.chmod(0o755 if one.executable else 0o644)
            if one.by_hand:
                note_written(checkout, one.path)


async def added_to(
    snapshot: Snapshot, files: list[UnaddedFile], snapshots: Snapshots, store: Store, facts: Facts
) -> Snapshot:
    await snapshots.ensure(snapshot)
    items = []
    for one in files:
        assert one.content
        blob = await snapshots.git.text(
            "hash-object", "-w", "--stdin", stdin=await store.facts.blob(one.content)
        )
        items.append(trees.Item("100755" if one.executable else "100644", blob, one.path))
    return await snapshots.commit(await snapshots.tree_with(snapshot.tree, items), snapshot, facts)


async def _extensions(checkout: Checkout) -> frozenset[str]:
    """Give the extensions of the snapshot's files."""
    tree = checkout.directory.state.snapshot.tree
    if tree not in _EXTENSIONS:
        paths = await checkout.directory.worktree.git.paths("ls-files", "-z")
        _EXTENSIONS[tree] = frozenset(posixpath.splitext(path)[1] for path in paths) - {""}
    return _EXTENSIONS[tree]


def _is_regular(file: Path) -> bool:
    return not file.is_symlink() and file.is_file() and os.access(file, os.R_OK)


def _within_the_limit(versions: dict[str, tuple[int, int]]) -> list[str]:
    paths = []
    room = _MOST_BYTES
    for path, (_, size) in versions.items():
        if size <= room:
            paths.append(path)
            room -= size
    return paths
