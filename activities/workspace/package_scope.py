"""A run that is confined to one package of a monorepo."""

import posixpath
from collections.abc import Callable

from towpath import catalog
from towpath.activities.workspace.git.trees import is_under
from towpath.activities.workspace.git.worktree import Worktree
from towpath.contracts.names import SPEC_FOLDER


async def within(worktree: Worktree, scope: str) -> Callable[[str], bool]:
    """Which paths may change: the package's, and enclosing lock files whose manifest in it has changed."""
    if not scope:
        return lambda _: True
    locks: set[str] = set()
    for manifest, names in catalog.table("delivery")["locks"].items():
        path = f"{scope}/{manifest}"
        if (worktree.folder / path).is_file() and not (worktree.folder / path).is_symlink():
            before = await worktree.git.run("rev-parse", f"{worktree.snapshots.source.origin.tree}:{path}")
            if before.stdout != await worktree.git("hash-object", "--no-filters", "--", path):
                locks.update(names)

    def allowed(path: str) -> bool:
        folder, name = posixpath.split(path)
        encloses = name in locks and (not folder or is_under(scope, folder))
        return encloses or is_under(path, scope) or is_under(path, SPEC_FOLDER)

    return allowed
