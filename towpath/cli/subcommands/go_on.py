"""Going on from a run: `continue`, `retry`, `checkout` and `adopt`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from towpath.cli import options
from towpath.cli.output import show
from towpath.cli.subcommands.decide import act, login

if TYPE_CHECKING:
    from towpath.client import Client, Run

app = typer.Typer()
Folder = Annotated[Path, typer.Argument(metavar="DIR")]


@app.command("continue")
def continue_run(
    id: options.RunId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What to do next.")],
    commit_message: options.CommitMessage = None,
    by: options.By = None,
    max_cost: options.MaxCost = None,
    credential: options.Credential = None,
    detach: options.Detach = False,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Ask an ended run for more: its agent goes on, and adds a commit to its branch."""
    from towpath.cli.follow import launch

    cost = options.cost(max_cost)

    async def start(client: "Client") -> "Run":
        return await (await client.find(id)).continue_(
            text,
            by=by or login(),
            commit_message=commit_message,
            max_cost=cost,
            credential=credential,
            request_id=request_id,
        )

    launch(start, detach, as_json)


@app.command()
def retry(
    id: options.RunId,
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="The branch that it started from, if left out.")
    ] = None,
    max_cost: options.MaxCost = None,
    credential: options.Credential = None,
    detach: options.Detach = False,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Start a run's request again, on today's base and settings."""
    from towpath.cli.follow import launch

    cost = options.cost(max_cost)

    async def start(client: "Client") -> "Run":
        return await (await client.find(id)).retry(
            base=base, max_cost=cost, credential=credential, request_id=request_id
        )

    launch(start, detach, as_json)


@app.command()
def checkout(
    id: options.RunId,
    folder: Folder,
    at: Annotated[
        str, typer.Option(metavar="STEP[@VISIT]|ATTEMPT", help="The files as this attempt left them.")
    ] = "",
    turn: Annotated[int | None, typer.Option(metavar="N", help="The files after its first N turns.")] = None,
    as_json: options.Json = False,
) -> None:
    """Make a git checkout of a run's files, to try or to edit by hand."""
    from towpath.cli.connection import reach

    path = reach("worker").on(id, lambda run: run.checkout(folder, at=at, turn=turn))
    onward = (
        f"While the run waits or has failed, `towpath adopt {id} {shlex.quote(str(path))}` hands edits back."
    )
    show({"id": id, "path": str(path)}, f"Checked out in {path}. {onward}", as_json)


@app.command()
def adopt(
    id: options.RunId,
    folder: Folder,
    by: options.By = None,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Hand the edits in a checkout to a waiting or failed run, which checks them."""
    done = "Adopted; the checks run again."
    act(id, done, as_json, lambda run: run.adopt(folder, by=by or login(), request_id=request_id))
