"""Using a run's record: `blame`, `bisect`, `export`, `import` and `rerun`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from towpath.cli import options
from towpath.cli.output import show, table

if TYPE_CHECKING:
    from towpath.client import Client, Run
    from towpath.contracts.record import Blame
    from towpath.contracts.state import State

app = typer.Typer()


@app.command()
def blame(
    id: options.RunId,
    path: Annotated[str, typer.Argument(metavar="PATH", help="From the repository's root.")],
    as_json: options.Json = False,
) -> None:
    """Show which attempt and turn wrote each line of a file."""
    from towpath.cli.connection import reach

    blamed = reach("worker").on(id, lambda run: run.blame(path))
    show(blamed, _blame_text(id, blamed), as_json)


def _blame_text(id: str, blamed: "Blame") -> str:
    rows = []
    said = {}
    for line in blamed.lines:
        parts = [line.run if line.run != id else None, line.attempt, line.turn and f"turn {line.turn}"]
        if line.attempt:
            who = " ".join(str(part) for part in parts if part)
        else:
            who = "by hand" if line.run else "base"
        rows.append([who, f"{line.line:>{len(str(len(blamed.lines)))}}", line.text])
        if line.attempt and line.said:
            said[who] = line.said
    return "\n\n".join(filter(None, [table(rows), "\n".join(f"{who}: {text}" for who, text in said.items())]))


@app.command()
def bisect(
    id: options.RunId,
    check: Annotated[
        str, typer.Option(metavar="COMMAND", help="It runs in the sandbox, after the project's setup.")
    ],
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="If it fails on the base, try every turn for a pass.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Find the turn that broke a check. Exits 1 if there is none."""
    from towpath.cli.connection import reach
    from towpath.contracts.text import counted

    found = reach("worker").on(id, lambda run: run.bisect(check, exhaustive=exhaustive))
    lines = [f"{id}: {found.summary} ({counted(found.checks_run, 'run')} of the check)"]
    lines += [f"The agent said: {found.said}"] if found.turn else []
    lines += [f"  | {line}" for line in found.output.splitlines()]
    lines += ["", "To go on from just before that:", f"  {found.fork}"] if found.fork else []
    show(found, "\n".join(lines), as_json)
    raise typer.Exit(found.outcome != "found")


@app.command()
def export(
    id: options.RunId,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Named after the run, if left out.")
    ] = None,
    format: Annotated[
        Literal["towpath", "atif"], typer.Option(help="atif is the Agent Trajectory Interchange Format.")
    ] = "towpath",
    as_json: options.Json = False,
) -> None:
    """Write a run's histories, transcripts and snapshots into one file."""
    from towpath.cli.connection import reach
    from towpath.contracts.names import in_a_ref

    file = out or Path(in_a_ref(id) + (".atif.json" if format == "atif" else ".towpath.zip"))
    path = reach("worker").on(id, lambda run: run.export(file, format=format))
    show({"id": id, "path": str(path)}, f"Wrote {path}. It has the run's transcripts in the clear.", as_json)


@app.command("import")
def import_run(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    repo: options.Repo = ".",
    as_json: options.Json = False,
) -> None:
    """Open an exported run here, to show, report, fork or rerun it. Nothing in it is run."""
    from towpath.cli import render
    from towpath.cli.connection import reach

    async def work(client: "Client") -> "State":
        return await (await client.import_run(file, repo=repo)).state()

    state = reach("worker").do(work)
    show(state, render.describe(state, None), as_json)


@app.command()
def rerun(
    id: options.RunId,
    live: Annotated[
        bool, typer.Option("--live", help="Have the model take over where it first differs.")
    ] = False,
    effects: Annotated[
        bool, typer.Option("--effects", help="Repeat what it did outside its workspace.")
    ] = False,
    max_cost: options.MaxCost = None,
    credential: options.Credential = None,
    detach: options.Detach = False,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Play a run's recorded replies through today's tools and checks, at no cost."""
    from towpath.cli.follow import launch

    cost = options.cost(max_cost)

    async def start(client: "Client") -> "Run":
        return await (await client.find(id)).rerun(
            live=live, effects=effects, max_cost=cost, credential=credential, request_id=request_id
        )

    launch(start, detach, as_json)
