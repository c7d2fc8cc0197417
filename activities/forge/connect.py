"""Finding the forge that a repository is on, and the worker's token for it."""

import re
from pathlib import Path

from towpath.activities.forge.gitea import Gitea, GiteaApi
from towpath.activities.forge.github import GitHub
from towpath.activities.forge.github_api import GitHubApi
from towpath.activities.forge.protocol import Forge
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.git.mirror import Mirror
from towpath.contracts.errors import Refused
from towpath.contracts.names import is_url
from towpath.contracts.state import Delivery
from towpath.git import Git, github_token

_REMOTE = re.compile(
    r"(?:([\w+]+)://)?(?:[^@/]*@)?([^/:]+(?::\d+(?=/))?)[:/](?:.*/)?([\w.-]+)/([\w.-]+?)(?:\.git)?/?"
)


async def forge_of(settings: WorkerSettings, delivery: Delivery) -> Forge:
    """Give the forge that has the delivery's pull request."""
    return await forge_for(
        settings, delivery.repo, bool(delivery.pull_request and delivery.pull_request.upstream)
    )


async def forge_for(settings: WorkerSettings, repo: str, upstream: bool = False) -> Forge:
    """Give the forge of a URL, or of a local repository's `origin`. With `upstream`, it is that of the fork's parent.

    A token goes only to GitHub, or to a host that the operator has listed.
    """
    git, remote = await _remote_of(repo)
    found = _REMOTE.fullmatch(remote)
    if not found:
        raise Refused(f"{repo} is on no forge, and has no `origin` that is", "no_forge")
    scheme, hostname, owner, name = found.groups()
    api = _apis(settings).get(hostname)
    if api is None:
        raise Refused(
            f"the worker knows no API for {hostname}; its operator can add one to TOWPATH_FORGES", "no_forge"
        )
    protocol = "http" if scheme == "http" else "https"
    token = await _token(git, protocol, hostname)
    site = f"{protocol}://{hostname}"
    api = api.rstrip("/")
    if api.endswith("/api/v1"):
        forge: GitHub = Gitea(remote, site, GiteaApi(api, f"{owner}/{name}", token))
    else:
        forge = GitHub(remote, site, GitHubApi(api, f"{owner}/{name}", token))
    return await forge.to_parent() if upstream else forge


async def is_on_a_forge(settings: WorkerSettings, repo: str) -> bool:
    found = _REMOTE.fullmatch((await _remote_of(repo))[1])
    return found is not None and found[2] in _apis(settings)


def _apis(settings: WorkerSettings) -> dict[str, str]:
    return {"github.com": "https://api.github.com"} | settings.forges


async def _remote_of(repo: str) -> tuple[Git, str]:
    if is_url(repo):
        return Git.as_user(), repo
    git = Git.as_user(Path(repo))
    return git, (await git.run("config", "remote.origin.url")).stdout.decode().strip()


async def fetch_tip(settings: WorkerSettings, forge: Forge, repo: str, branch: str) -> str | None:
    """Fetch a branch that pull requests may be for into the repository's mirror, and give its commit."""
    tip = await forge.target_tip(branch)
    if tip:
        await fetch_commit(settings, forge, repo, tip)
    return tip


async def fetch_commit(settings: WorkerSettings, forge: Forge, repo: str, commit: str) -> None:
    mirror = Mirror(settings.home, repo)
    mirror.remote = forge.authenticated(mirror.remote)
    await mirror.fetch(commit, forge.target_remote)


async def _token(git: Git, protocol: str, hostname: str) -> str:
    site, token = github_token()
    if token and site == f"{protocol}://{hostname}":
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
