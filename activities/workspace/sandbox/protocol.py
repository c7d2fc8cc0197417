"""What a sandbox must do. `workers.worker.make_sandbox` chooses the worker's implementation."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from towpath.activities.runtime.timeouts import Timeouts
from towpath.contracts.errors import Refused
from towpath.contracts.roles import Permissions
from towpath.contracts.run.commands import Ending, describe_ending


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
    variables: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)
    shown: list[Path] = field(default_factory=list)
    """More folders that the command may read."""
    descriptors: list[int] = field(default_factory=list)
    on_output: Callable[[bytes], None] = lambda _: None


@dataclass(frozen=True)
class CommandOutcome:
    ending: Ending
    exit_code: int | None
    output: str
    reported: bool = True
    """False if the supervisor died before it reported an exit code."""

    @property
    def passed(self) -> bool:
        return self.ending == "exited" and self.exit_code == 0

    def describe(self) -> str:
        return describe_ending(self.ending, self.exit_code)


class Sandbox(Protocol):
    """Runs one command at a time per call. Nothing that a command starts outlives the call or the worker."""

    description: str
    """How `towpath doctor` describes the sandbox."""
    confined: bool
    """Whether the sandbox holds a command to its permissions."""
    problem: str
    """Why the sandbox cannot run commands on this machine, or empty if it can."""

    def workspace_path(self, folder: Path) -> str:
        """Give the path at which a command sees `CommandSpec.folder`."""

    def objects_path(self, objects: Path) -> str:
        """Give the path at which a command sees `CommandSpec.objects`."""

    async def run(self, spec: CommandSpec, timeouts: Timeouts) -> CommandOutcome:
        """Run the command to its end, or until a timeout."""


def require_working(sandbox: Sandbox) -> None:
    if sandbox.problem:
        raise Refused(
            f"no sandbox works on the worker ({sandbox.problem}); its operator can accept the risk "
            "with TOWPATH_SANDBOX=none",
            "no_sandbox",
        )
