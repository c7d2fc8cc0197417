"""Taking a delivery's own change onto a target, whatever has happened to that since the run began.

Git's own merge brings along every commit under the delivery that the target lacks. That is wrong once the target
was rewound, rebased or given a squash, so the change is measured from a base that is chosen here.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from towpath.activities.workspace.git import trees
from towpath.contracts.state import Delivery
from towpath.git import Git

_TRIED_COMMITS = 50
"""How many of the target's commits are examined as the squash of one delivery."""


@dataclass(frozen=True)
class OwnChange:
    base: str
    """The change is what lies between this commit and the delivery's."""
    carried: list[Delivery]
    """The deliveries beneath that the target does not have yet, and that are a part of the change."""
    in_history: bool
    """Whether the target still has `base`, so that a merge commit brings nothing else along."""


async def own_change(
    git: Git, tip: str, delivery: Delivery, beneath: Sequence[Delivery], settled: Collection[str] = ()
) -> OwnChange:
    """`beneath` are the deliveries that this one is stacked on, nearest first.

    Those whose commits are `settled` are never carried, whether or not the target still has them.
    """
    absent = set((await git.text("rev-list", delivery.commit, f"^{tip}")).split())
    base = delivery.base
    carried: list[Delivery] = []
    for one in beneath:
        is_under = one.commit in absent or await is_ancestor(git, one.commit, delivery.commit)
        if one.commit in settled or (is_under and one.commit not in absent):
            base = one.commit if is_under else base
            break
        carried.append(one)
        # A person may have amended or rebased the commit before this one was built on it.
        base = one.base if is_under else await git.text("merge-base", one.base, delivery.commit)
    later = await _later_commits(git, tip, delivery.commit) if carried else {}
    for one in carried[::-1] if later else ():
        if one.commit in absent and await _was_squashed(git, base, one.commit, later):
            base = one.commit
            carried = carried[: carried.index(one)]
    return OwnChange(base, carried, in_history=base not in absent)


async def apply_change(git: Git, base: str, commit: str, onto: str) -> tuple[str, list[str]]:
    """Give the tree of `onto` with the change from `base` to `commit`, and what conflicts in it."""
    # Git 2.39 cannot be told a merge's base, so the target's files are committed on it.
    ours = await git.text("commit-tree", "-p", base, "-m", "restack", f"{onto}^{{tree}}")
    return await trees.merge(git, ours, commit)


async def is_ancestor(git: Git, commit: str, of: str) -> bool:
    return (await git.run("merge-base", "--is-ancestor", commit, of)).code == 0


async def _later_commits(git: Git, tip: str, delivered: str) -> dict[str, set[str]]:
    """Give the target's commits that the delivery lacks, oldest first, each with the paths that it changed."""
    commits = (await git.text("rev-list", "--reverse", "--topo-order", tip, f"^{delivered}")).split()
    later: dict[str, set[str]] = {commit: set() for commit in commits}
    listed = "".join(f"{commit}\n" for commit in commits).encode()
    paths: set[str] = set()
    for field in await git.paths("diff-tree", "--stdin", "-r", "-z", "--name-only", "--root", stdin=listed):
        if field in later:
            paths = later[field]
        else:
            paths.add(field)
    return later


async def _was_squashed(git: Git, base: str, commit: str, later: dict[str, set[str]]) -> bool:
    """Tell whether the target has had the change at some point, whatever became of those files afterwards."""
    changed = {item.path for item in await trees.changes(git, base, commit)}
    untouched = set(changed)
    candidates = []
    for candidate, paths in later.items():
        untouched -= paths
        if not untouched and paths & changed:
            candidates.append(candidate)
    for candidate in candidates[:_TRIED_COMMITS]:
        tree = await trees.tree_of(git, candidate)
        if await apply_change(git, base, commit, candidate) == (tree, []):
            return True
    return False
