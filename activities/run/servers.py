"""The servers that a local deployment leaves running. They die with their worker, and are then put up again."""

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from towpath import catalog
from towpath.activities.context import WorkerContext
from towpath.activities.run.commands import timeouts_at
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.occupants import is_held
from towpath.client.cluster import LIVE
from towpath.contracts.roles import Permissions
from towpath.contracts.run.attempt_ids import is_visible_from
from towpath.contracts.run.journal import Detail, Finished
from towpath.contracts.run.position import Position
from towpath.contracts.text import clip


async def servers_for(run: RunContext, attempt: str) -> list[tuple[Finished, Detail]]:
    """List the steps whose servers the attempt may need, and those that waited for them."""
    found: list[tuple[Finished, Detail]] = []
    for entry in run.journal.results():
        if is_held(entry.attempt, run.position) and is_visible_from(entry.attempt, attempt):
            detail = await run.scopes.detail(entry.result.detail)
            if detail.server and (found or not detail.awaits_server):
                found.append((entry, detail))
    return found


async def revive_servers(run: RunContext, attempt: str) -> list[str]:
    """Run again each of those that this worker does not have, and give a note if there were any."""
    up = [one.attempt for one in run.worker.directories.occupants.servers(run.id, attempt)]
    said: list[str] = []
    for entry, detail in await servers_for(run, attempt):
        if entry.attempt not in up and (said or not detail.awaits_server):
            said.append(await _run_again(run, entry, detail))
    return [catalog.note("server_restarted", output=clip("".join(said), 2000))] if said else []


async def _run_again(run: RunContext, entry: Finished, detail: Detail) -> str:
    assert detail.server
    network, (command,) = detail.server.network, detail.server.commands
    async with run.directories(entry.attempt).open("shell", entry.result.workspace) as checkout:
        failure = await checkout.set_up() or (await checkout.start_processes(network))[1]
        if failure:
            return failure
        outcome = await checkout.run(
            command.command,
            Permissions(access="write", network=network),
            timeouts_at(run, entry.attempt),
            command.variables,
            serve=not detail.awaits_server,
        )
        await checkout.undo()
    return outcome.output


async def open_position(worker: WorkerContext, client: Client, run: str) -> Position | None:
    """Give where the run stands, or None if it has ended."""
    try:
        described = await client.get_workflow_handle(run).describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None
    if described.status not in LIVE:
        return None
    return (await worker.store.journals.load(await worker.store.journals.last_head(run))).position
