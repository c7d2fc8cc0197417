"""Commands for whoever runs the stack."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from towpath.cli import options
from towpath.cli.output import show, table, telling_of_delay

if TYPE_CHECKING:
    from towpath.client import Client
    from towpath.workers.replay import Replayed

app = typer.Typer()


@app.command()
def up(
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Only the servers, until the next `up` or `down`.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Start the embedded Temporal, Postgres and worker."""
    from towpath.cli.connection import external, reach
    from towpath.contracts.errors import Refused
    from towpath.workers.settings import load_settings

    cluster = external(load_settings())
    if cluster:
        raise Refused(
            f"Temporal is configured at {cluster.temporal_address}, so nothing "
            "embedded is started; run `towpath worker`"
        )
    cluster = reach("no worker" if no_worker else "renewed worker")
    document = {
        "temporal_address": cluster.temporal_address,
        "database_url": cluster.database_url,
        "ui_url": cluster.ui_url,
    }
    rows = [
        ["Temporal", cluster.temporal_address],
        ["web UI", cluster.runs_link],
        ["worker", "none" if no_worker else "running"],
    ]
    show(document, table(rows), as_json)


@app.command()
def down(as_json: options.Json = False) -> None:
    """Stop the embedded stack. Runs and data stay, and go on at the next `up`."""
    from towpath.workers.settings import load_settings
    from towpath.workers.stack.control import Stack

    with telling_of_delay(lambda: "the worker to finish what it has under way"):
        stopped = Stack(load_settings(), os.environ).down()
    show(
        {"stopped": stopped},
        f"Stopped: {', '.join(stopped)}." if stopped else "Nothing was running.",
        as_json,
    )


@app.command()
def worker(as_json: options.Json = False) -> None:
    """Run a worker in the foreground, until SIGTERM or Ctrl-C."""
    import asyncio

    from towpath.cli.connection import reach
    from towpath.client.connecting import connect_temporal
    from towpath.contracts.errors import InvalidInput
    from towpath.workers.logs import configure_logging
    from towpath.workers.settings import load_settings
    from towpath.workers.worker import serve

    cluster = reach("servers")
    settings = load_settings()
    url = cluster.database_url
    if not url:
        raise InvalidInput("a worker for your own Temporal needs TOWPATH_DATABASE_URL too")
    configure_logging(prose=settings.log_prose, metrics=settings.metrics_address)

    def ready() -> None:
        show({"temporal_address": cluster.temporal_address, "task_queue": settings.task_queue}, "", as_json)

    async def work() -> None:
        await serve(settings, await connect_temporal(cluster.temporal_address), url, ready)

    asyncio.run(work())


@app.command()
def migrate(as_json: options.Json = False) -> None:
    """Bring the database's schema up to this release. It needs neither Temporal nor a worker."""
    import asyncio

    from towpath.cli.connection import reach
    from towpath.contracts.errors import InvalidInput
    from towpath.store import schema
    from towpath.store.database import Database
    from towpath.workers.settings import load_settings

    given = load_settings().database_url
    url = given.get_secret_value() if given else reach("servers").database_url
    if not url:
        raise InvalidInput("name the database in TOWPATH_DATABASE_URL")

    async def work() -> int:
        database = await Database.open(url, migrate=True)
        try:
            return await database.run(schema.applied)
        finally:
            await database.close()

    with telling_of_delay(lambda: "the migrations, or for another that has begun them"):
        number = asyncio.run(work())
    show({"schema": number}, f"The database has schema {number}.", as_json)


