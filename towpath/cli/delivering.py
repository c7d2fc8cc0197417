"""`towpath delivery`, `towpath chain` and `towpath new`."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from towpath.cli import options
from towpath.cli.acting import act, as_chain
from towpath.cli.output import show, tell

if TYPE_CHECKING:
    from towpath.client import Client, Run
    from towpath.contracts.delivery import Verdict
    from towpath.contracts.state import State

delivery = typer.Typer(
    help="Merge, open a pull request for, or discard what a run delivered.", rich_markup_mode=None
)
chain = typer.Typer(help="Run a milestone's specs one at a time.", rich_markup_mode=None)
app = typer.Typer()
app.add_typer(delivery, name="delivery")
app.add_typer(chain, name="chain")

Commit = Annotated[str | None, typer.Option(help="Refuse unless this is the commit that was delivered.")]
Into = Annotated[
    str | None, typer.Option(metavar="BRANCH", help="The branch that the run started from, if left out.")
]


def _decide(id: str, as_json: bool, decide: Callable[["Run"], Awaitable["Verdict"]]) -> None:
    from towpath.cli.connection import reach

    async def work(client: "Client") -> "tuple[Verdict, State]":
        run = await client.find(id)
        return await decide(run), await run.state()

    verdict, state = reach("worker").do(work)
    for warning in verdict.warnings:
        tell(f"Warning: {warning}")
    show(
        state.model_dump(mode="json") | {"warnings": verdict.warnings, "summary": verdict.summary},
        f"{id}: {verdict.summary}",
        as_json,
    )


@delivery.command()
def merge(
    id: options.RunId,
    through: Annotated[
        str | None, typer.Option(metavar="SPEC", help="Of a chain, merge only up to this spec.")
    ] = None,
    into: Into = None,
    resolve: Annotated[bool, typer.Option("--resolve", help="Have an agent resolve a conflict.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Do everything but move the branch.")] = False,
    commit: Commit = None,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Merge it, after checking again if the base has moved."""
    given: dict[str, Any] = {
        "into": into,
        "resolve": resolve,
        "dry_run": dry_run,
        "commit": commit,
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
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Push it and open a pull request, or adopt the one that is there."""
    _decide(id, as_json, lambda run: run.pull_request(into=into, commit=commit, request_id=request_id))


@delivery.command()
def discard(
    id: options.RunId,
    commit: Commit = None,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Delete its branch, if nobody has moved or merged it."""
    _decide(id, as_json, lambda run: run.discard(commit=commit, request_id=request_id))


@chain.command()
def start(
    source: Annotated[str, typer.Argument(metavar="FILE|PLAN")],
    repo: options.Repo = ".",
    base: options.Base = None,
    check: options.Checks = None,
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="Wait for `resume` after each spec.")
    ] = False,
    id: options.NewId = None,
    max_cost: options.MaxCost = None,
    credential: options.Credential = None,
    label: options.Labels = None,
    priority: options.Priority = None,
    tenant: options.Tenant = None,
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
            **options.marks(credential, label, priority, tenant),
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


@app.command()
def new(
    folder: Annotated[
        str, typer.Argument(metavar="DIR", help="Where the repository is made. It must be empty or absent.")
    ],
    idea: str,
    id: options.NewId = None,
    max_cost: options.MaxCost = None,
    credential: options.Credential = None,
    label: options.Labels = None,
    priority: options.Priority = None,
    tenant: options.Tenant = None,
    detach: options.Detach = False,
    as_json: options.Json = False,
) -> None:
    """From an idea to a blueprint and, once you approve it, a repository with its first specs."""
    from towpath.cli.follow import launch

    cost = options.cost(max_cost)
    launch(
        lambda client: client.plans.new(
            idea, new_repo=folder, id=id, max_cost=cost, **options.marks(credential, label, priority, tenant)
        ),
        detach,
        as_json,
    )
