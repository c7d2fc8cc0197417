"""Arguments that several commands share."""

import json
import re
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
MaxTokens = Annotated[int | None, typer.Option(help="The cap on the whole run's tokens.")]
MaxTime = Annotated[str | None, typer.Option(metavar="TIME", help="The cap on active time, such as 90m.")]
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
    from pydantic import TypeAdapter, ValidationError

    from towpath.contracts.durations import Seconds

    try:
        return None if given is None else float(TypeAdapter(Seconds).validate_python(given))
    except ValidationError:
        raise typer.BadParameter(
            f"{given!r} is no time: give seconds, or such as 90m or 2h, up to 30d."
        ) from None


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    if not all(re.match(r"[\w-]+=", pair) for pair in given or []):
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
