"""Several repositories as one tree, each in a folder. Snapshots, diffs and merges then need not know."""

from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.git.user_repo import signed
from towpath.contracts.run.workspace import Member
from towpath.git import nul_separated


async def compose(mirror: Mirror, members: list[Member]) -> str:
    """The commit that holds each member's base. Every host makes the same one."""
    lines = []
    for member in members:
        await mirror.fetch(member.base, member.repo)
        lines.append(
            f"040000 tree {await mirror.git.text('rev-parse', f'{member.base}^{{tree}}')}\t{member.folder}"
        )
    tree = await mirror.git.text("mktree", "-z", stdin=nul_separated(lines))
    commit = await signed(mirror.git).text("commit-tree", "-m", "base", tree)
    await mirror.keep(commit)
    return commit
