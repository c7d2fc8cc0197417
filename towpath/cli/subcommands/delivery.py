"""`towpath delivery`."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from towpath.cli import options
from towpath.cli.output import show, tell
from towpath.cli.subcommands.decide import as_chain, login

if TYPE_CHECKING:
    from towpath.client import Client, Run
    from towpath.contracts.delivery import DeliveryResult
    from towpath.contracts.state import State

delivery = typer.Typer(
    help="Merge, open a pull request for, or discard what a run delivered.", rich_markup_mode=None
)
app = typer.Typer()
app.add_typer(delivery, name="delivery")

Resolve = Annotated[bool, typer.Option("--resolve", help="Have an agent resolve a conflict.")]
Commit = Annotated[str | None, typer.Option(help="Refuse unless this is the branch's commit.")]
Into = Annotated[
    str | None, typer.Option(metavar="BRANCH", help="The branch that the run started from, if left out.")
]


def _decide(id: str, as_json: bool, decide: Callable[["Run"], Awaitable["DeliveryResult"]]) -> None:
    from towpath.cli.connection import reach

    async def work(client: "Client") -> "tuple[DeliveryResult, State]":
        run = await client.find(id)
        return await decide(run), await run.state()

    result, state = reach("worker").do(work)
    for warning in result.warnings:
        tell(f"Warning: {warning}")
    show(
        state.model_dump(mode="json") | {"warnings": result.warnings, "decision": result.summary},
        f"{id}: {result.summary}",
        as_json,
    )


@delivery.command()
def merge(
    id: options.RunId,
    through: Annotated[
        str | None, typer.Option(metavar="SPEC", help="Of a chain, merge only up to this spec.")
    ] = None,
    into: Into = None,
    resolve: Resolve = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Do everything but move the branch.")] = False,
    commit: Commit = None,
    commit_message: options.CommitMessage = None,
    by: options.By = None,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Merge it, after checking again if the base has moved."""
    given: dict[str, Any] = {
        "into": into,
        "resolve": resolve,
        "dry_run": dry_run,
        "commit": commit,
        "commit_message": commit_message,
        "by": by or login(),
        "request_id": request_id,
    }
    _decide(
        id,
        as_json,
        lambda run: as_chain(run).merge(through=through, **given) if through else run.merge(**given),
    )


@delivery.command()
def pr(
    id: options.RunId,
    into: Into = None,
    commit: Commit = None,
    commit_message: options.CommitMessage = None,
    draft: Annotated[bool, typer.Option("--draft", help="Open it as a draft.")] = False,
    reviewer: Annotated[list[str] | None, typer.Option(metavar="LOGIN", help="It may be repeated.")] = None,
    label: Annotated[list[str] | None, typer.Option(metavar="NAME", help="It may be repeated.")] = None,
    upstream: options.Upstream = False,
    by: options.By = None,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Push it and open a pull request, or adopt the one that is there."""
    given: dict[str, Any] = {
        "commit_message": commit_message,
        "draft": draft,
        "reviewers": reviewer or [],
        "labels": label or [],
        "upstream": upstream,
    }
    _decide(
        id,
        as_json,
        lambda run: run.pull_request(
            into=into, commit=commit, by=by or login(), request_id=request_id, **given
        ),
    )


@delivery.command()
def update(
    id: options.RunId,
    resolve: Resolve = False,
    by: options.By = None,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Bring its pull request up to date with the target, and check again."""
    _decide(
        id,
        as_json,
        lambda run: run.update_pull_request(resolve=resolve, by=by or login(), request_id=request_id),
    )


@delivery.command()
def discard(
    id: options.RunId,
    commit: Commit = None,
    by: options.By = None,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Delete its branch, if nobody has moved or merged it."""
    _decide(id, as_json, lambda run: run.discard(commit=commit, by=by or login(), request_id=request_id))
