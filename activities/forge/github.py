"""GitHub's pull requests and branches. Gitea's differences are in `gitea`."""

import re
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any, Self
from urllib.parse import quote

from towpath.activities.forge import github_checks, github_comments
from towpath.activities.forge.github_api import Declined, GitHubApi
from towpath.activities.forge.github_tracker import GitHubTracker
from towpath.activities.forge.markdown import marked
from towpath.activities.forge.protocol import Behind, Check, NewPull, PullDetails
from towpath.activities.workspace.git import refs
from towpath.contracts.base import digest
from towpath.contracts.errors import ForgeUnavailable, Refused
from towpath.contracts.pipeline.actions import NewIssue, ReviewComment
from towpath.contracts.state import Delivery, PullRequest
from towpath.git import Git

_OPTIONAL = (403, 404, 405, 422, 501)
"""Answers with which a forge declines something that the delivery can do without."""
_WITH_OWN_PERMISSIONS = ("github_pat_", "ghs_")
"""Fine-grained and App tokens. Any other that can push can also open pull requests."""
_METHODS = {"merge": "allow_merge_commit", "squash": "allow_squash_merge", "rebase": "allow_rebase_merge"}
_ABOUT_THE_METHOD = re.compile(r"(?i)merge commits|merge method|squash|rebase|linear")

_ENTRY = "mergeQueueEntry { position }"
_ENQUEUE = (
    "mutation($id: ID!, $head: GitObjectID!) "
    f"{{ enqueuePullRequest(input: {{pullRequestId: $id, expectedHeadOid: $head}}) {{ {_ENTRY} }} }}"
)


