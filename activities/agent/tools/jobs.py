"""An agent's background commands, and its look at the project's processes."""

import asyncio

from towpath import catalog
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.tools.declarations import ReadJob, StopJob, ToolError
from towpath.activities.run.context import RunContext
from towpath.activities.run.servers import revive_servers
from towpath.activities.runtime.ownership import await_ownership
from towpath.activities.workspace.checkout import Checkout
from towpath.activities.workspace.session import Session
from towpath.contracts import limits
from towpath.contracts.roles import Permissions
from towpath.contracts.text import listing

_FIRST_LOOK = 1.5
"""How long a new job is watched, so that one which fails at once says so in the same turn."""


async def ensure_servers(effect: EffectBuilder) -> list[str]:
    """Have the run's local deployment up on this worker. Gives a note if it had to be started again."""
    ticket = effect.input.ticket
    if not effect.config.has_servers or effect.worker.directories.occupants.servers(
        ticket.run, ticket.attempt
    ):
        return []
    return await revive_servers(await RunContext.latest(effect.worker, ticket.run), ticket.attempt)


async def start(checkout: Checkout, name: str, command: str, permissions: Permissions) -> str:
    if not checkout.worker.settings.background:
        raise ToolError(
            "This worker allows no background commands. Start a server and test it in one command."
        )
    session = await checkout.session(permissions.network)
    if len(session.background) >= limits.BACKGROUND_COMMANDS:
        raise ToolError(
            f"Too many background commands; first end one of {listing(session.background)} with stop_job."
        )
    await await_ownership()
    if name in session.jobs:
        await session.stop_job(name)
    await session.start_job(name, command, permissions=checkout.widened(permissions))
    return await _look(session, name, _FIRST_LOOK)


async def use(checkout: Checkout, call: StopJob, seconds_left: float) -> str:
    session = checkout.occupant.session if checkout.occupant else None
    if session is None or call.job not in session.jobs:
        running = listing(session.jobs) if session and session.jobs else "none"
        raise ToolError(f'There is no job "{call.job}". Running now: {running}.')
    if isinstance(call, ReadJob):
        return await _look(session, call.job, min(call.wait, seconds_left))
    job = session.jobs[call.job]
    await session.stop_job(call.job)
    return f"{job.take_output().rstrip()}\n[{call.job} was stopped.]".lstrip("\n")


async def _look(session: Session, name: str, patience: float) -> str:
    job = session.jobs[name]
    async with session.thawed():
        await asyncio.wait([job.finished], timeout=patience)
        is_alive = await job.is_alive()
    if not is_alive:
        await session.stop_job(name)
    if job.finished.done():
        outcome = job.outcome()
        output = outcome.output
        left = catalog.note("job_left_running", job=name, ending=outcome.describe())
        status = left if is_alive else f"[{name} has ended: {outcome.describe()}]"
    else:
        output, status = job.take_output(), catalog.note("job_running", job=name)
    return f"{(output + session.take_refusals()).rstrip()}\n{status}".lstrip("\n")
