"""A command for a sandbox to run, and how it ended."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from towpath.contracts.roles import Permissions
from towpath.contracts.run.commands import Ending, describe_ending
from towpath.contracts.run.tests import Report
from towpath.contracts.text import listing


@dataclass(frozen=True)
class CommandSpec:
    command: str
    folder: Path
    permissions: Permissions
    objects: Path | None = None
    """The base's git objects."""
    hidden: list[Path] = field(default_factory=list)
    homes: dict[str, Path] = field(default_factory=dict)
    """Folders kept under the command's home."""
    dotfiles: dict[str, Path] = field(default_factory=dict)
    """Read-only files under the command's home."""
    scratch: Path | None = None
    """Where /tmp is kept, if it outlasts the command."""
    loopback: str = ""
    """The id of the loopback that the command joins. That then decides what it can reach."""
    variables: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)
    shown: list[Path] = field(default_factory=list)
    """More files and folders that the command may read, at their own paths."""
    prelude: str = ""
    """Shell code that comes before the command, on its first line."""
    descriptors: list[int] = field(default_factory=list)
    on_output: Callable[[bytes], None] = lambda _: None


@dataclass(frozen=True)
class CommandOutcome:
    ending: Ending
    exit_code: int | None
    output: str

    @property
    def passed(self) -> bool:
        return self.ending == "exited" and self.exit_code == 0

    def describe(self) -> str:
        return describe_ending(self.ending, self.exit_code)


@dataclass(frozen=True)
class Ran:
    """A check or a setup command, and what came of it."""

    command: str
    outcome: CommandOutcome
    edited: list[str] = field(default_factory=list)
    """The files under check that it changed. Such a check says nothing about the files as they were."""
    fault: str = ""
    """Why it counts as failed whatever its exit code, if it does."""
    before_checks: bool = False
    """The check never started, because the project's setup or one of its processes failed. This is that failure."""
    report: Report | None = None
    may_have_tests: bool = False
    """Whether a program ran that could have given a report."""
    flaky: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.outcome.passed and not (self.edited or self.fault)

    @property
    def ending(self) -> str:
        if self.edited:
            return f"it changes {listing(self.edited, 3)}"
        return self.fault or self.outcome.describe()
