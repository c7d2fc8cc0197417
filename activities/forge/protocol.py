"""What Towpath needs of a forge. `connect.forge_for` chooses the implementation for a repository."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Protocol

from towpath.contracts.errors import Refused
from towpath.contracts.pipeline.actions import NewIssue, ReviewComment
from towpath.contracts.state import Delivery, PullRequest
from towpath.git import Git

CheckState = Literal["pending", "passed", "failed", "skipped", "cancelled"]


class Behind(Refused):
    """The forge merges only a branch that has all of its target."""

    codes = ("merge_blocked",)


@dataclass(frozen=True)
class Check:
    """One CI check on one commit."""

    name: str
    state: CheckState
    summary: str = ""
    job: int | None = None
    """The id of the CI job, if the forge can give its log."""


@dataclass(frozen=True)
class PullDetails:
    """An open pull request."""

    url: str
    title: str
    body: str
    head_commit: str
    head_branch: str | None
    """None if the branch is in a fork."""
    target_branch: str
    may_conflict: bool
    """The forge says that it cannot merge this. Gitea says so of a draft too."""
    mergeability: str = ""
    """It changes with the forge's own view of whether this can merge."""


@dataclass(frozen=True)
class NewPull:
    title: str
    body: str
    draft: bool = False


@dataclass(frozen=True)
class Issue:
    number: int
    url: str
    title: str
    body: str
    author: str
    updated_at: datetime
    is_open: bool
    labels: list[str]
    files: list[str] = field(default_factory=list)
    """The URLs of images that are attached, which the text need not link to."""


@dataclass(frozen=True)
class Comment:
    """A comment in the conversation of an issue or a pull request."""

    id: int
    author: str
    body: str
    created_at: datetime
    updated_at: datetime
    files: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class IssueEvent:
    id: int
    by: str
    at: datetime
    added_label: str | None
    kind: Literal["triage", "rename", "other"] = "other"
    """Triage is what `by` did on the issue's own page. A mention names somebody who did nothing."""


@dataclass(frozen=True)
class ReviewNote:
    """The text of a submitted review, or one of its comments on a line."""

    review: int
    id: int
    """0 for the review's own text."""
    author: str
    body: str
    at: datetime
    """When people could first see it."""
    verdict: Literal["approve", "request-changes", "comment"] = "comment"
    path: str = ""
    line: int | None = None
    on_old_side: bool = False
    hunk: str = ""
    thread: int = 0
    """The id of the first comment in its thread."""


class Tracker(Protocol):
    """The issues of one repository, and what people say on them and on its pull requests."""

    async def labelled(self, label: str) -> list[Issue]:
        """List the open issues that have the label, oldest first."""

    async def issue(self, number: int) -> Issue | None: ...

    async def events(self, number: int) -> list[IssueEvent]: ...

    async def body_edited_at(self, issue: Issue) -> datetime | None:
        """Give the latest time at which its body may have been edited."""

    async def comments(self, number: int) -> list[Comment]: ...

    async def review_notes(self, number: int) -> list[ReviewNote]: ...

    async def can_write(self, login: str) -> bool: ...

    async def write_comment(self, number: int, body: str, replacing: int | None = None) -> None: ...

    async def reply(self, number: int, to: ReviewNote, body: str) -> None: ...

    async def close(self, number: int) -> None: ...

    def download(self, url: str) -> AsyncIterator[bytes]: ...


class Forge(Protocol):
    """One repository on a forge. An activity may be retried, so every method must be safe to repeat."""

    site: str
    owner: str
    remote: str
    """The git URL that branches are pushed to. It may hold credentials, so it is never stored."""
    target_remote: str
    """The git URL of the repository that gets the pull requests: `remote`, or what that was forked from."""

    @property
    def tracker(self) -> Tracker: ...

    def authenticated(self, git: Git) -> Git:
        """Give a `git` that can fetch from and push to the remotes."""

    async def branch_tip(self, branch: str) -> str | None: ...

    async def target_tip(self, branch: str) -> str | None: ...

    async def parent(self) -> str | None:
        """Name the repository that this one was forked from."""

    async def is_read_only(self) -> bool:
        """Tell whether the token may not push, where a trial push would not show that."""

    async def check_takes_pulls(self, head: str, base: str) -> None:
        """Refuse if it can be known that no pull request can be opened. `head` must not exist yet."""

    async def is_protected(self, branch: str) -> bool: ...

    async def open_pull_request(
        self, delivery: Delivery, base: str, text: NewPull, refresh: bool
    ) -> PullRequest:
        """Open a pull request, or give the one that is already open for the delivery's branch.

        With `refresh`, that one gets the new text, unless a person has edited what Towpath wrote.
        """

    async def assign(self, number: int, reviewers: list[str], labels: list[str]) -> list[str]:
        """Ask for reviews and add labels. Gives a warning for each that the forge refuses."""

    async def pull_request(self, number: int) -> PullRequest: ...

    async def pull_details(self, number: int) -> PullDetails | None:
        """Describe a pull request, or give None if there is no open one with this number."""

    async def retarget(self, number: int, base: str) -> None: ...

    async def merge(self, number: int, commit: str, method: str | None) -> int | None:
        """Merge a pull request whose head is `commit`, or put it in the branch's merge queue and give its place.

        If the forge's rules forbid it, the code is `merge_blocked`.
        """

    async def queue_place(self, number: int) -> int | None: ...

    async def checks(self, commit: str) -> list[Check]: ...

    async def job_log(self, job: int) -> bytes:
        """Give the end of a CI job's log, which is empty if it cannot be read."""

    async def comment(self, number: int, commit: str, comments: list[ReviewComment]) -> list[str]:
        """Post the comments that are not on the pull request yet, and give the URL of each."""

    async def file_issues(self, issues: list[NewIssue], family: str, began: datetime) -> list[str]:
        """File the issues that this family of runs has not filed yet, and give the URL of each."""