@app.command()
def doctor(
    repo: Annotated[
        str | None, typer.Option(help="Also try whether the worker can read this repository.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Check the stack, and the worker's sandbox, git access and key."""
    from towpath.cli.connection import reach
    from towpath.contracts.errors import Unavailable
    from towpath.contracts.reading import Health

    found = []
    try:
        cluster = reach("worker")
        cluster.do(lambda client: client.list(limit=1))
        found.append(Health(name="temporal", ok=True, detail=cluster.temporal_address))
        found += [
            Health(name="worker", ok=True, detail="it answers"),
            *cluster.do(lambda client: client.doctor(repo)),
        ]
    except Unavailable as error:
        found.append(Health(name="worker" if found else "temporal", ok=False, detail=error.message))
    healthy = all(one.ok for one in found)
    show(
        {"ok": healthy, "checks": found},
        table([["ok" if one.ok else "FAILED", one.name, one.detail] for one in found]),
        as_json,
    )
    raise typer.Exit(0 if healthy else 1)


@app.command()
def replay(
    what: Annotated[
        str | None, typer.Argument(metavar="[ID|FILE]", help="A run, or a history saved as JSON.")
    ] = None,
    open_runs: Annotated[bool, typer.Option("--open", help="Every open run, as before an upgrade.")] = False,
    as_json: options.Json = False,
) -> None:
    """Replay histories against the installed code, with no side effects."""
    import asyncio
    import logging
    from dataclasses import asdict

    from towpath.cli.connection import reach
    from towpath.client.transport import translated
    from towpath.contracts.errors import NotFound
    from towpath.workers import replay as replaying
    from towpath.workers.logs import configure_logging

    if (what is None) != open_runs:
        raise typer.BadParameter("give a run's id, a file, or --open.")

    async def on_server(client: "Client") -> "list[Replayed]":
        with translated():
            return await replaying.replay(
                replaying.histories_from_server(client.temporal, what and client.get(what).id)
            )

    configure_logging(logging.ERROR)
    if what and ("/" in what or what.endswith(".json") or os.path.isfile(what)):
        replayed = asyncio.run(replaying.replay(replaying.histories_from_files(Path(what))))
    else:
        replayed = reach("servers").do(on_server, narrated=True)
        if what and not replayed:
            raise NotFound(f"Temporal has no history of run {what}")
    diverged = [one for one in replayed if one.divergence]
    lines = [f"{one.workflow} (execution {one.execution}) diverges: {one.divergence}" for one in diverged]
    lines.append(f"{len(replayed) - len(diverged)} of {len(replayed)} histories replay.")
    show({"ok": not diverged, "histories": [asdict(one) for one in replayed]}, "\n".join(lines), as_json)
    raise typer.Exit(1 if diverged else 0)


@app.command()
def mcp(
    allow_approve: Annotated[bool, typer.Option("--allow-approve", help="Let it close waits.")] = False,
    allow_merge: Annotated[bool, typer.Option("--allow-merge", help="Let it merge deliveries.")] = False,
    max_cost: Annotated[
        float, typer.Option(metavar="USD", min=0.01, help="The cap of each run it starts.")
    ] = 25,
    credential: options.Credential = None,
    as_json: options.Json = True,
) -> None:
    """Serve Towpath to an assistant, over MCP on stdin and stdout."""
    from towpath.cli.connection import reach
    from towpath.contracts.errors import Refused

    try:
        from towpath.cli.mcp_server import Tools, server_of
    except ModuleNotFoundError:
        raise Refused("this needs Towpath installed with its `mcp` extra", "missing_extra") from None
    allowed = [tool for tool, granted in (("approve", allow_approve), ("merge", allow_merge)) if granted]
    reach("worker").do(
        lambda client: server_of(Tools(client, max_cost, credential), allowed).run_stdio_async()
    )


@app.command()
def gc(
    older_than: Annotated[str, typer.Option(metavar="TIME", help="Since a run last moved.")] = "30d",
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Remove old closed runs with their forks, and idle directories."""
    from towpath.cli.connection import reach

    seconds = options.seconds(older_than) or 0
    found = reach("worker").do(lambda client: client.gc(older_than=seconds, apply=yes))
    rows = [["removed" if yes else "would remove", run, ""] for run in found.removed]
    rows += [["kept", run, reason] for run, reason in found.kept.items()]
    total = f"Runs: {len(found.removed)}. Idle directories: {found.directories}."
    advice = ""
    if not yes:
        advice = "This is a preview; add --yes to remove them."
    elif found.more:
        advice = "There are more; run it again."
    document = found.model_dump() | {"preview": not yes}
    show(document, f"{table(rows)}\n{total} {advice}".strip(), as_json)
