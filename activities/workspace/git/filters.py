"""Git filters, such as LFS and nbstripout. Only those that the operator allows are ever run."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from towpath.activities.workspace.git.mirror import Mirror
from towpath.contracts.names import is_url
from towpath.contracts.run.workspace import Filter
from towpath.git import Git

LFS = "lfs"
_LFS_FILTER = Filter(clean="git-lfs clean", smudge="git-lfs smudge", process="git-lfs filter-process")
# The files being filtered are an agent's. In their folder, `python -m nbstripout` would import from them.
_LEAVE_THE_FILES = "unset GIT_WORK_TREE GIT_INDEX_FILE; cd /; "


async def usable_filters(mirror: Mirror, base: str, allowed: Sequence[str]) -> dict[str, Filter]:
    """Find the allowed filters that the base uses. Their commands come from git's configuration."""
    found = await mirror.git.remembering(base).run(
        "grep", "-hoE", "filter=[^[:space:]]+", base, "--", ":(glob)**/.gitattributes"
    )
    used = set(re.findall(r"filter=(\S+)", found.stdout.decode(errors="replace")))
    filters = {}
    for name in sorted(used.intersection(allowed)):
        commands = await _commands(mirror.repo, name)
        if commands.clean or commands.process:
            filters[name] = commands
    return filters


async def _commands(repo: str, name: str) -> Filter:
    if name == LFS:
        return _LFS_FILTER if shutil.which("git-lfs") else Filter()
    git = Git.as_user(Path("/" if is_url(repo) else repo))
    results = {key: await git.run("config", "--get", f"filter.{name}.{key}") for key in Filter.model_fields}
    return Filter(**{key: result.stdout.decode(errors="replace").strip() for key, result in results.items()})


def with_filters(git: Git, filters: Mapping[str, Filter]) -> Git:
    """Give a git that runs these filters, and fails if one of them does."""
    settings: dict[str, str] = {}
    for name, commands in filters.items():
        if not commands.process:
            commands = commands.but(smudge=commands.smudge or "cat")
        settings |= {
            f"filter.{name}.{key}": _LEAVE_THE_FILES + command for key, command in commands if command
        }
        settings[f"filter.{name}.required"] = "true"
    if LFS in filters:
        # A file whose content could not be fetched stays a pointer.
        settings["lfs.skipdownloaderrors"] = "true"
    return git.configured(settings)
