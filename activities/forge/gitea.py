"""Where Gitea differs from GitHub."""

from collections.abc import AsyncIterator
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from towpath.activities.forge import github_checks
from towpath.activities.forge.github import GitHub, not_merged
from towpath.activities.forge.github_api import PAGES, Declined, GitHubApi
from towpath.activities.forge.github_tracker import GitHubTracker, login_in
from towpath.activities.forge.protocol import Check, Issue, IssueEvent, ReviewNote
from towpath.contracts.errors import ForgeUnavailable, Refused

_TRIAGE = (
    "label",
    "assignees",
    "milestone",
    "project",
    "project_board",
    "added_deadline",
    "modified_deadline",
    "pin",
)


class GiteaApi(GitHubApi):
    async def listed(self, path: str, under: str = "", **query: str) -> AsyncIterator[Any]:
        """Some lists link to no next page, and some have no pages. So the end is a page with nothing new."""
        seen: set[int] = set()
        for page in range(1, PAGES + 1):
            found = (await self._exchange("GET", self.url(path, **query, limit=50, page=page))).json()
            new = [item for item in (found[under] if under else found) or [] if item["id"] not in seen]
            if not new:
                return
            for item in new:
                seen.add(item["id"])
                yield item


class GiteaTracker(GitHubTracker):
    async def events(self, number: int) -> list[IssueEvent]:
        events = []
        async for event in self.api.listed(f"issues/{number}/timeline"):
            is_added = event["type"] == "label" and event["body"] == "1" and event.get("label")
            label = event["label"]["name"].lower() if is_added else None
            at = datetime.fromisoformat(event["created_at"])
            kind: Literal["triage", "other"] = "triage" if event["type"] in _TRIAGE else "other"
            events.append(IssueEvent(event["id"], login_in(event), at, label, kind))
        return events

    async def body_edited_at(self, issue: Issue) -> datetime | None:
        """Gitea's API does not say, so any change may have been one."""
        return issue.updated_at

    async def line_comments(self, number: int) -> list[dict[str, Any]]:
        """Give them with GitHub's fields. A thread is all the comments on one line."""
        found = []
        async for review in self.api.listed(f"pulls/{number}/reviews"):
            if review["comments_count"]:
                found += await self.api.get(f"pulls/{number}/reviews/{review['id']}/comments")
        firsts: dict[tuple[str, int, int], int] = {}
        for one in sorted(found, key=lambda one: one["id"]):
            one["line"] = one["position"] or one["original_position"]
            one["side"] = "RIGHT" if one["position"] else "LEFT"
            place = (one["path"], one["position"], one["original_position"])
            one["in_reply_to_id"] = firsts.setdefault(place, one["id"])
        return found

    async def reply(self, number: int, to: ReviewNote, body: str) -> None:
        side = "old_position" if to.on_old_side else "new_position"
        review = {"event": "COMMENT", "comments": [{"path": to.path, side: to.line, "body": body}]}
        await self.api.request("POST", f"pulls/{number}/reviews", review)

    def _place(self, line: int | None) -> dict[str, Any]:
        return {"new_position": line}

    async def _asked_if_writer(self, login: str) -> bool:
        try:
            return await super()._asked_if_writer(login)
        except Declined as declined:
            if declined.status != 403:
                raise
        # Only administrators may ask. The assignees are the writers, except that a team's readers are among them.
        if await self.api.find(f"/orgs/{self.api.repository.partition('/')[0]}"):
            raise Refused(
                f"Gitea tells only administrators who may write to {self.api.repository}; make the token's user one",
                "forge_refused",
            )
        return login in [user["login"] for user in await self.api.get("assignees")]


class Gitea(GitHub):
    draft_prefix = "WIP: "

    @cached_property
    def tracker(self) -> GiteaTracker:
        return GiteaTracker(self._api)

    async def is_read_only(self) -> bool:
        """Gitea lets a reader begin a push, since that is one way to open a pull request."""
        return not (await self._api.get(f"/repos/{self._own}"))["permissions"]["push"]

    async def checks(self, commit: str) -> list[Check]:
        return await github_checks.statuses(self._api, commit)

    async def merge(self, number: int, commit: str, method: str | None) -> int | None:
        style = method or (await self._repository()).get("default_merge_style") or "merge"
        body = {"Do": style, "head_commit_id": commit}
        reply = await self._api.request("POST", f"pulls/{number}/merge", body, expected=(405, 409))
        if "try again later" in reply.text.lower():
            raise ForgeUnavailable("the forge is still working out whether it can merge")
        if not reply.is_success:
            raise not_merged(self._api.refusal(reply), is_behind="behind" in reply.text)
        return None
