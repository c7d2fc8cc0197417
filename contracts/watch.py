"""A watch on a forge: what it is asked to do, and where it stands with each issue."""

import re
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from towpath.contracts import limits
from towpath.contracts.base import Input, Model, added_field, digest
from towpath.contracts.durations import Seconds
from towpath.contracts.errors import Error
from towpath.contracts.names import is_url
from towpath.contracts.pipeline.base_step import Command, Label
from towpath.contracts.requests import Base, PipelineFile, Repo, RunRequest, StartRequest
from towpath.contracts.run import memos

MEMO = "watch"
Stage = Literal["queued", "working", "waiting", "in_review", "stopped", "merged"]
Verb = Literal[
    "start", "continue", "steer", "answer", "approve", "request-changes", "reject", "choose", "resume", "cancel",
    "pr", "merge", "update",
]  # fmt: skip


def _url(repo: str) -> str:
    if not is_url(repo):
        raise ValueError("give the repository's URL, so that each run starts from what the forge has")
    return repo


class WatchRequest(RunRequest):
    repo: Annotated[Repo, AfterValidator(_url)]
    label: Annotated[str, Field(pattern=r"^[^\x00-\x1f,]{1,50}$")]
    pipeline: Label | PipelineFile = "fix"
    base: Base | None = None
    checks: list[Command] | None = Field(default=None, max_length=100)
    max_cost: Annotated[float, Field(gt=0)] | Literal["unlimited"] = 100.0
    """In US dollars, over all the runs that the watch ever starts."""
    max_run_cost: float | None = Field(default=None, gt=0)
    """The pipeline's or the project's cap, if left out."""
    max_runs: int = Field(default=2, ge=1, le=50)
    poll: Annotated[Seconds, Field(ge=0.1)] | None = None
    """The worker's `TOWPATH_PULL_POLL`, if left out."""

    def start_request(self, task: str) -> StartRequest:
        return StartRequest(
            pipeline=self.pipeline,
            repo=self.repo,
            base=self.base,
            checks=self.checks,
            task=task,
            deliver="pr",
            credential=self.credential,
            **dict(self.marks),
        )


class Ticket(Model):
    """Where the watch stands with one issue."""

    issue: int
    url: str
    stage: Stage = "queued"
    first_run: str
    """It is named after the labelling, and the ids of all that go on from it start with it."""
    labelled_at: datetime
    text: str
    """The hash of the text that was labelled."""
    run: str | None = None
    """The latest run."""
    delivered: str | None = None
    """The latest run that has a delivery."""
    pull_url: str | None = None
    spent: float = 0
    allowed: float = 0
    """What `spent` may come to before the present run stops."""
    note: str = ""
    """What the status comment says besides, such as why a command was refused."""
    wait: str | None = None
    asked_at: datetime | None = None
    """When the status comment began to show `wait`. An earlier comment was not meant for it."""
    issue_comment: int = 0
    pull_comment: int = 0
    review_note: tuple[float, int, int] = (0, 0, 0)
    """These three are the last of their kinds that have been dealt with."""
    threads: list[int] = []
    """The review threads that are owed a reply, as the agent was given them. 0 is a review's own text."""
    repaired: str = ""
    """The last commit whose failed CI a run was started for."""
    repairs: int = 0
    compared: str = ""
    """A hash of the branch and its target when they were last tried for a conflict."""
    deciding: str | None = None
    """The run whose pull request is being merged or updated, and the id of that decision's execution."""


class Watch(Model):
    """A watch as people and services see it. It is all that the workflow knows."""

    id: str
    status: Literal["starting", "watching", "stopped"] = "starting"
    repo: str
    label: str
    max_cost: float | None = None
    max_run_cost: float = 0
    max_runs: int = 0
    poll: float = 0
    spent: float = 0
    tickets: list[Ticket] = []
    ignored: list[int] = []
    """Some issues that were labelled by somebody who may not write."""
    error: Error | None = None
    """Why the last look at the forge failed, or the start was refused."""
    abridged: bool = added_field(False)
    """Some tickets are left out: they are too many for Temporal's memo, and no worker gave them."""

    def for_the_memo(self) -> "Watch":
        if memos.fits({MEMO: self}):
            return self
        return self.but(
            tickets=memos.within(24 * limits.KIB, self.tickets),
            ignored=self.ignored[:100],
            error=self.error and memos.fitted_error(self.error),
            abridged=True,
        )

    def having(self, ticket: Ticket) -> "Watch":
        return self.but(tickets=[ticket if one.issue == ticket.issue else one for one in self.tickets])


class WatchInput(Input):
    """The input of the watch workflow, and of its activities."""

    request: WatchRequest
    watch: Watch | None = None
    """Where an earlier execution left off."""


class Move(Model):
    """One thing to do about an issue. It is in history before it is done, so that a retry does the very same."""

    verb: Verb
    then: Ticket
    """The ticket once this is done."""
    run: str | None = None
    """The run that is acted on."""
    key: str = ""
    """Names the event that caused it."""
    text: str = ""
    by: str | None = None
    images: list[str] = []
    max_cost: float | None = None


class Polled(Model):
    watch: Watch
    moves: list[Move] = []
    pause: float = 0
    """The seconds for which the forge asked to be left alone."""


class MoveCall(Model):
    request: WatchRequest
    move: Move


def repository_key(repo: str) -> str:
    """Spell a repository the same, whether it is reached by https or ssh, and with or without `.git`."""
    plain = re.sub(r"^([\w+]+://)?([^@/]*@)?|(\.git)?/*$", "", repo.lower())
    return plain.replace(":", "/")


def watch_id(repo: str, label: str) -> str:
    key = repository_key(repo)
    words = re.findall("[a-z0-9]+", f"{key.rpartition('/')[2][:30]} {label.lower()[:30]}")
    return "-".join(["watch", *words, digest(key, label.lower())[:6]])
