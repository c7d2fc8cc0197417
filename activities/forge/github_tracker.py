"""GitHub's issues, conversations and reviews."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any, Literal
from urllib.parse import quote

from towpath.activities.forge.github_api import GitHubApi
from towpath.activities.forge.protocol import Comment, Issue, IssueEvent, ReviewNote
from towpath.contracts.pipeline.actions import ReviewComment
from towpath.language import pictures

_VERDICTS: dict[str, Literal["approve", "request-changes"]] = {
    "APPROVED": "approve",
    "CHANGES_REQUESTED": "request-changes",
    "REQUEST_CHANGES": "request-changes",
}
_EVENTS: dict[str, Literal["triage", "rename"]] = {"labeled": "triage", "renamed": "rename"}
_UNSENT = ("PENDING", "REQUEST_REVIEW")


class GitHubTracker:
    def __init__(self, api: GitHubApi) -> None:
        self.api = api
        self._writers: dict[str, bool] = {}

    async def labelled(self, label: str) -> list[Issue]:
        listed = self.api.listed("issues", labels=label, state="open")
        issues = {one["number"]: _issue(one) async for one in listed if not one.get("pull_request")}
        # Gitea lists every issue if the label does not exist.
        return [issue for _, issue in sorted(issues.items()) if label.lower() in issue.labels]

    async def issue(self, number: int) -> Issue | None:
        found = await self.api.find(f"issues/{number}")
        return _issue(found) if found and not found.get("pull_request") else None

    async def events(self, number: int) -> list[IssueEvent]:
        return [
            IssueEvent(
                event["id"],
                login_in(event, "actor"),
                datetime.fromisoformat(event["created_at"]),
                event["label"]["name"].lower() if event["event"] == "labeled" else None,
                _EVENTS.get(event["event"], "other"),
            )
            async for event in self.api.listed(f"issues/{number}/events")
        ]

    async def body_edited_at(self, issue: Issue) -> datetime | None:
        edited = (await self.api.fields_of("issue", issue.number, "lastEditedAt"))["lastEditedAt"]
        return datetime.fromisoformat(edited) if edited else None

    async def comments(self, number: int) -> list[Comment]:
        return [
            Comment(
                one["id"],
                login_in(one),
                one.get("body") or "",
                datetime.fromisoformat(one["created_at"]),
                datetime.fromisoformat(one["updated_at"]),
                _files(one),
            )
            async for one in self.api.listed(f"issues/{number}/comments")
        ]

    async def review_notes(self, number: int) -> list[ReviewNote]:
        """List them in the order in which people could see them. A comment is seen only once its review is sent."""
        reviews = {
            one["id"]: ReviewNote(
                review=one["id"],
                id=0,
                author=login_in(one),
                # A push may dismiss a review, whose comments on lines still stand.
                body="" if one["state"] == "DISMISSED" or one.get("dismissed") else one.get("body") or "",
                at=datetime.fromisoformat(one["submitted_at"]),
                verdict=_VERDICTS.get(one["state"], "comment"),
            )
            async for one in self.api.listed(f"pulls/{number}/reviews")
            if one["state"] not in _UNSENT
        }
        notes = list(reviews.values())
        for one in await self.line_comments(number):
            review = reviews.get(one["pull_request_review_id"])
            if review:
                note = ReviewNote(
                    review=review.review,
                    id=one["id"],
                    author=login_in(one),
                    body=one["body"],
                    at=max(review.at, datetime.fromisoformat(one["created_at"])),
                    path=one["path"],
                    line=one.get("line") or one.get("original_line"),
                    on_old_side=one.get("side") == "LEFT",
                    hunk=one.get("diff_hunk") or "",
                    thread=one.get("in_reply_to_id") or one["id"],
                )
                notes.append(note)
        return sorted(notes, key=lambda note: (note.at, note.review, note.id))

    async def line_comments(self, number: int) -> list[dict[str, Any]]:
        return [one async for one in self.api.listed(f"pulls/{number}/comments")]

    async def can_write(self, login: str) -> bool:
        if login not in self._writers:
            self._writers[login] = bool(login) and await self._asked_if_writer(login)
        return self._writers[login]

    async def write_comment(self, number: int, body: str, replacing: int | None = None) -> None:
        if replacing:
            await self.api.request("PATCH", f"issues/comments/{replacing}", {"body": body})
        else:
            await self.api.request("POST", f"issues/{number}/comments", {"body": body})

    async def reply(self, number: int, to: ReviewNote, body: str) -> None:
        await self.api.request("POST", f"pulls/{number}/comments/{to.thread}/replies", {"body": body})

    async def post_review(self, number: int, commit: str, comments: list[ReviewComment], body: str) -> bool:
        """Post comments on lines as one review. False means that the forge does not take one of the lines."""
        review = {
            "commit_id": commit,
            "event": "COMMENT",
            "body": body,
            "comments": [{"path": one.path, "body": one.text, **self._place(one.line)} for one in comments],
        }
        reply = await self.api.request("POST", f"pulls/{number}/reviews", review, expected=(404, 405, 422))
        return reply.is_success

    async def close(self, number: int) -> None:
        await self.api.request("PATCH", f"issues/{number}", {"state": "closed"})

    def download(self, url: str) -> AsyncIterator[bytes]:
        return self.api.download(url)

    def _place(self, line: int | None) -> dict[str, Any]:
        return {"line": line, "side": "RIGHT"}

    async def _asked_if_writer(self, login: str) -> bool:
        found = await self.api.find(f"collaborators/{quote(login, safe='')}/permission")
        return bool(found and found["permission"] in ("write", "admin", "owner"))


def login_in(item: dict[str, Any], key: str = "user") -> str:
    """A deleted account has no login."""
    return str((item.get(key) or {}).get("login", ""))


def _issue(data: dict[str, Any]) -> Issue:
    return Issue(
        number=data["number"],
        url=data["html_url"],
        title=data["title"],
        body=data.get("body") or "",
        author=login_in(data),
        updated_at=datetime.fromisoformat(data["updated_at"]),
        is_open=data["state"] == "open",
        labels=[label["name"].lower() for label in data.get("labels") or []],
        files=_files(data),
    )


def _files(data: dict[str, Any]) -> list[str]:
    assets = data.get("assets") or []
    return [one["browser_download_url"] for one in assets if one["name"].lower().endswith(pictures.SUFFIXES)]
