"""Posting comments and issues. Each carries a hash of its text, by which a retry finds that it is posted."""

import re
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from typing import Any

from towpath.activities.delivery.forge.github_api import GitHubApi
from towpath.activities.delivery.forge.markdown import defused
from towpath.contracts.base import digest
from towpath.contracts.pipeline.actions import NewIssue, ReviewComment
from towpath.contracts.text import preview

_MARK = re.compile(r"<!-- towpath:(\w+) -->\s*\Z")


async def post_comments(api: GitHubApi, number: int, commit: str, comments: list[ReviewComment]) -> list[str]:
    inline = f"pulls/{number}/comments"
    general = f"issues/{number}/comments"
    posted = await _marked(api.listed(inline, optional=True)) | await _marked(api.listed(general))
    marks = [digest(comment.path, comment.line, comment.text) for comment in comments]
    for mark, comment in zip(marks, comments, strict=True):
        if mark not in posted and comment.path and comment.line:
            place = {"commit_id": commit, "path": comment.path, "line": comment.line, "side": "RIGHT"}
            body = {"body": _signed(comment.text, mark), **place}
            # GitHub takes only lines of the diff, and Gitea has no such call.
            result = await api.request("POST", f"{api.url}/{inline}", body, expected=(404, 405, 422))
            if result.is_success:
                posted |= {mark: result.json()["html_url"]}
        if mark not in posted:
            where = ":".join(str(part) for part in (comment.path, comment.line) if part).replace("`", "")
            body = {"body": _signed(f"`{where}`\n\n{comment.text}" if where else comment.text, mark)}
            posted[mark] = (await api.request("POST", f"{api.url}/{general}", body)).json()["html_url"]
    return [posted[mark] for mark in marks]


async def file_issues(api: GitHubApi, issues: list[NewIssue], family: str, began: datetime) -> list[str]:
    since = f"{(began - timedelta(days=30)).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    filed = await _marked(api.listed("issues", state="all", since=since))
    marks = [digest(family, issue.title, issue.body) for issue in issues]
    for mark, issue in zip(marks, issues, strict=True):
        if mark not in filed:
            body = {"title": preview(issue.title, 200), "body": _signed(issue.body, mark)}
            filed[mark] = (await api.request("POST", f"{api.url}/issues", body)).json()["html_url"]
    return [filed[mark] for mark in marks]


async def _marked(items: AsyncIterator[Any]) -> dict[str, str]:
    return {
        found[1]: item["html_url"] async for item in items if (found := _MARK.search(item.get("body") or ""))
    }


def _signed(text: str, mark: str) -> str:
    return f"{defused(text)}\n\n<!-- towpath:{mark} -->"
