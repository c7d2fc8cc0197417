"""GitHub, and forges that speak its API, such as Gitea."""

import contextlib
from datetime import datetime
from typing import Any

from towpath.activities.delivery.forge import github_comments
from towpath.activities.delivery.forge.github_api import GitHubApi
from towpath.activities.delivery.forge.protocol import Check, CheckState, NewPull, PullDetails
from towpath.activities.workspace.git import refs
from towpath.activities.workspace.git.command import Git
from towpath.contracts.base import digest
from towpath.contracts.errors import Refused
from towpath.contracts.pipeline.actions import NewIssue, ReviewComment
from towpath.contracts.state import Delivery, PullRequest

_CONCLUSIONS: dict[str, CheckState] = {"success": "passed", "neutral": "skipped", "skipped": "skipped"}
_STATUSES: dict[str, CheckState] = {
    "success": "passed",
    "pending": "pending",
    "skipped": "skipped",
    "warning": "skipped",
}


_DRAFT = "WIP: "
_OPTIONAL = (403, 404, 405, 422, 501)
"""Answers with which a forge declines something that the delivery can do without."""


class GitHub:
    def __init__(self, remote: str, site: str, owner: str, api: GitHubApi) -> None:
        self.remote = remote
        self._site = site
        self._owner = owner
        self._api = api

    def authenticated(self, git: Git) -> Git:
        """Add the token as git's last credential helper for this host."""
        helper = '!echo username=x-access-token; echo "password=$TOWPATH_FORGE_TOKEN" #'
        with_helper = git.configured({f"credential.{self._site}.helper": helper})
        return with_helper.using(TOWPATH_FORGE_TOKEN=self._api.token)

    async def branch_tip(self, branch: str) -> str | None:
        return await refs.tip_of(self.remote, branch, self.authenticated(Git.as_user()))

    async def open_pull_request(self, delivery: Delivery, text: NewPull, refresh: bool) -> PullRequest:
        existing = await self._find(delivery.branch)
        if existing:
            if refresh and _is_unedited(existing) and existing["body"] != _marked(text.title, text.body):
                title = f"{_DRAFT}{text.title}" if existing["title"].startswith(_DRAFT) else text.title
                changed = {"title": title, "body": _marked(title, text.body)}
                url = f"{self._api.url}/pulls/{existing['number']}"
                await self._api.request("PATCH", url, json=changed, expected=_OPTIONAL)
            return _pull(existing)
        # Gitea tells a draft by its title.
        title = f"{_DRAFT}{text.title}" if text.draft and self._api.url.count("/api/v1/") else text.title
        wanted = {
            "title": title,
            "body": _marked(title, text.body),
            "head": delivery.branch,
            "base": delivery.into,
        }
        result = await self._api.request(
            "POST", f"{self._api.url}/pulls", json=wanted | {"draft": text.draft}, expected=(409, 422)
        )
        if result.is_success:
            return _pull(result.json())
        existing = await self._find(delivery.branch)
        if existing:
            return _pull(existing)
        raise self._api.refusal(result)

    async def assign(self, number: int, reviewers: list[str], labels: list[str]) -> list[str]:
        people = [name.removeprefix("@") for name in reviewers if "/" not in name]
        teams = [name.partition("/")[2] for name in reviewers if "/" in name]
        requests = []
        if reviewers:
            asked = {"reviewers": people, "team_reviewers": teams}
            requests.append(("reviewers", f"pulls/{number}/requested_reviewers", asked))
        if labels:
            requests.append(("labels", f"issues/{number}/labels", {"labels": labels}))
        warnings = []
        for what, path, body in requests:
            result = await self._api.request("POST", f"{self._api.url}/{path}", json=body, expected=_OPTIONAL)
            if not result.is_success:
                warnings.append(
                    f"the pull request did not get its {what}: {self._api.refusal(result).message}"
                )
        return warnings

    async def pull_request(self, number: int) -> PullRequest:
        return _pull((await self._api.request("GET", f"{self._api.url}/pulls/{number}")).json())

    async def pull_details(self, number: int) -> PullDetails | None:
        reply = await self._api.request("GET", f"{self._api.url}/pulls/{number}", expected=(404,))
        if not reply.is_success or reply.json()["state"] != "open":
            return None
        pull = reply.json()
        return PullDetails(
            url=pull["html_url"],
            title=pull["title"],
            body=pull.get("body") or "",
            head_commit=pull["head"]["sha"],
            head_branch=None if _is_from_a_fork(pull) else pull["head"]["ref"],
            target_commit=await self.branch_tip(pull["base"]["ref"]) or pull["base"]["sha"],
        )

    async def checks(self, commit: str) -> list[Check]:
        """GitHub has check runs and commit statuses. Gitea has only the statuses."""
        runs = self._api.listed(f"commits/{commit}/check-runs", "check_runs", optional=True)
        statuses = self._api.listed(f"commits/{commit}/status", "statuses")
        return [_check_run(run) async for run in runs] + [_status(status) async for status in statuses]

    async def job_log(self, job: int) -> bytes:
        with contextlib.suppress(Refused):
            return (await self._api.request("GET", f"{self._api.url}/actions/jobs/{job}/logs")).content
        return b""

    async def comment(self, number: int, commit: str, comments: list[ReviewComment]) -> list[str]:
        return await github_comments.post_comments(self._api, number, commit, comments)

    async def file_issues(self, issues: list[NewIssue], family: str, began: datetime) -> list[str]:
        return await github_comments.file_issues(self._api, issues, family, began)

    async def _find(self, branch: str) -> dict[str, Any] | None:
        # Gitea ignores `head`, and a fork may have a branch of the same name.
        async for pull in self._api.listed("pulls", state="open", head=f"{self._owner}:{branch}"):
            if pull["head"]["ref"] == branch and not _is_from_a_fork(pull):
                return dict(pull)
        return None


def _marked(title: str, body: str) -> str:
    return f"{body}\n\n<!-- towpath:{digest(title, body)} -->"


def _is_unedited(pull: dict[str, Any]) -> bool:
    body = pull.get("body") or ""
    return body == _marked(pull.get("title", ""), body.rpartition("\n\n<!-- towpath:")[0])


def _is_from_a_fork(pull: dict[str, Any]) -> bool:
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


def _check_run(run: dict[str, Any]) -> Check:
    state: CheckState = "pending"
    if run["status"] == "completed":
        state = _CONCLUSIONS.get(run.get("conclusion") or "", "failed")
    output = run.get("output") or {}
    lines = [run.get("conclusion"), *(output.get(key) for key in ("title", "summary", "text"))]
    job = run["id"] if (run.get("app") or {}).get("slug") == "github-actions" else None
    return Check(run["name"], state, "\n".join(filter(None, lines)), job)


def _status(status: dict[str, Any]) -> Check:
    summary = "\n".join(filter(None, (status.get("description"), status.get("target_url"))))
    return Check(status["context"], _STATUSES.get(status.get("state") or status["status"], "failed"), summary)
