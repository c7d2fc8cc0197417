"""A repository's `towpath.yaml`."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from towpath.contracts import limits
from towpath.contracts.base import Input, Model, added_field
from towpath.contracts.durations import Seconds
from towpath.contracts.money import Budget
from towpath.contracts.names import in_a_ref
from towpath.contracts.pipeline.applicability import Work
from towpath.contracts.pipeline.base_step import Command, Label, Pattern
from towpath.contracts.roles import Name, Network, Role, Tuning

Rule = Literal["auto", "manual"]
EnvName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,200}$")]


class Scores(Input):
    complexity: float = Field(default=0.5, ge=0, le=1)
    risk: float = Field(default=0.4, ge=0, le=1)
    impact: float = Field(default=0.5, ge=0, le=1)


class Rules(Input):
    """For each class of path, from the least risky to the most."""

    docs: Rule = "auto"
    test: Rule = "auto"
    dependency: Rule = "auto"
    config: Rule = "auto"
    source: Rule = "auto"
    schema_: Rule = Field(default="manual", alias="schema")


class MergePolicy(Input):
    """When a run that asks for `auto` may merge by itself."""

    ceilings: Scores = Scores()
    rules: Rules = Rules()


class Recipe(Input):
    """How `deploy` and `dispose` treat this project. Its commands have the network, and $TOWPATH_RUN."""

    deploy: list[Command] = Field(min_length=1, max_length=100)
    url: str | None = Field(
        default=None, max_length=2000, description="The last line that `deploy` prints, if left out."
    )
    health: Command = Field(description="Tried until it passes. It has $TOWPATH_URL.")
    health_timeout: Seconds = 300
    dispose: list[Command] = Field(
        min_length=1, max_length=100, description="Must also pass when little or nothing was deployed."
    )


def _as_lines(trailers: object) -> object:
    """YAML reads an unquoted `Key: value` as a mapping, alone or in a list."""
    lines: list[object] = []
    for item in trailers if isinstance(trailers, list) else [trailers]:
        lines += [f"{key}: {value}" for key, value in item.items()] if isinstance(item, dict) else [item]
    return lines


def _branch_pattern(pattern: str) -> str:
    parts = pattern.replace("{id}", "id").split("/")
    plain = all(re.fullmatch(r"\w[\w.+-]*", part) and not part.endswith((".", ".lock")) for part in parts)
    if "{id}" not in pattern or ".." in pattern or not plain:
        raise ValueError("give a branch name that has {id} in it, such as bot/{id}")
    return pattern


Trailer = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,60}: [^\x00-\x1f]{1,500}$")]
Trailers = Annotated[
    list[Trailer],
    BeforeValidator(
        _as_lines, json_schema_input_type=list[Trailer | dict[str, str | int]] | dict[str, str | int]
    ),
]
Reviewers = Annotated[
    list[Annotated[str, Field(pattern=r"^@?[A-Za-z0-9_.-]{1,100}(/[A-Za-z0-9_.-]{1,100})?$")]],
    Field(max_length=15),
]
PullLabels = Annotated[list[Label], Field(max_length=50)]


class CommitSettings(Input):
    signoff: bool = Field(default=False, description="Add the author's Signed-off-by.")
    trailers: Trailers = Field(
        default=[], max_length=20, description="`Key: value` lines. {id} is the run's id."
    )
    branch: Annotated[str, Field(max_length=50), AfterValidator(_branch_pattern)] = "towpath/{id}"
    spec: bool | None = Field(
        default=None,
        description="True commits a pipeline's spec, in docs/specs/<run id>, and false never commits one. "
        "If left out, it is committed only where the pipeline or the run names a folder.",
    )

    def branch_of(self, run: str) -> str:
        return self.branch.replace("{id}", in_a_ref(run))


class PullSettings(Input):
    draft: bool = False
    reviewers: Reviewers = Field(default=[], description="Logins, or teams as ORG/TEAM.")
    labels: PullLabels = []
    upstream: bool = Field(
        default=False, description="Open it in the repository that this one was forked from."
    )
    merge_method: Literal["merge", "squash", "rebase"] | None = Field(
        default=None, description="One that the repository allows, if left out."
    )


class Process(Input):
    """A server that is up beside an agent's commands and the checks."""

    command: Command
    ready: Command | None = Field(
        default=None, description="Tried until it passes, before any other command."
    )
    ready_timeout: Seconds = 60


def _as_process(value: object) -> object:
    return {"command": value} if isinstance(value, str) else value


Processes = dict[Name, Annotated[Process, BeforeValidator(_as_process, json_schema_input_type=Process | str)]]


