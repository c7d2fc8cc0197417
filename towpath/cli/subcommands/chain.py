"""`towpath chain`."""

from typing import Annotated

import typer

from towpath.cli import options
from towpath.cli.option_groups import Marks, with_groups
from towpath.cli.subcommands.decide import act, as_chain

chain = typer.Typer(help="Run a milestone's specs one at a time.", rich_markup_mode=None)
app = typer.Typer()
app.add_typer(chain, name="chain")


@chain.command()
@with_groups
def start(
    source: Annotated[str, typer.Argument(metavar="FILE|PLAN")],
    repo: options.Repo = ".",
    base: options.Base = None,
    check: options.Checks = None,
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="Wait for `resume` after each spec.")
    ] = False,
    deliver: options.Deliver = "manual",
    id: options.NewId = None,
    max_cost: options.MaxCost = None,
    marks: Marks = Marks(),
    detach: options.Detach = False,
    as_json: options.Json = False,
) -> None:
    """Start a chain. Each spec gets its own branch."""
    from towpath.cli.follow import launch

    cost = options.cost(max_cost)
    launch(
        lambda client: client.chains.start(
            source,
            repo=repo,
            id=id,
            base=base,
            checks=check or None,
            checkpoints=checkpoints,
            max_cost=cost,
            deliver=deliver,
            **marks.arguments(),
        ),
        detach,
        as_json,
    )


@chain.command()
def redo(
    id: options.RunId,
    spec: str,
    task: Annotated[str | None, typer.Option(help="A new task for it.")] = None,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Run a spec again, and those built on it."""
    act(id, "Redoing.", as_json, lambda run: as_chain(run).redo(spec, task=task, request_id=request_id))


@chain.command("checkpoints")
def set_checkpoints(
    id: options.RunId,
    switch: Annotated[bool, typer.Argument(metavar="on|off")],
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Turn a live chain's checkpoints on or off."""
    act(id, "Switched.", as_json, lambda run: as_chain(run).set_checkpoints(switch, request_id=request_id))