class GitHub:
    draft_prefix = ""
    """What a draft has before its title, on a forge that tells drafts so."""

    def __init__(self, remote: str, site: str, api: GitHubApi) -> None:
        self.site = site
        self.remote = self.target_remote = remote
        self.owner = api.repository.partition("/")[0]
        self._own = api.repository
        self._api = api

    async def to_parent(self) -> Self:
        """Give the forge whose pull requests go to the repository that this one was forked from."""
        parent = await self.parent()
        if parent is None:
            raise Refused(f"{self._own} is no fork, so it has no upstream", "forge_refused")
        forge = type(self)(self.remote, self.site, replace(self._api, repository=parent))
        forge._own = self._own
        forge.owner = self.owner
        forge.target_remote = parent.join(self.remote.rsplit(self._own, 1))
        return forge

    @cached_property
    def tracker(self) -> GitHubTracker:
        return GitHubTracker(self._api)

    def authenticated(self, git: Git) -> Git:
        return git.with_token(self.site, self._api.token)

    async def branch_tip(self, branch: str) -> str | None:
        return await refs.tip_of(self.remote, branch, self.authenticated(Git.as_user()))

    async def target_tip(self, branch: str) -> str | None:
        return await refs.tip_of(self.target_remote, branch, self.authenticated(Git.as_user()))

    async def parent(self) -> str | None:
        parent = (await self._repository()).get("parent")
        return str(parent["full_name"]) if parent else None

    async def is_read_only(self) -> bool:
        return False

    async def check_takes_pulls(self, head: str, base: str) -> None:
        repository = await self._repository()
        if repository.get("archived") or repository.get("has_pull_requests") is False:
            raise Refused(f"{self._api.repository} takes no pull requests", "forge_refused")
        if self._api.token.startswith(_WITH_OWN_PERMISSIONS):
            # No call lists a token's permissions. One that has this permission is told that the branch is missing.
            trial = {"title": "A trial", "head": self._head(head), "base": base}
            await self._api.request("POST", "pulls", trial, expected=(422,))

    async def is_protected(self, branch: str) -> bool:
        return bool((await self._api.find(f"branches/{quote(branch)}") or {}).get("protected"))

    async def open_pull_request(
        self, delivery: Delivery, base: str, text: NewPull, refresh: bool
    ) -> PullRequest:
        existing = await self._find(delivery.branch)
        if existing:
            if refresh and _is_unedited(existing):
                wanted = self._text(text, existing["title"].startswith(self.draft_prefix))
                if wanted["body"] != existing["body"]:
                    await self._api.request("PATCH", f"pulls/{existing['number']}", wanted, _OPTIONAL)
            return self._pull(existing)
        branches = {"head": self._head(delivery.branch), "base": base, "draft": text.draft}
        result = await self._api.request("POST", "pulls", self._text(text, text.draft) | branches, (409, 422))
        made = result.json() if result.is_success else await self._find(delivery.branch)
        if made is None:
            raise self._api.refusal(result)
        return self._pull(made)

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
            result = await self._api.request("POST", path, body, expected=_OPTIONAL)
            if not result.is_success:
                warnings.append(
                    f"the pull request did not get its {what}: {self._api.refusal(result).message}"
                )
        return warnings

    async def pull_request(self, number: int) -> PullRequest:
        return self._pull(await self._api.get(f"pulls/{number}"))

    async def pull_details(self, number: int) -> PullDetails | None:
        pull = await self._api.find(f"pulls/{number}")
        if pull is None or pull["state"] != "open":
            return None
        return PullDetails(
            url=pull["html_url"],
            title=pull["title"],
            body=pull.get("body") or "",
            head_commit=pull["head"]["sha"],
            head_branch=None if _is_from_a_fork(pull) else pull["head"]["ref"],
            target_branch=pull["base"]["ref"],
            may_conflict=pull.get("mergeable") is False,
            mergeability=" ".join(str(pull.get(key)) for key in ("draft", "mergeable", "mergeable_state")),
        )

    async def retarget(self, number: int, base: str) -> None:
        await self._api.request("PATCH", f"pulls/{number}", {"base": base})

    async def merge(self, number: int, commit: str, method: str | None) -> int | None:
        repository = await self._repository()
        allowed = [name for name, setting in _METHODS.items() if repository.get(setting, True)]
        # A branch's rules may forbid a method that the repository allows, and only the refusal says so.
        methods = [method] if method else allowed or ["merge"]
        for trying in methods:
            body = {"sha": commit, "merge_method": trying}
            reply = await self._api.request("PUT", f"pulls/{number}/merge", body, expected=(405, 409))
            if reply.is_success:
                break
            declined = self._api.refusal(reply)
            if "merge queue" in declined.said.lower():
                return await self._enqueue(number, commit)
            if trying == methods[-1] or not _ABOUT_THE_METHOD.search(declined.said):
                pull = await self._api.get(f"pulls/{number}")
                raise not_merged(declined, is_behind=pull.get("mergeable_state") == "behind")
        return None

    async def _enqueue(self, number: int, commit: str) -> int:
        pull = await self._api.fields_of("pullRequest", number, f"id {_ENTRY}")
        if not pull["mergeQueueEntry"]:
            try:
                pull = (await self._api.graphql(_ENQUEUE, id=pull["id"], head=commit))["enqueuePullRequest"]
            except Declined as declined:
                raise not_merged(declined, is_behind=False) from None
        return max(int(pull["mergeQueueEntry"]["position"]), 1)

    async def queue_place(self, number: int) -> int | None:
        entry = (await self._api.fields_of("pullRequest", number, _ENTRY))["mergeQueueEntry"]
        return max(int(entry["position"]), 1) if entry else None

    async def checks(self, commit: str) -> list[Check]:
        return [
            *await github_checks.runs(self._api, commit),
            *await github_checks.statuses(self._api, commit),
        ]

    async def job_log(self, job: int) -> bytes:
        return await github_checks.job_log(self._api, job)

    async def comment(self, number: int, commit: str, comments: list[ReviewComment]) -> list[str]:
        return await github_comments.post_comments(self.tracker, number, commit, comments)

    async def file_issues(self, issues: list[NewIssue], family: str, began: datetime) -> list[str]:
        return await github_comments.file_issues(self._api, issues, family, began)

    @property
    def _is_upstream(self) -> bool:
        return self._own != self._api.repository

    async def _repository(self) -> dict[str, Any]:
        return await self._api.find("") or {}

    def _head(self, branch: str) -> str:
        return f"{self.owner}:{branch}" if self._is_upstream else branch

    def _text(self, text: NewPull, draft: bool) -> dict[str, Any]:
        title = f"{self.draft_prefix}{text.title}" if draft else text.title
        return {"title": title, "body": marked(text.body, digest(title, text.body))}

    async def _find(self, branch: str) -> dict[str, Any] | None:
        # Gitea ignores `head`, and a fork may have a branch of the same name.
        async for pull in self._api.listed("pulls", state="open", head=f"{self.owner}:{branch}"):
            if self._is_upstream:
                is_ours = (pull["head"].get("repo") or {}).get("full_name", "").lower() == self._own.lower()
            else:
                is_ours = not _is_from_a_fork(pull)
            if is_ours and pull["head"]["ref"] == branch:
                return dict(pull)
        return None

    def _pull(self, data: dict[str, Any]) -> PullRequest:
        state = "merged" if data.get("merged_at") else data["state"]
        return PullRequest(
            number=data["number"],
            url=data["html_url"],
            state=state,
            merge_commit=data.get("merge_commit_sha") if state == "merged" else None,
            base=data["base"]["ref"],
            upstream=self._is_upstream,
        )


def not_merged(declined: Declined, is_behind: bool) -> Refused:
    if "Base branch was modified" in declined.said:
        # GitHub says this for a while after any push, until it has worked the merge out again.
        return ForgeUnavailable("the forge is still working out whether it can merge")
    if declined.status == 409 or "was modified" in declined.said:
        return Refused(f"the pull request or its target moved meanwhile: {declined.said}", "branch_moved")
    kind = Behind if is_behind else Refused
    return kind(f"the forge does not let it merge yet: {declined.said}", "merge_blocked")


def _is_unedited(pull: dict[str, Any]) -> bool:
    body = pull.get("body") or ""
    text = body.rpartition("\n\n<!-- towpath:")[0]
    return body == marked(text, digest(pull.get("title", ""), text))


def _is_from_a_fork(pull: dict[str, Any]) -> bool:
    head, base = (pull[side].get("repo") or {} for side in ("head", "base"))
    return bool(head.get("id") != base.get("id"))
