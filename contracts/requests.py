"""What callers ask of a run."""

import base64
import json
import re
import zlib
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from towpath.contracts import limits
from towpath.contracts.base import Input, added_field, digest, json_size
from towpath.contracts.choices import Pick
from towpath.contracts.errors import InvalidInput
from towpath.contracts.files import Attachments
from towpath.contracts.money import Budget
from towpath.contracts.names import check_run_id
from towpath.contracts.pipeline.base_step import Command, Label, Variable
from towpath.contracts.roles import ModelName, Name
from towpath.contracts.text import encodable

DeliveryMode = Literal["manual", "pr", "auto", "dry-run"]
Action = Literal["approve", "request-changes", "reject", "answer", "choose", "resume"]


def _task(task: str) -> str:
    if not task.strip():
        raise ValueError("it is empty; say what the run should do")
    if len(task.encode(errors="replace")) > limits.TASK_BYTES:
        raise ValueError(f"it is over {limits.TASK_BYTES:,} bytes; commit the details and name the file")
    return encodable(task)


def _repo(repo: str) -> str:
    if not repo or repo.startswith("-") or re.search(r"[\x00-\x1f]|^[\w+.-]+::", repo):
        raise ValueError("give a path, or an https, ssh, git or file URL")
    url = re.match(r"([\w+.-]+)://(?:([^/]*)@)?", repo)
    if url and ("?" in repo or (url[2] is not None and (":" in url[2] or "ssh" not in url[1]))):
        raise ValueError(
            "the URL holds credentials, which would be kept in history; "
            "leave them out, and give them to the worker's git credential helper"
        )
    return repo


def _scope(scope: str) -> str:
    parts = [part for part in scope.split("/") if part not in ("", ".")]
    if not parts or ".." in parts or scope.startswith("/") or not scope.isprintable():
        raise ValueError("give a folder inside the repository")
    return "/".join(parts)


def _variables(variables: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if len(json.dumps(variables)) > limits.VARIABLES_BYTES:
        raise ValueError(f"they are over {limits.VARIABLES_BYTES:,} bytes as JSON")
    return variables


def _differences(roles: dict[str, str]) -> dict[str, str]:
    """Drop the roles that are played by themselves, so that they cannot make a repeated start look different."""
    return {role: variant for role, variant in roles.items() if variant not in ("", role)}


def _picks(picks: list[Pick]) -> list[Pick]:
    if sum(len(pick.text) for pick in picks) > 4 * limits.MESSAGE:
        raise ValueError(f"their texts are over {4 * limits.MESSAGE:,} characters together")
    return picks


RunId = Annotated[str, AfterValidator(check_run_id)]
Repo = Annotated[str, Field(max_length=4096), AfterValidator(_repo)]
Task = Annotated[str, AfterValidator(_task)]
Base = Annotated[str, Field(pattern=r"^[^\x00-\x20-][^\x00-\x20]{0,250}$")]
Credential = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9@._+-]{0,127}$")]
Labels = Annotated[
    dict[
        Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._/-]{0,39}$")],
        Annotated[str, Field(pattern=r"^[A-Za-z0-9 @#:._/+-]{0,63}$")],
    ],
    Field(max_length=16),
]
TenantName = Annotated[str, Field(pattern=r"^[!-~]{1,64}$")]
Message = Annotated[str, Field(max_length=limits.MESSAGE)]
CommitMessage = Annotated[Message, Field(pattern=r"\S")]
Variables = Annotated[dict[Variable, JsonValue], AfterValidator(_variables)]


class PipelineFile(Input):
    """A pipeline's text, compressed so that the largest file still fits a Temporal payload."""

    name: Label
    packed: str = Field(max_length=limits.PACKED_PIPELINE)

    @classmethod
    def of(cls, name: str, text: str) -> Self:
        packed = base64.b64encode(zlib.compress(text.encode())).decode()
        if len(packed) > limits.PACKED_PIPELINE:
            raise InvalidInput(f"{name} is too large to send; commit it under .towpath/pipelines/")
        return cls(name=name, packed=packed)

    def content(self) -> bytes:
        try:
            return zlib.decompressobj().decompress(base64.b64decode(self.packed), limits.FILE_BYTES + 1)
        except (ValueError, zlib.error) as error:
            raise InvalidInput("pipeline.packed is not zlib data in base64") from error


