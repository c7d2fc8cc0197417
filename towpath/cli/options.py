"""Arguments that several commands share."""

import json
import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
RunId = Annotated[str, typer.Argument(metavar="ID", help="The run's id.")]
RequestId = Annotated[str | None, typer.Option(help="Makes a repeat of this command harmless.")]
WaitId = Annotated[str | None, typer.Option(help="The wait to close. Required when not at a terminal.")]
By = Annotated[str | None, typer.Option(help="Who decides. Your login name if left out.")]
MaxCost = Annotated[
    str | None, typer.Option(metavar="USD", help='The cap on the whole run\'s cost, or "unlimited".')
]
Variables = Annotated[
    list[str] | None,
    typer.Option("--var", metavar="NAME=VALUE", help="Set a pipeline variable, to JSON or to text."),
]
Base = Annotated[str | None, typer.Option(metavar="REF", help="The commit to start from. HEAD if left out.")]
NewId = Annotated[str | None, typer.Option(help="Starting an id again gives the same run.")]
Checks = Annotated[list[str] | None, typer.Option(metavar="COMMAND", help="Replaces the project's checks.")]
Setup = Annotated[list[str] | None, typer.Option(metavar="COMMAND", help="Replaces the project's setup.")]
Unattended = Annotated[
    bool, typer.Option("--unattended", help="At a loop's cap, proceed where that is safe.")
]
Credential = Annotated[str | None, typer.Option(metavar="NAME", help="The personal key that pays for it.")]
Labels = Annotated[
    list[str] | None, typer.Option("--label", metavar="NAME=VALUE", help="It may be repeated.")
]
Priority = Annotated[int | None, typer.Option(help="From 1, served first when workers are full, to 5.")]
Tenant = Annotated[str | None, typer.Option(help="Whose caps it counts against, and whose usage it is.")]
OfTenant = Annotated[str | None, typer.Option(metavar="NAME", help="Only this tenant's runs.")]
OnQueue = Annotated[str | None, typer.Option("--queue", metavar="NAME", help="Only runs on this task queue.")]
WaitKind = Annotated[
    str | None,
    typer.Option("--kind", metavar="KIND", help="Only runs with such a wait, as approval or budget."),
]
Cursor = Annotated[str | None, typer.Option(help="Go on where an earlier page ended.")]
OneOrMany = Annotated[
    str | None, typer.Argument(metavar="[ID]", help="The run's id. Or select many, as `list` does.")
]
Yes = Annotated[bool, typer.Option("--yes", help="Do it. Without this it only says what it would do.")]
Rate = Annotated[float, typer.Option(help="Selected runs a second.")]
Attach = Annotated[
    list[str] | None, typer.Option(metavar="IMAGE", help="Show the agents this image; repeat it for several.")
]
CommitMessage = Annotated[
    str | None,
    typer.Option("--commit-message", "--message", "-m", metavar="TEXT", help="The commit's message."),
]
Upstream = Annotated[
    bool,
    typer.Option("--upstream", help="Open the pull request in the repository that this one was forked from."),
]
Deliver = Annotated[Literal["manual", "pr"], typer.Option(help="With pr, it opens pull requests.")]
Detach = Annotated[bool, typer.Option("--detach", help="Return once the run has started.")]
Repo = Annotated[str, typer.Option(help="A path or a git URL.")]


def cost(given: str | None) -> float | Literal["unlimited"] | None:
    if given is None:
        return None
    try:
        return "unlimited" if given == "unlimited" else float(given.removeprefix("$"))
    except ValueError:
        raise typer.BadParameter('--max-cost takes US dollars, such as 2.50, or "unlimited".') from None


def seconds(given: str | None) -> float | None:
    from towpath.contracts.durations import parse

    try:
        return None if given is None else parse(given)
    except ValueError:
        raise typer.BadParameter(f"{given!r} is no time: give seconds, or such as 90m, 2h or 30d.") from None


def moment(option: str, given: str | None) -> datetime | None:
    if not given:
        return None
    try:
        if re.match(r"\d{4}-", given):
            return datetime.fromisoformat(given).astimezone(UTC)
        return datetime.now(UTC) - timedelta(seconds=seconds(given) or 0)
    except (ValueError, OverflowError):
        raise typer.BadParameter(f"{option} takes such as 8h, or a date such as 2030-01-31T22:00.") from None


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    if not all(re.match(r"[\w./-]+=", pair) for pair in given or []):
        raise typer.BadParameter(f"{option} takes NAME=VALUE.")
    return dict(pair.split("=", 1) for pair in given or [])


def variables(given: list[str] | None) -> dict[str, Any]:
    values = {}
    for name, text in pairs("--var", given).items():
        try:
            values[name] = json.loads(text, parse_constant=str)
        except (ValueError, RecursionError):
            values[name] = text
    return values
