"""What a check or a shell step did."""

from typing import Literal

from towpath.contracts.base import Model, added_field
from towpath.contracts.files import StoredFile
from towpath.contracts.money import Usage
from towpath.contracts.roles import Network, Skill
from towpath.contracts.run.workspace import Workspace
from towpath.contracts.state import Delivery, Evidence

Ending = Literal["exited", "timeout", "idle", "flood", "interrupted", "memory", "processes"]


def describe_ending(ending: Ending, exit_code: int | None) -> str:
    return {
        "exited": f"exit code {exit_code}",
        "timeout": "stopped at its timeout",
        "idle": "stopped after too long with no output",
        "flood": "stopped because its output would not end",
        "interrupted": "interrupted, and its file changes undone",
        "memory": "stopped at its limit on memory",
        "processes": "stopped at its limit on processes",
    }[ending]


class CheckCommand(Model):
    command: str
    variables: dict[str, str] = {}
    """The values of the command's templates."""


class CheckSet(Model):
    """All that is needed to run a verify step's commands again."""

    commands: list[CheckCommand]
    network: Network = False
    archive: str = ""
    """Where the spec folder was to be delivered."""


class CommandResult(Model):
    command: str
    ending: Ending
    exit_code: int | None = None
    output: str = ""
    """The head and the tail of the output."""
    full: str | None = None
    """The hash of the blob that holds the output, if `output` is cut."""
    workspace: Workspace
    edited: list[str] = []
    """Files of the snapshot that a check changed."""
    notes: list[str] = []
    undone: str = added_field("")
    """Why changes that the command made could not be kept."""
    on: str = added_field("")
    """Which files a check ran on, if they were not the run's own."""
    files: list[StoredFile] = []
    built: bool = added_field(False)
    """Whether a shell step made ignored files, which later checks see."""
    private: list[str] = added_field([])
    """The private files that a shell step made, which are not committed."""
    serving: bool = added_field(False)
    """Whether a shell step left a server running."""
    answer: str = added_field("")
    """For an activity step, the hash of its `ActivityResult`."""
    report: str | None = added_field(None)
    """The hash of the `Report` of a verify step's tests, if any runner gave one."""
    may_have_tests: bool = added_field(False)
    """Whether a program ran that could have given a report."""
    flaky: list[str] = added_field([])
    setup: bool = False
    """It was the project's setup that failed, and the step's own commands never ran."""

    @property
    def passed(self) -> bool:
        return self.ending == "exited" and self.exit_code == 0

    def __str__(self) -> str:
        ending = describe_ending(self.ending, self.exit_code)
        if self.on:
            ending += f", on {self.on}"
        return f"$ {self.command}\n{self.output.rstrip()}\n[{ending}]"


class Receipt(Model):
    """Where a delivered commit came from."""

    run: str
    definition: str
    base: str
    tree: str
    delivery: Delivery
    evidence: list[Evidence]
    models: list[str]
    skills: list[Skill] = []
    usage: Usage
