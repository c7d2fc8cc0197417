"""Finding the forge that a repository is on, and the worker's token for it."""

import os
import re
from pathlib import Path

from towpath.activities.delivery.forge.github import GitHub
from towpath.activities.delivery.forge.github_api import GitHubApi
from towpath.activities.delivery.forge.protocol import Forge
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.git.command import Git
from towpath.contracts.errors import Refused
from towpath.contracts.names import is_url

_REMOTE = re.compile(
    r"(?:([\w+]+)://)?(?:[^@/]*@)?([^/:]+(?::\d+(?=/))?)[:/](?:.*/)?([\w.-]+)/([\w.-]+?)(?:\.git)?/?"
)


async def forge_for(settings: WorkerSettings, repo: str) -> Forge:
    """Give the forge of a URL, or of a local repository's `origin`.

    A token goes only to GitHub, or to a host that the operator has listed.
    """
    if is_url(repo):
        git = Git.as_user()
        remote = repo
    else:
        git = Git.as_user(Path(repo))
        remote = (await git.run("config", "remote.origin.url")).stdout.decode().strip()
    found = _REMOTE.fullmatch(remote)
    if not found:
        raise Refused(f"{repo} is on no forge, and has no `origin` that is", "no_forge")
    scheme, hostname, owner, name = found.groups()
    api = ({"github.com": "https://api.github.com"} | settings.forges).get(hostname)
    if api is None:
        raise Refused(
            f"the worker knows no API for {hostname}; its operator can add one to TOWPATH_FORGES", "no_forge"
        )
    protocol = "http" if scheme == "http" else "https"
    token = await _token(git, protocol, hostname)
    repository_api = GitHubApi(f"{api.rstrip('/')}/repos/{owner}/{name}", token)
    return GitHub(remote, f"{protocol}://{hostname}", owner, repository_api)


async def _token(git: Git, protocol: str, hostname: str) -> str:
    token = os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN")
    if token and hostname == "github.com":
        return token
    question = f"protocol={protocol}\nhost={hostname}\n\n"
    answer = await git.run("credential", "fill", stdin=question.encode())
    for line in answer.stdout.decode().splitlines():
        key, _, value = line.partition("=")
        if key == "password" and value:
            return value
    raise Refused(
        f"the worker has no token for {hostname}: none in its git credential helper, or in GITHUB_TOKEN",
        "no_token",
    )
