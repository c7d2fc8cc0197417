"""A fork that is being put together."""

from dataclasses import dataclass, field

from towpath.contracts.money import Budget
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.requests import DeliveryMode
from towpath.contracts.run.journal import FilesReplaced
from towpath.store.facts import Facts


@dataclass
class Draft:
    definition: Definition
    budget: Budget
    facts: Facts
    beneath: str | None
    """The run whose delivery the fork stands on."""
    mode: DeliveryMode = "manual"
    replaced: FilesReplaced | None = None
    notices: list[str] = field(default_factory=list)
