"""Telling an agent which of its files a failed check did not have."""

import asyncio
import posixpath
import re

from towpath import catalog
from towpath.activities.run.context import StepContext
from towpath.activities.workspace.git.deliverable import deliverable
from towpath.activities.workspace.patterns import matcher
from towpath.contracts.names import SPEC_FOLDER
from towpath.contracts.run.commands import CheckSet
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.text import listing

_HINTED_FILES = 20


async def hints_on_missing_files(context: StepContext, checks: CheckSet, output: str) -> list[str]:
    """Tell the agent which files it has and the failed check did not, those that the output names first."""
    change = await deliverable(context.run.snapshots, snapshot_of(context.workspace), checks.archive)
    hints = [
        catalog.note("check_lacked", reason=reason, paths=listing(_by_mention(paths, output)))
        for reason, paths in change.left_out.items()
    ]
    ignored = _by_mention(await _only_in_the_agents_directory(context), output)
    if ignored:
        hints.append(catalog.note("check_lacked_ignored", paths=listing(ignored, _HINTED_FILES)))
    if checks.archive and checks.archive in output:
        hints.append(catalog.note("check_saw_archive", archive=checks.archive, folder=SPEC_FOLDER))
    return hints


async def _only_in_the_agents_directory(context: StepContext) -> list[str]:
    directories = context.directories
    if not (directories.exists("agent") and directories.exists("clone")):
        return []
    async with directories.open("agent", context.workspace) as agents:
        ignored = await agents.directory.worktree.ignored()
    is_cache = matcher(catalog.table("cache")["patterns"])
    return await asyncio.to_thread(directories.absent_for_checks, ignored, is_cache)


def _by_mention(paths: list[str], output: str) -> list[str]:
    words = set(re.findall(r"\w+", output))

    def mentions(path: str) -> int:
        return len(words.intersection(re.findall(r"\w+", posixpath.splitext(path)[0])))

    return sorted(paths, key=mentions, reverse=True)
