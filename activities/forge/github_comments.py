"""Posting comments and issues. Each carries a hash of its text, by which a retry finds that it is posted."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from towpath.activities.forge.github_api import GitHubApi
from towpath.activities.forge.github_tracker import GitHubTracker
from towpath.activities.forge.markdown import defused, mark_in, marked
from towpath.contracts.base import digest
from towpath.contracts.pipeline.actions import NewIssue, ReviewComment
from towpath.contracts.text import counted, preview


async def post_comments(
    tracker: GitHubTracker, number: int, commit: str, comments: list[ReviewComment]
) -> list[str]:
    api = tracker.api
    general = f"issues/{number}/comments"
    posted = _by_mark([*await tracker.line_comments(number), *[one async for one in api.listed(general)]])
    marks = [digest(comment.path, comment.line, comment.text) for comment in comments]
    wanted = dict(zip(marks, comments, strict=True))
    on_lines = [
        comment.but(text=marked(defused(comment.text), mark))
        for mark, comment in wanted.items()
        if mark not in posted and comment.path and comment.line
    ]
    if on_lines:
        await _post_reviews(tracker, number, commit, on_lines)
        posted |= _by_mark(await tracker.line_comments(number))
    for mark, comment in wanted.items():
        if mark not in posted:
            where = ":".join(str(part) for part in (comment.path, comment.line) if part).replace("`", "")
            body = marked(defused(f"`{where}`\n\n{comment.text}" if where else comment.text), mark)
            posted[mark] = (await api.request("POST", general, {"body": body})).json()["html_url"]
    return [posted[mark] for mark in marks]


async def _post_reviews(
    tracker: GitHubTracker, number: int, commit: str, comments: list[ReviewComment]
) -> None:
    """GitHub refuses a whole review for one line outside the diff, and does not say which. Halving finds it."""
    body = marked(f"{counted(len(comments), 'comment')}.", "review")
    if not await tracker.post_review(number, commit, comments, body) and len(comments) > 1:
        half = len(comments) // 2
        await _post_reviews(tracker, number, commit, comments[:half])
        await _post_reviews(tracker, number, commit, comments[half:])


async def file_issues(api: GitHubApi, issues: list[NewIssue], family: str, began: datetime) -> list[str]:
    since = f"{(began - timedelta(days=30)).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    filed = _by_mark([one async for one in api.listed("issues", state="all", since=since)])
    marks = [digest(family, issue.title, issue.body) for issue in issues]
    for mark, issue in zip(marks, issues, strict=True):
        if mark not in filed:
            body = {"title": preview(issue.title, 200), "body": marked(defused(issue.body), mark)}
            filed[mark] = (await api.request("POST", "issues", body)).json()["html_url"]
    return [filed[mark] for mark in marks]


def _by_mark(items: Iterable[dict[str, Any]]) -> dict[str, str]:
    return {mark_in(item.get("body") or ""): item["html_url"] for item in items}