class Request(Input):
    incidental: ClassVar[set[str]] = set()
    """Fields that may differ between two tries of one request."""

    def arguments(self) -> dict[str, str]:
        """A hash for each field that was given, so a conflict can name fields without keeping them."""
        given = self.model_dump(mode="json", exclude_defaults=True, exclude=self.incidental)
        file = getattr(self, "pipeline", None)
        if isinstance(file, PipelineFile):
            given["pipeline"] = file.content().decode(errors="replace")
        return {name: digest(value)[:16] for name, value in given.items()}

    def fingerprint(self) -> str:
        return digest(type(self).__name__, self.arguments())[:16]


def conflict_between(run: str, before: dict[str, str], now: dict[str, str]) -> str | None:
    fields = sorted(name for name in before.keys() | now.keys() if before.get(name) != now.get(name))
    if fields:
        return f"run {run} exists, and was started with other arguments: {', '.join(fields)}"
    return None


class Marks(Input):
    """The labels, priority and tenant of a run. A chain's specs get the chain's."""

    labels: Labels = {}
    priority: int | None = Field(default=None, ge=1, le=5)
    """1 is served first when workers are full; none counts as 3."""
    tenant: TenantName | None = None
    """Whose caps the run counts against. It is also Temporal's fairness key."""

    def over(self, inherited: "Marks") -> "Marks":
        return Marks(**{name: getattr(self, name) or getattr(inherited, name) for name in Marks.model_fields})


class RunRequest(Request, Marks):
    """What every way to start work takes."""

    credential: Credential | None = None
    """The name of the key that pays for it, which only the worker can resolve."""
    retries: RunId | None = added_field(None)
    """The run whose request this one repeats."""

    @model_validator(mode="after")
    def _fits_a_payload(self) -> Self:
        if json_size(self) > limits.REQUEST_BYTES:
            raise ValueError("the request is over 2 MiB as JSON; commit the long parts, and name their files")
        return self

    @property
    def marks(self) -> Marks:
        return Marks(labels=self.labels, priority=self.priority, tenant=self.tenant)


class StartRequest(RunRequest):
    """The input of the pipeline workflow."""

    incidental = {"pipeline_path"}

    pipeline: Label | PipelineFile
    repo: Repo | Annotated[list[Repo], Field(min_length=2, max_length=limits.REPOSITORIES)]
    task: Task
    base: Base | None = None
    variables: Variables = {}
    checks: list[Command] | None = Field(default=None, max_length=100)
    setup: list[Command] | None = Field(default=None, max_length=100)
    budget: Budget = Budget()
    unattended: bool = False
    scope: Annotated[str, Field(max_length=500), AfterValidator(_scope)] | None = None
    deliver: DeliveryMode = "manual"
    caller: Label | None = None
    """The caller's role, for which the worker's policy may force another way to deliver."""
    services: list[Name] = Field(default=[], max_length=100)
    """The services that the task touches."""
    roles: Annotated[dict[Name, Name | Literal[""]], Field(max_length=100), AfterValidator(_differences)] = {}
    """The variant that plays each role."""
    pull: int | None = Field(default=None, ge=1, lt=2**31)
    """The pull request whose head is the base."""
    follows: RunId | None = None
    """The run to whose pull request this one adds."""
    into: Base | None = None
    """The branch that the delivery is meant for, if that is not the base."""
    stands_on: RunId | None = None
    """Reserved for chains: the run whose delivery is the base."""
    working_configuration: bool = False
    """Reserved for chains: read a checkout's Towpath files from disk although there is a base."""
    briefing: Annotated[str, Field(pattern="^[0-9a-f]{32}$")] | None = added_field(None)
    """Reserved for chains: the hash of the spec's `Briefing`."""
    commit_message: CommitMessage | None = added_field(None)
    pipeline_path: str | None = added_field(None, max_length=4096)
    """Where the client read the pipeline file, so that a retry or a reload can read it again."""
    attachments: Attachments = added_field([])
    upstream: bool = added_field(False)
    """Open the pull request in the repository that `repo` was forked from."""
    model: ModelName | None = added_field(None)
    """The model of every agent step."""
    trial: bool = added_field(False)
    """Reserved for evaluations: agents can reach no later commit and no network, and no branch is made."""


