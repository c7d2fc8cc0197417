"""`towpath watch`."""

from typing import TYPE_CHECKING, Annotated

import typer

from towpath.cli import options
from towpath.cli.output import show, table

if TYPE_CHECKING:
    from towpath.contracts.watch import Watch

watch = typer.Typer(help="Turn a forge's labelled issues into pull requests.", rich_markup_mode=None)
app = typer.Typer()
app.add_typer(watch, name="watch")


@watch.command()
def start(
    repo: Annotated[str, typer.Option(metavar="URL", help="On GitHub or Gitea.")],
    label: Annotated[str, typer.Option(metavar="NAME", help="An issue that gets it starts a run.")],
    pipeline: Annotated[str, typer.Option(help="A name, a file, or agent:ROLE.")] = "fix",
    base: Annotated[
        str | None, typer.Option(metavar="BRANCH", help="The default branch if left out.")
    ] = None,
    check: options.Checks = None,
    max_cost: Annotated[
        str | None,
        typer.Option(metavar="USD", help='The cap on all of its runs, or "unlimited". [default: 100]'),
    ] = None,
    max_run_cost: Annotated[
        float | None, typer.Option(metavar="USD", help="The cap on each run. The project's if left out.")
    ] = None,
    max_runs: Annotated[int | None, typer.Option(help="Runs at once. [default: 2]")] = None,
    poll: Annotated[str | None, typer.Option(metavar="TIME", help="Between looks at the forge.")] = None,
    credential: options.Credential = None,
    priority: options.Priority = None,
    tenant: options.Tenant = None,
    as_json: options.Json = False,
) -> None:
    """Start a watch, or give it new settings."""
    from towpath.cli.connection import reach

    cost = options.cost(max_cost)
    seconds = options.seconds(poll)
    started = reach("renewed worker").do(
        lambda client: client.watches.start(
            repo,
            label=label,
            pipeline=pipeline,
            base=base,
            checks=check or None,
            max_cost=cost,
            max_run_cost=max_run_cost,
            max_runs=max_runs,
            poll=seconds,
            credential=credential,
            priority=priority,
            tenant=tenant,
        )
    )
    show(started, _described(started), as_json)


@watch.command("list")
def list_watches(as_json: options.Json = False) -> None:
    """List the watches, and how each one's issues stand."""
    from towpath.cli.connection import reach

    watches = reach("servers").do(lambda client: client.watches.list())
    show({"watches": watches}, "\n\n".join(map(_described, watches)) or "Nothing is watched.", as_json)


@watch.command()
def stop(
    id: Annotated[str, typer.Argument(metavar="ID", help="As `towpath watch list` gives it.")],
    as_json: options.Json = False,
) -> None:
    """Stop a watch. Its runs go on, and its pull requests stay open."""
    from towpath.cli.connection import reach

    stopped = reach("worker").do(lambda client: client.watches.stop(id))
    show(stopped, _described(stopped), as_json)


def _described(watch: "Watch") -> str:
    from towpath.contracts.money import dollars

    cap = "" if watch.max_cost is None else f" of {dollars(watch.max_cost)}"
    lines = [
        f'{watch.id}: {watch.status}; "{watch.label}" in {watch.repo}; {dollars(watch.spent)}{cap} spent'
    ]
    rows = [
        [
            f"#{one.issue}",
            one.stage.replace("_", " "),
            one.run or "",
            dollars(one.spent),
            one.pull_url or "",
            one.note,
        ]
        for one in watch.tickets
    ]
    lines.append(table(rows, "  "))
    if watch.ignored:
        lines.append(
            f"  Labelled by people who may not write: {', '.join(f'#{one}' for one in watch.ignored)}"
        )
    if watch.error:
        lines.append(f"  The last look failed: {watch.error.message}")
    return "\n".join(filter(None, lines))
