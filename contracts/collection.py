"""What `gc` may remove."""

from collections.abc import Collection, Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field

from towpath.contracts.base import Input, Model
from towpath.contracts.durations import as_seconds


class GcRequest(Input):
    older_than: Annotated[float, Field(ge=0, le=36500 * 86400), BeforeValidator(as_seconds)]
    """Seconds since a run last moved."""
    apply: bool = False


class Collected(Model):
    """What `gc` removed or, in a preview, what it would remove."""

    removed: list[str] = []
    kept: dict[str, str] = {}
    """Old runs that stay, each with the reason."""
    more: bool = False
    """There are more old runs than one pass takes."""
    directories: int = 0


class GcPass(Collected):
    queues: list[str] = []
    """The task queue of each worker home."""


def spread(reasons: Mapping[str, str], needs: Mapping[str, Collection[str]]) -> dict[str, str]:
    """Extend the reasons for keeping runs to every run that a kept run needs."""
    kept = dict(reasons)
    todo = list(reasons)
    while todo:
        name = todo.pop()
        for other in needs.get(name, ()):
            if other not in kept:
                kept[other] = f"{name} needs it"
                todo.append(other)
    return kept