class Rerun(Input):
    live: bool = False
    """Call the model from where the rerun first differs, and not stop there."""
    effects: bool = False
    """Repeat what the run did outside its workspace, and not take those results from the recording."""


class ForkRequest(RunRequest):
    incidental = {"head"}

    source: RunId
    at: str = Field(default="", max_length=2000)
    """The attempt to go back to. With none, the fork goes on from where the source stands."""
    turn: int | None = Field(default=None, ge=0)
    message: Message = ""
    variables: Variables = {}
    model: ModelName | None = None
    budget: Budget = Budget()
    start: bool = False
    head: str | None = None
    """The source's journal head as its history has it; absent once that history is gone."""
    reload: bool = added_field(False)
    """Take the project's and the pipeline's files as they are now."""
    pipeline: PipelineFile | None = added_field(None)
    """For a reload, the pipeline file as the client finds it now."""
    checks: list[Command] | None = added_field(None, max_length=100)
    setup: list[Command] | None = added_field(None, max_length=100)
    take_over: bool = added_field(False)
    """Deliver to the source's pull request, in place of the source's commit."""
    follow_up: Annotated[Message, Field(pattern=r"\S")] | None = added_field(None)
    """What a person asks for next. The fork then adds to the source's branch, as `continue` does."""
    by: Label | None = added_field(None)
    commit_message: CommitMessage | None = added_field(None)
    rerun: Rerun | None = added_field(None)
    """Go back to the start, and play the source's replies in place of the model's."""
    best_of: int | None = added_field(None, ge=2, le=limits.RIVALS)
    judge: Literal["model", "person"] = added_field("model")


class Edits(Input):
    """Changes that a person made by hand."""

    packed: str = Field(max_length=limits.PACKED_EDITS)
    """A binary git patch, compressed with zlib and in base64."""
    onto: str | None = Field(default=None, pattern="^[0-9a-f]{40}$")
    """The earlier snapshot that was edited, and that replaces the run's files. None means the present ones."""
    by: Label | None = None

    @staticmethod
    def pack(patch: bytes) -> str:
        packed = base64.b64encode(zlib.compress(patch)).decode()
        if len(packed) > limits.PACKED_EDITS or len(patch) > limits.PATCH_BYTES:
            raise InvalidInput("the edits are over 1 MiB compressed; ignore or remove what was generated")
        return packed

    def patch(self) -> bytes:
        try:
            return zlib.decompressobj().decompress(base64.b64decode(self.packed), limits.PATCH_BYTES)
        except (ValueError, zlib.error) as error:
            raise InvalidInput("edits.packed is not zlib data in base64") from error


class ResumeRequest(Request):
    incidental = {"head", "request_id", "by"}

    request_id: Label
    budget: Budget = Budget()
    attempt: str | None = Field(default=None, max_length=2000)
    """Releases an interrupted attempt that waits to be named."""
    from_step: str | None = Field(default=None, max_length=2000)
    head: str | None = None
    """Reserved for the client."""
    edits: Edits | None = added_field(None)
    by: Label | None = added_field(None)

    @property
    def signature(self) -> dict[str, Any]:
        """Who asked, and for which caps. Requests that name nobody are recorded as they always were."""
        return {"by": self.by, "text": self.budget.in_words} if self.by else {}


class Decision(Request):
    """A person's answer to one wait."""

    incidental = {"request_id"}

    request_id: Label
    wait_id: Label
    action: Action
    by: Label | None = None
    text: Message = ""
    picks: Annotated[list[Pick], Field(max_length=limits.CHOICE_ITEMS + 1), AfterValidator(_picks)] = []
    commit_message: CommitMessage | None = added_field(None)
    """With an approval, the message that the run's commit is to have."""
    attachments: Attachments = added_field([])


class SteerRequest(Request):
    incidental = {"request_id"}

    request_id: Label
    text: Annotated[Message, Field(pattern=r"\S")]
    by: Label | None = None


def todays_base(base: str | None, branch: str | None) -> str | None:
    """Give the base with which a request starts from today's files: the branch that it named, if it named one."""
    return base if base and branch and f"/{base}".endswith(f"/{branch}") else None
