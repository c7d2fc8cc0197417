"""What a sandbox must do. `workers.worker.make_machine` chooses the worker's, and `images.py` a project's own."""

import sys
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from towpath.activities.workspace.sandbox.command import CommandSpec
from towpath.activities.workspace.sandbox.job import Job
from towpath.activities.workspace.sandbox.loopback import Loopback
from towpath.contracts.errors import Refused


class Sandbox(Protocol):
    """Nothing that a command starts outlives its `Job`, or the worker."""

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

    async def start(self, spec: CommandSpec) -> Job:
        """Start the command. Its mounts have been made by the time that this returns."""

    def loopback(self, outside: bool, private: bool) -> AbstractAsyncContextManager[Loopback]:
        """Make a network for commands to share. With `outside` and without `private`, it may be the host's."""


def require_working(sandbox: Sandbox) -> None:
    if sandbox.problem and sys.platform != "linux":
        raise Refused(
            "on this system commands run in a container, so the project needs an `image`; start podman or Docker, "
            "allow an image as in TOWPATH_IMAGES=python:3.13, and run `towpath init --image python:3.13`",
            "no_sandbox",
        )
    if sandbox.problem:
        raise Refused(
            f"no sandbox works on the worker ({sandbox.problem}); its operator can accept the risk "
            "with TOWPATH_SANDBOX=none",
            "no_sandbox",
        )
