"""The tools `read_job` and `stop_job`, for background commands and the project's processes."""

import asyncio

from pydantic import Field

from towpath import catalog
from towpath.activities.agent.tools.tool import Tool
from towpath.activities.agent.tools.tool_use import ToolUse
from towpath.activities.connections.tool_result import ToolError
from towpath.activities.workspace.session import Session
from towpath.contracts.text import listing


class JobTool(Tool):
    uses_sandbox = True

    job: str = Field(max_length=100)

    async def act(self, use: ToolUse, session: Session) -> str:
        raise NotImplementedError

    async def run(self, use: ToolUse) -> str:
        async with use.files() as checkout:
            session = checkout.occupant.session if checkout.occupant else None
            if session is None or self.job not in session.jobs:
                running = listing(session.jobs) if session and session.jobs else "none"
                raise ToolError(f'There is no job "{self.job}". Running now: {running}.')
            said = await self.act(use, session)
            await use.keep(checkout)
            return said


class ReadJob(JobTool):
    name = "read_job"
    description = (
        "Give what a background command, or one of the project's processes, has printed since you last "
        "looked, and whether it still runs. It can first wait for the command to end."
    )

    wait: float = Field(default=0, ge=0, le=3600, description="The most seconds to wait for its end.")

    async def act(self, use: ToolUse, session: Session) -> str:
        patience = self.wait
        if use.agent.timeout:
            patience = min(patience, use.agent.timeout - use.cursor.seconds)
        return await look_at_job(session, self.job, patience)


class StopJob(JobTool):
    name = "stop_job"
    description = "End a background command and all that it started, and give the rest of its output."

    async def act(self, use: ToolUse, session: Session) -> str:
        job = session.jobs[self.job]
        await session.stop_job(self.job)
        return f"{job.take_output().rstrip()}\n[{self.job} was stopped.]".lstrip("\n")


async def look_at_job(session: Session, name: str, patience: float) -> str:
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
