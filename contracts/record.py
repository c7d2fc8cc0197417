"""Questions to a run's record, and their answers."""

from typing import Literal

from pydantic import Field

from towpath.contracts.base import Input, Model
from towpath.contracts.pipeline.base_step import Command
from towpath.contracts.requests import Repo, RunId


class BlamedLine(Model):
    line: int
    text: str
    attempt: str | None = None
    """None for a line of the base, or one that a person wrote."""
    turn: int | None = None
    """None if it was not an agent that wrote it."""
    run: str | None = None
    """The run that paid for it, which may be one that this run was forked from. None for a line of the base."""
    said: str = ""
    """The start of what the agent said in that turn."""


class Blame(Model):
    lines: list[BlamedLine]


class BisectRequest(Input):
    run: RunId
    head: str | None = None
    check: Command
    exhaustive: bool = False
    """If the check fails on the base, try every turn for a pass, and not only a few."""


class Bisection(Model):
    outcome: Literal["found", "passes", "never_passed"]
    summary: str
    attempt: str | None = None
    turn: int | None = None
    said: str = ""
    output: str = ""
    """The end of what the check printed where it first failed."""
    fork: str | None = None
    """The command that forks the run just before that."""
    checks_run: int = 0


class ImportRequest(Input):
    upload: str = Field(pattern="^import-[0-9a-f]{32}$")
    """The family under which the file's parts were stored."""
    parts: list[str]
    repo: Repo


class Imported(Model):
    run: str
    repeat: bool = False
