"""Options that go together, declared once for all of the commands that take them.

A group is a dataclass whose fields are options. A command takes it as one parameter, and has `@with_groups`.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from towpath.cli import options


@dataclass(frozen=True)
class Marks:
    credential: options.Credential = None
    label: options.Labels = None
    priority: options.Priority = None
    tenant: options.Tenant = None

    def arguments(self) -> dict[str, Any]:
        """Only what was typed is given, so that a fork keeps its source's marks otherwise."""
        labels = options.pairs("--label", self.label) or None
        given = {
            "credential": self.credential,
            "labels": labels,
            "priority": self.priority,
            "tenant": self.tenant,
        }
        return {name: value for name, value in given.items() if value is not None}


@dataclass(frozen=True)
class Caps:
    max_cost: options.MaxCost = None
    max_tokens: Annotated[int | None, typer.Option(help="The cap on the whole run's tokens.")] = None
    max_time: Annotated[
        str | None, typer.Option(metavar="TIME", help="The cap on active time, such as 90m.")
    ] = None

    def arguments(self) -> dict[str, Any]:
        return {
            "max_cost": options.cost(self.max_cost),
            "max_tokens": self.max_tokens,
            "max_time": options.seconds(self.max_time),
        }


@dataclass(frozen=True)
class Selection:
    status: Annotated[str | None, typer.Option(help="running, waiting, succeeded, failed or cancelled.")] = (
        None
    )
    error_code: Annotated[str | None, typer.Option(metavar="CODE", help="Only runs that failed with it.")] = (
        None
    )
    label: options.Labels = None
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only runs started or resumed since, as 8h or a date.")
    ] = None
    tenant: options.OfTenant = None

    def arguments(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "error_code": self.error_code,
            "labels": options.pairs("--label", self.label),
            "since": options.moment("--since", self.since),
            "tenant": self.tenant,
        }


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each group's fields in the group's place."""
    signature = inspect.signature(command)
    groups = {
        name: one.annotation
        for name, one in signature.parameters.items()
        if one.annotation in (Marks, Caps, Selection)
    }
    shown: list[inspect.Parameter] = []
    for name, parameter in signature.parameters.items():
        shown += inspect.signature(groups[name]).parameters.values() if name in groups else [parameter]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in dataclasses.fields(group)})
        command(**given)

    run.__signature__ = signature.replace(parameters=shown)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in shown}
    return run