class ReportedCheck(Input):
    """A check whose runner Towpath does not know."""

    run: Command
    report: Pattern = Field(description="A glob for the JUnit XML files that it writes.")

    @field_validator("report")
    @classmethod
    def _inside(cls, glob: str) -> str:
        parts = glob.split("/")
        if parts[0] == "" or ".." in parts or any("**" in part and part != "**" for part in parts):
            raise ValueError("give a glob inside the repository, such as build/junit/*.xml")
        return glob


TestId = Annotated[str, Field(pattern=r"^[^\x00\n\r]{2,1000}$")]


class Project(Input):
    version: Literal[1] = 1
    setup: list[Command] = Field(default=[], max_length=100, description="Run with `setup_network`.")
    setup_inputs: list[Pattern] = Field(
        default=[], max_length=100, description="Globs. `setup` runs again when these files change."
    )
    checks: list[Command | ReportedCheck] = Field(default=[], max_length=100)
    toolchains: list[
        Annotated[str, Field(pattern=r"^[a-z0-9_][a-z0-9_.+-]{0,99}( ?(==?|>=)[0-9][0-9A-Za-z.*_]{0,40})?$")]
    ] = added_field(
        [],
        max_length=30,
        description="Packages of conda-forge, such as nodejs=22. Commands get them read-only.",
    )
    format: list[Command] = added_field(
        [],
        max_length=100,
        description="Run after an agent has written. Only changes to the run's own files are kept.",
    )
    known_failures: list[TestId] = added_field(
        [], max_length=limits.KNOWN_FAILURES, description="The exact ids of tests that run, and may fail."
    )
    cache: list[Pattern] = Field(
        default=[], max_length=100, description="Ignore patterns for what is never snapshotted."
    )
    pass_env: list[EnvName] = Field(
        default=[], max_length=100, description="Worker variables for commands, if the operator allows them."
    )
    exclude: list[Pattern] = Field(
        default=[], max_length=100, description="Ignore patterns for what is never committed."
    )
    merge: MergePolicy = MergePolicy()
    services: dict[Name, Work] = Field(
        default={}, description="The kind of each service that a task may name."
    )
    environment: Recipe | None = None
    defaults: Tuning = Tuning()
    roles: dict[Name, Role] = {}
    budget: Budget = Budget()
    protect: list[Pattern] = added_field(
        [], max_length=100, description="Ignore patterns for what agents cannot change."
    )
    allow_credentials: list[Pattern] = added_field(
        [],
        max_length=100,
        description="Ignore patterns for files, such as fixtures, that may hold made-up credentials.",
    )
    commit: CommitSettings = added_field(CommitSettings())
    pull_request: PullSettings = added_field(PullSettings())
    setup_network: Network | None = added_field(
        None,
        description="If left out, `setup` has the whole network on people's commits, and only the registries on "
        "files that an agent changed. `true` gives it the whole network on both.",
    )
    processes: Processes = added_field({}, max_length=limits.PROCESSES)
    image: str | None = added_field(
        None,
        pattern=r"^[\w.][\w.:/@+ -]*$",
        max_length=500,
        description="The container image in which commands run, or the path of a Dockerfile or devcontainer.json.",
    )

    @property
    def check_commands(self) -> list[str]:
        return [check if isinstance(check, str) else check.run for check in self.checks]

    @property
    def reports(self) -> list[str]:
        return [check.report for check in self.checks if isinstance(check, ReportedCheck)]


class Builds(Model):
    """The exact packages that a project's `toolchains` came to at admission."""

    platform: str
    packages: list[str]
    """Each as `NAME ==VERSION BUILD`."""


class Environment(Model):
    """The part of a project that a workspace's directory needs."""

    setup: list[str] = []
    setup_inputs: list[str] = []
    cache: list[str] = []
    pass_env: list[str] = []
    scope: str = ""
    """The folder of the one package that the run may change, or empty for all."""
    protect: list[str] = added_field([])
    allow_credentials: list[str] = added_field([])
    setup_network: Network = added_field(True)
    """The most that `setup` gets, which is what it gets on people's commits."""
    granted: Network = added_field(False)
    """What the agents that change the files have themselves, so that they gain nothing if `setup` has it too."""
    processes: dict[str, Process] = added_field({})
    image: str | None = added_field(None)
    toolchains: list[str] = added_field([])
    builds: Builds | None = added_field(None)
    format: list[str] = added_field([])
    known_failures: list[str] = added_field([])
    reports: list[str] = added_field([])
    """Globs for JUnit XML. A file counts for the check during which it was written."""

    @property
    def needs_preparing(self) -> bool:
        return bool(self.setup or self.image or self.builds)

    @property
    def kept_in_home(self) -> list[str]:
        """The folders of `cache` that are under a command's home."""
        names = (pattern[2:].strip("/") for pattern in self.cache if pattern.startswith("~/"))
        return [name for name in names if name and ".." not in name.split("/")]
