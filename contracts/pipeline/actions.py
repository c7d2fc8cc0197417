"""What an `action` step can have the worker do, each with its arguments."""

from typing import Annotated, Literal

from pydantic import Field

from towpath.contracts import limits
from towpath.contracts.base import Input, Model
from towpath.contracts.files import StoredFile

ActionName = Literal["publish", "checks", "comment", "file_issues", "keep_files", "take"]
_Text = Annotated[str, Field(pattern=r"\S", max_length=60_000)]


class Publish(Input):
    """Push the work so far as the run's one commit, and open its pull request."""


class Checks(Input):
    """Wait for the forge's checks on the published commit."""

    required: list[str] = Field(default=[], max_length=100)


class ReviewComment(Model):
    text: _Text
    path: str | None = None
    line: int | None = None


class Comment(Input):
    """Comment on the run's pull request."""

    comments: list[ReviewComment] = Field(max_length=limits.CHOICE_ITEMS)


class NewIssue(Model):
    title: _Text
    body: str = Field(default="", max_length=60_000)


class FileIssues(Input):
    issues: list[NewIssue] = Field(max_length=limits.CHOICE_ITEMS)


class FileGroup(Model):
    folder: str
    files: list[StoredFile]


class KeepFiles(Input):
    """Copy a step's files to where they stay."""

    groups: list[FileGroup] = Field(max_length=limits.CHOICE_ITEMS)


class Take(Input):
    """Takes the files of one branch of a map of rivals."""

    branch: str = Field(max_length=2000)


ARGUMENTS: dict[str, type[Input]] = {
    "publish": Publish,
    "checks": Checks,
    "comment": Comment,
    "file_issues": FileIssues,
    "keep_files": KeepFiles,
    "take": Take,
}
