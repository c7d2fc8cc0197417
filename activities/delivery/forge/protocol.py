"""What Towpath needs of a forge. `connect.forge_for` chooses the implementation for a repository."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from towpath.activities.workspace.git.command import Git
from towpath.contracts.pipeline.actions import NewIssue, ReviewComment
from towpath.contracts.state import Delivery, PullRequest

CheckState = Literal["pending", "passed", "failed", "skipped"]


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
    """What a run needs in order to start from an open pull request."""

    url: str
    title: str
    body: str
    head_commit: str
    head_branch: str | None
    """None if the branch is in a fork."""
    target_commit: str


@dataclass(frozen=True)
class NewPull:
    title: str
    body: str
    draft: bool = False


class Forge(Protocol):
    """One repository on a forge. An activity may be retried, so every method must be safe to repeat."""

    remote: str
    """The git URL that branches are pushed to. It may hold credentials, so it is never stored."""

    def authenticated(self, git: Git) -> Git:
        """Give a `git` that can fetch from and push to `remote`."""

    async def branch_tip(self, branch: str) -> str | None: ...

    async def open_pull_request(self, delivery: Delivery, text: NewPull, refresh: bool) -> PullRequest:
        """Open a pull request, or give the one that is already open for the delivery's branch.

        With `refresh`, that one gets the new text, unless a person has edited what Towpath wrote.
        """

    async def assign(self, number: int, reviewers: list[str], labels: list[str]) -> list[str]:
        """Ask for reviews and add labels. Gives a warning for each that the forge refuses."""

    async def pull_request(self, number: int) -> PullRequest: ...

    async def pull_details(self, number: int) -> PullDetails | None:
        """Describe a pull request, or give None if there is no open one with this number."""

    async def checks(self, commit: str) -> list[Check]: ...

    async def job_log(self, job: int) -> bytes:
        """Give a CI job's log, which is empty if it cannot be read."""

    async def comment(self, number: int, commit: str, comments: list[ReviewComment]) -> list[str]:
        """Post the comments that are not on the pull request yet, and give the URL of each."""

    async def file_issues(self, issues: list[NewIssue], family: str, began: datetime) -> list[str]:
        """File the issues that this family of runs has not filed yet, and give the URL of each."""
