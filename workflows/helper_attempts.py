"""Running an agent's helpers, each as a child of the agent's own workflow."""

import asyncio

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError

from towpath.contracts import names
from towpath.contracts.run.agent import AgentInput, AgentResult, HelperResult, Stop
from towpath.contracts.temporal.timeouts import TASK_TIMEOUT
from towpath.workflows.activity_calls import error_of, finish_despite_cancel, result_in
from towpath.workflows.pipeline.agent_children import child_id


async def run_helpers(requests: list[AgentInput]) -> list[HelperResult] | Stop:
    """Give their results, or the reason for which the agent must wait."""
    tasks = [asyncio.create_task(_to_the_end(request)) for request in requests]
    try:
        await workflow.wait(tasks)
    except asyncio.CancelledError:
        for task in tasks:
            task.cancel()
        await finish_despite_cancel(workflow.wait(tasks))
        raise
    results = [task.result() for task in tasks]
    for index, request in enumerate(requests):
        if len(requests) > 1 and results[index].stop.kind == "budget":
            # The others held reservations that they did not use up.
            results[index] = await _to_the_end(request)
    waits = [one.stop for one in results if one.stop.kind in ("budget", "provider", "operator")]
    # One provider's outage is no reason to wait for a panel whose other members have answered.
    can_go_on = any(one.stop.kind == "done" for one in results) and all(one.kind != "budget" for one in waits)
    return waits[0] if waits and not can_go_on else results


async def _to_the_end(request: AgentInput) -> HelperResult:
    while True:
        result = await _once(request)
        if result.stop:
            return HelperResult(stop=result.stop, memory=result.cursor.memory)
        request = request.but(cursor=result.cursor)


async def _once(request: AgentInput) -> AgentResult:
    """A cancelled child returns as usual, so the cancellation is raised here once it has."""
    starting = asyncio.create_task(
        workflow.start_child_workflow(
            names.ATTEMPT_WORKFLOW,
            request,
            id=child_id(request.ticket.run, request.ticket.attempt),
            result_type=AgentResult,
            task_timeout=TASK_TIMEOUT,
            static_summary=f"{request.ticket.attempt[-150:]} · helper",
        )
    )
    try:
        result: AgentResult = await asyncio.shield(await asyncio.shield(starting))
        return result
    except asyncio.CancelledError:
        handle = await finish_despite_cancel(starting)
        handle.cancel()
        await finish_despite_cancel(workflow.wait([handle]))
        raise
    except ChildWorkflowError as failure:
        return result_in(failure, AgentResult) or AgentResult(
            cursor=request.cursor, stop=Stop.failed(error_of(failure))
        )
