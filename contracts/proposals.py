"""What an assistant proposes to launch."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from towpath.contracts import limits
from towpath.contracts.base import Model
from towpath.contracts.chains import ChainFile, ChainSpec, Mode, SpecId
from towpath.contracts.errors import InvalidInput
from towpath.contracts.pipeline.base_step import Label
from towpath.contracts.requests import Task
from towpath.contracts.roles import Name
from towpath.contracts.text import listing

Reason = Literal[
    "invalid_json",
    "not_an_object",
    "unsupported_version",
    "no_specs",
    "invalid_mode",
    "invalid_spec",
    "truncated",
]


class ProposedSpec(Model):
    id: SpecId
    task: Task | None = None
    needs: list[SpecId] = []


class Proposal(Model):
    """Specs to launch. A proposal can name a pipeline, but no file, command, repository or budget."""

    version: Literal[1] = 1
    title: Label | None = None
    mode: Mode = "stack"
    pipeline: Name = "fix"
    specs: list[ProposedSpec] = Field(min_length=1, max_length=limits.SPECS)
    repaired: bool = False
    """The block was not quite JSON and was repaired, so a person should see it before anything starts."""

    def chain(self, tasks: Mapping[str, str] | None = None) -> ChainFile:
        """For `Client.chains.start`. `tasks` has the text of the specs that are only an id, such as tickets."""
        texts = {spec.id: spec.task or (tasks or {}).get(spec.id, "") for spec in self.specs}
        unknown = [name for name, text in texts.items() if not text.strip()]
        if unknown:
            raise InvalidInput(f"there is no task for {listing(unknown)}")
        specs = [
            ChainSpec(id=spec.id, task=texts[spec.id], needs=spec.needs, order=order)
            for order, spec in enumerate(self.specs)
        ]
        return ChainFile(
            version=1,
            milestone=self.title or listing(texts, 3)[:200],
            pipeline=self.pipeline,
            mode=self.mode,
            specs=specs,
        )


class Rejection(Model):
    reason: Reason
    message: str
    excerpt: str


class Proposals(Model):
    text: str
    """The message without its launch blocks."""
    proposals: list[Proposal]
    rejections: list[Rejection]
    pending: bool
    """A block is still being written."""
