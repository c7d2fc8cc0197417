"""Commands that look at runs."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from towpath.cli import options
from towpath.cli.option_groups import Selection, with_groups
from towpath.cli.output import say, show, table, tell

if TYPE_CHECKING:
    from towpath.client import Client

app = typer.Typer()


@app.command()
def wait(
    id: options.RunId,
    timeout: Annotated[
        str | None, typer.Option(metavar="S", help="Give up after this long; the run goes on.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Wait until a run ends or needs a person."""
    from towpath.cli.connection import reach
    from towpath.cli.follow import follow

    seconds = options.seconds(timeout)
    follow(reach("worker"), id, seconds, as_json)


@app.command("show")
def show_run(id: options.RunId, as_json: options.Json = False) -> None:
    """Show a run's state."""
    from towpath.cli import render
    from towpath.cli.connection import reach

    cluster = reach("servers")
    state = cluster.on(id, lambda run: run.state())
    show(state, render.describe(state, cluster.link(id)), as_json)


@app.command("list")
@with_groups
def list_runs(
    selection: Selection = Selection(),
    queue: options.OnQueue = None,
    kind: options.WaitKind = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 50,
    cursor: options.Cursor = None,
    as_json: options.Json = False,
) -> None:
    """List runs, newest first."""
    from towpath.cli.connection import reach
    from towpath.contracts.durations import age
    from towpath.contracts.text import preview

    selector: dict[str, Any] = selection.arguments() | {
        "task_queue": queue,
        "wait_kind": kind,
    }
    states = reach("servers").do(lambda client: client.list(**selector, limit=limit, cursor=cursor))
    rows = [["ID", "STATUS", "DELIVERY", "PIPELINE", "AGE", "COST", "TASK"]]
    for state in states:
        task = state.task or (state.error.message if state.error else "")
        status = "refused" if state.error and not state.base else state.status
        rows.append(
            [
                state.id,
                f"stalled: {state.stall.reason}" if state.stall else status,
                ", ".join(dict.fromkeys(one.state for one in state.deliveries)),
                state.pipeline,
                age(state.started_at) if state.started_at else "",
                state.usage.dollars,
                preview(task, 50),
            ]
        )
    show({"runs": states, "next": states.next}, table(rows) if states else "No runs.", as_json)
    _tell_of_more(states.next, as_json)


def _tell_of_more(cursor: str | None, as_json: bool) -> None:
    if cursor and not as_json:
        tell(f"There may be more: add --cursor {cursor}")


@app.command()
def inbox(
    tenant: options.OfTenant = None,
    queue: options.OnQueue = None,
    kind: options.WaitKind = None,
    limit: Annotated[
        int | None, typer.Option(min=1, max=100_000, help="Runs on a page. All if left out.")
    ] = None,
    cursor: options.Cursor = None,
    as_json: options.Json = False,
) -> None:
    """List everything that waits for a person."""
    from towpath.cli import render
    from towpath.cli.connection import reach

    selector: dict[str, Any] = {"tenant": tenant, "task_queue": queue, "wait_kind": kind}
    states = reach("servers").do(lambda client: client.inbox(**selector, limit=limit, cursor=cursor))
    waits = [(state, wait) for state in states for wait in state.waiting if kind in (None, wait.kind)]
    waiting = [
        {"run": state.id, "tenant": state.tenant, **wait.model_dump(mode="json")} for state, wait in waits
    ]
    text = "\n\n".join(render.describe_wait(*pair) for pair in waits) or "Nothing waits."
    show({"waiting": waiting, "next": states.next}, text, as_json)
    _tell_of_more(states.next, as_json)


@app.command()
def logs(
    id: options.RunId,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until the run ends or needs a person.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Show what a run said and did."""
    from towpath.cli import render
    from towpath.cli.connection import reach

    async def work(client: "Client") -> None:
        lines = []
        async for line in (await client.find(id)).logs(follow=follow):
            if as_json:
                lines.append(line)
            else:
                say(render.log_line(line))
        show({"id": id, "lines": lines}, "", as_json)

    reach("servers").do(work, narrated=follow)


@app.command()
def diff(
    id: options.RunId,
    other: Annotated[
        str | None, typer.Argument(metavar="[OTHER]", help="A second run to compare it with.")
    ] = None,
    wait_id: Annotated[str | None, typer.Option(help="The files that this wait is about.")] = None,
    as_json: options.Json = False,
) -> None:
    """Show a run's changes against its base, or what turns its files into another run's."""
    from towpath.cli.connection import reach

    if other and wait_id:
        raise typer.BadParameter("--wait-id is for the diff of one run.")

    async def work(client: "Client") -> str:
        run = await client.find(id)
        return await run.diff_to(await client.find(other)) if other else await run.diff(wait_id)

    patch = reach("worker").do(work)
    if as_json or sys.stdout.isatty():
        show({"id": id, "diff": patch}, patch.rstrip("\n"), as_json)
    else:
        # Into a pipe it goes byte for byte, for `git apply`.
        sys.stdout.buffer.write(patch.encode(errors="surrogateescape"))
    if not patch:
        tell("No changes.")


@app.command()
def output(
    id: options.RunId,
    at: Annotated[str, typer.Argument(metavar="[STEP|ATTEMPT]", help="The latest attempt if left out.")] = "",
    as_json: options.Json = False,
) -> None:
    """Show what a step gave in full, and the files that it stored."""
    import json

    from towpath.cli.connection import reach

    given = reach("servers").on(id, lambda run: run.output(at))
    if isinstance(given.output, str):
        text = given.output
    else:
        text = json.dumps(given.output, indent=2, ensure_ascii=False)
    show(given, "\n".join([text, *(f"file: {file.location}" for file in given.files)]), as_json)


@app.command()
def report(
    id: options.RunId,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="reports/ID.html in Towpath's home if left out.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Write one HTML page with all that a run did."""
    from towpath.cli.connection import reach
    from towpath.contracts.errors import InvalidInput
    from towpath.workers.settings import load_settings

    html = reach("worker").on(id, lambda run: run.report())
    file = (out or load_settings().home / "reports" / f"{id}.html").absolute()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(html, encoding="utf-8")
    except OSError as error:
        raise InvalidInput(f"cannot write {file}: {error.strerror}") from None
    show({"id": id, "path": str(file)}, str(file), as_json)
