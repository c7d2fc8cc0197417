"""A service that puts its own code on Towpath: a tool for the agent, an activity for a step, and a workflow around it.

Run it with TOWPATH_DATABASE_URL, TEMPORAL_ADDRESS and TOWPATH_ACTIVITIES=service/* set:
python app.py REPOSITORY TICKET
"""

import asyncio
import sys
from dataclasses import dataclass

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    from pathlib import Path

    from towpath import Plugin, Tool, ToolContext, connect, start_child_run
    from towpath.contracts import PipelineFile, StartRequest

TICKETS = {("acme", 42): "The greeting must say hello."}


async def read_ticket(number: int, caller: ToolContext) -> str:
    """Give the text of a ticket."""
    return TICKETS.get((caller.tenant or "", number), "There is no such ticket.")


@dataclass
class Change:
    diff: str


@activity.defn
async def check_policy(change: Change) -> dict[str, list[str]]:
    return {"objections": ["Leave no TODO."] if "TODO" in change.diff else []}


@dataclass
class Ticket:
    tenant: str
    number: int
    repo: str
    pipeline: str


@workflow.defn
class FixTicket:
    """Fixes a ticket, and approves the change itself if that is small."""

    @workflow.run
    async def run(self, ticket: Ticket) -> str:
        request = StartRequest(
            pipeline=PipelineFile.of("pipeline.yaml", ticket.pipeline),
            repo=ticket.repo,
            task=f"Fix ticket {ticket.number}.",
            tenant=ticket.tenant,
        )
        run = await start_child_run(request, id=f"{workflow.info().workflow_id}-fix")
        while not (state := await run.wait()).ended:
            for wait in state.waiting:
                # Any other wait stays open for a person, and the loop goes on once they have closed it.
                if wait.kind == "approval" and len(wait.files) <= 3:
                    await run.approve(wait.id, by="the policy")
        return state.status


def worker(temporal: Client) -> Worker:
    plugin = Plugin(tools=[Tool(read_ticket, repeatable=True)])
    return Worker(
        temporal, task_queue="service", workflows=[FixTicket], activities=[check_policy], plugins=[plugin]
    )


async def main(repo: str, number: str) -> None:
    temporal = (await connect()).temporal
    pipeline = Path(__file__).with_name("pipeline.yaml").read_text()
    async with worker(temporal):
        ticket = Ticket("acme", int(number), str(Path(repo).resolve()), pipeline)
        print(
            await temporal.execute_workflow(
                FixTicket.run, ticket, id=f"ticket-{number}", task_queue="service"
            )
        )


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
