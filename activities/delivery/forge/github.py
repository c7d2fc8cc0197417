"""Pull requests on GitHub, and on forges that speak its API, such as Gitea."""

import os
import re
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import httpx2
from temporalio import activity
from temporalio.exceptions import ApplicationError

from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.git import refs
from towpath.activities.workspace.git.command import Git
from towpath.contracts.errors import Refused
from towpath.contracts.names import RUN_TRAILER, is_url
from towpath.contracts.state import Delivery, PullRequest
from towpath.contracts.text import clip, preview

_REMOTE = re.compile(
    r"(?:([\w+]+)://)?(?:[^@/]*@)?([^/:]+(?::\d+(?=/))?)[:/](?:.*/)?([\w.-]+)/([\w.-]+?)(?:\.git)?/?"
)
_TRIES = 6
_LONGEST_REST = 120
_PAGES = 100


@dataclass(frozen=True)
class Forge:
    remote: str
    """Where the branch is pushed. It may hold credentials, so it is never stored."""
    api: str
    """Of the repository."""
    owner: str
    token: str
    site: str

    def __repr__(self) -> str:
        return f"Forge({self.api})"

    @classmethod
    async def of(cls, settings: WorkerSettings, repo: str) -> Self:
        """A token goes only to GitHub, or to a host that the operator has listed."""
        git = Git.as_user(Path("/" if is_url(repo) else repo))
        remote = (
            repo if is_url(repo) else (await git.run("config", "remote.origin.url")).stdout.decode().strip()
        )
        if not (found := _REMOTE.fullmatch(remote)):
            raise Refused(f"{repo} is on no forge, and has no `origin` that is", "no_forge")
        scheme, hostname, owner, name = found.groups()
        protocol = "http" if scheme == "http" else "https"
        if (api := ({"github.com": "https://api.github.com"} | settings.forges).get(hostname)) is None:
            raise Refused(
                f"the worker knows no API for {hostname}; its operator can add one to TOWPATH_FORGES",
                "no_forge",
            )
        token = (
            (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN"))
            if hostname == "github.com"
            else None
        )
        if not token:
            asked = f"protocol={protocol}\nhost={hostname}\n\n"
            filled = (await git.run("credential", "fill", stdin=asked.encode())).stdout.decode()
            token = next((line[9:] for line in filled.splitlines() if line.startswith("password=")), None)
        if not token:
            raise Refused(
                f"the worker has no token for {hostname}: none in its git credential helper, or in GITHUB_TOKEN",
                "no_token",
            )
        return cls(
            remote, f"{api.rstrip('/')}/repos/{owner}/{name}", owner, token, f"{protocol}://{hostname}"
        )

    def authenticated(self, git: Git) -> Git:
        """Git with the token as its last resort for this host. It travels in the environment, not on a command line."""
        count = int(git.environment.get("GIT_CONFIG_COUNT", 0))
        helper = '!echo username=x-access-token; echo "password=$TOWPATH_FORGE_TOKEN" #'
        setting = {
            f"GIT_CONFIG_KEY_{count}": f"credential.{self.site}.helper",
            f"GIT_CONFIG_VALUE_{count}": helper,
        }
        return git.using(None, GIT_CONFIG_COUNT=str(count + 1), TOWPATH_FORGE_TOKEN=self.token, **setting)

    async def tip(self, branch: str) -> str | None:
        return await refs.tip_of(self.remote, branch, self.authenticated(Git.as_user()))

    async def open(self, delivery: Delivery, task: str, run: str) -> PullRequest:
        """Open a pull request, or adopt the one that is open for the branch."""
        branch, task = delivery.branch, task.strip()
        if existing := await self._find(branch):
            return existing
        wanted = {
            "title": preview(task.split("\n")[0], 120),
            "body": f"{clip(task, 20_000)}\n\n{delivery.diffstat}\n\n{RUN_TRAILER}: {run}",
            "head": branch,
            "base": delivery.into,
        }
        result = await self.ask("POST", f"{self.api}/pulls", json=wanted, expected=(409, 422))
        if result.is_success:
            return _pull(result.json())
        if existing := await self._find(branch):
            return existing
        raise self._refusal(result)

    async def look(self, number: int) -> PullRequest:
        return _pull((await self.ask("GET", f"{self.api}/pulls/{number}")).json())

    async def _find(self, branch: str) -> PullRequest | None:
        # Gitea ignores `head`, and a fork may have a branch of the same name.
        async for pull in self.listed("pulls", state="open", head=f"{self.owner}:{branch}"):
            if pull["head"]["ref"] == branch and not is_from_a_fork(pull):
                return _pull(pull)
        return None

    async def listed(
        self, path: str, under: str = "", optional: bool = False, **query: str
    ) -> AsyncIterator[Any]:
        """The items of every page. A forge may lack an `optional` list altogether."""
        url = str(httpx2.URL(f"{self.api}/{path}", params={**query, "per_page": 100}))
        for _ in range(_PAGES):
            if not (result := await self.ask("GET", url, expected=(404, 405) * optional)).is_success:
                return
            for item in (result.json()[under] if under else result.json()) or []:
                yield item
            url = result.links.get("next", {}).get("url", "")
            if not url or httpx2.URL(url).netloc != httpx2.URL(self.api).netloc:
                return

    async def ask(
        self, method: str, url: str, json: Any = None, expected: tuple[int, ...] = ()
    ) -> httpx2.Response:
        headers = {
            "authorization": f"Bearer {self.token}",
            "accept": "application/vnd.github+json",
            "user-agent": "towpath",
        }
        try:
            async with httpx2.AsyncClient(timeout=30, follow_redirects=method == "GET") as client:
                result = await client.request(
                    method, url, json=json, headers=headers | {"x-github-api-version": "2022-11-28"}
                )
        except httpx2.HTTPError as error:
            raise _later(f"the forge did not answer ({type(error).__name__})", 1) from None
        if result.is_success or result.status_code in expected:
            return result
        if result.status_code in (403, 429) and "retry-after" in result.headers:
            raise _later("the forge limits the rate", float(result.headers["retry-after"]))
        if result.status_code in (403, 429) and result.headers.get("x-ratelimit-remaining") == "0":
            raise _later(
                "the forge limits the rate", float(result.headers["x-ratelimit-reset"]) - time.time()
            )
        raise (
            _later(f"the forge failed with {result.status_code}", 1)
            if result.is_server_error
            else self._refusal(result)
        )

    def _refusal(self, result: httpx2.Response) -> Refused:
        said = preview(result.text.replace(self.token, "[token]"), 300)
        return Refused(f"the forge refused with {result.status_code}: {said}", "forge_refused")


def _later(reason: str, seconds: float) -> Exception:
    if seconds > _LONGEST_REST or not activity.in_activity() or activity.info().attempt >= _TRIES:
        return Refused(f"{reason}; try again in {max(seconds, 60):.0f} s", "forge_unavailable")
    return ApplicationError(
        reason, type="forge_unavailable", next_retry_delay=timedelta(seconds=max(seconds, 0.5))
    )


def is_from_a_fork(pull: dict[str, Any]) -> bool:
    head, base = (pull[side].get("repo") or {} for side in ("head", "base"))
    return bool(head.get("id") != base.get("id"))


def _pull(data: dict[str, Any]) -> PullRequest:
    state = "merged" if data.get("merged_at") else data["state"]
    return PullRequest(
        number=data["number"],
        url=data["html_url"],
        state=state,
        merge_commit=data.get("merge_commit_sha") if state == "merged" else None,
    )
