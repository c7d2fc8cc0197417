"""The servers that a local deployment leaves running. They die with their worker, and are then put up again."""

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from towpath import catalog
from towpath.activities.run.context import RunContext
from towpath.activities.run.steps.commands import timeouts_at
from towpath.activities.runtime.context import WorkerContext
from towpath.activities.workspace.occupants import is_held
from towpath.contracts.roles import Permissions
from towpath.contracts.run.attempt_ids import is_visible_from
from towpath.contracts.run.commands import CheckSet
from towpath.contracts.run.journal import Finished
from towpath.contracts.run.position import Position
from towpath.contracts.text import clip


async def servers_for(run: RunContext, attempt: str) -> list[tuple[Finished, CheckSet]]:
    """List the steps whose servers the attempt may need, each with its command."""
    found = []
    for entry in run.journal.results():
        if is_held(entry.attempt, run.position) and is_visible_from(entry.attempt, attempt):
            server = (await run.scopes.detail(entry.result.detail)).server
            if server:
                found.append((entry, server))
    return found


async def revive_servers(run: RunContext, attempt: str) -> list[str]:
    """Run again each of those that this worker does not have, and give a note on it."""
    up = [one.attempt for one in run.worker.directories.occupants.servers(run.id, attempt)]
    notes = []
    for entry, server in await servers_for(run, attempt):
        if entry.attempt in up:
            continue
        async with run.directories(entry.attempt).open("checks", entry.result.workspace) as checkout:
            said = await checkout.set_up() or (await checkout.start_processes(server.network))[1]
            if said is None:
                permissions = Permissions(access="write", network=server.network)
                (command,) = server.commands
                timeouts = timeouts_at(run, entry.attempt)
                said = (
                    await checkout.run(command.command, permissions, timeouts, command.variables, serve=True)
                ).output
                await checkout.undo()
        notes.append(catalog.note("server_restarted", output=clip(said, 2000)))
    return notes


async def open_position(worker: WorkerContext, client: Client, run: str) -> Position | None:
    """Give where the run stands, or None if it has ended."""
    try:
        described = await client.get_workflow_handle(run).describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None
    if described.status not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW):
        return None
    return (await worker.store.journals.load(await worker.store.journals.last_head(run))).position
