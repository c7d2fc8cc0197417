"""Starting a run from another: a fork, a follow-up or a retry."""

from pathlib import Path
from typing import Any

from towpath.client import arguments
from towpath.client.transport import WORKFLOWS, Transport, translated
from towpath.contracts import names
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.money import Budget
from towpath.contracts.plans import PlanRunRequest
from towpath.contracts.reading import RunSource, SourceQuery
from towpath.contracts.requests import ForkRequest, Marks, PipelineFile, StartRequest, todays_base
from towpath.contracts.state import State
from towpath.contracts.temporal import visibility
from towpath.contracts.temporal.activity_stubs import Restart


async def fork(
    transport: Transport, source: str, request_id: str | None, max_cost: arguments.Cost, given: dict[str, Any]
) -> str:
    state = await _state_of(transport, source)
    continuing = given.get("follow_up") is not None
    if continuing and not state.ended:
        raise Refused(f"run {source} is {state.status}; until it ends, reach it with `steer`, or at its wait")
    head = await transport.head_of(source)
    if given.get("rerun"):
        given["reload"] = state.kind == "pipeline"
    if given.get("reload"):
        given["pipeline"] = _todays_pipeline((await read_source(transport, source)).request)
    with translated():
        request = ForkRequest(
            source=source, budget=Budget(max_cost=max_cost), head=head, **given | _marks(state, given)
        )
    kind = "next" if continuing else "rerun" if request.rerun else "fork"
    child = names.linked_id(source, kind, arguments.request_id(request_id))
    if request.follow_up:
        summary = visibility.summary(f"follow-up to {source}", request.follow_up)
    else:
        summary = visibility.summary(f"{kind} of {source}", request.at)
    await transport.admit(
        child, Restart(fork=request), request.arguments(), summary, WORKFLOWS[state.kind], state.task_queue
    )
    return child


async def retry(
    transport: Transport,
    source: str,
    request_id: str | None,
    base: str | None,
    max_cost: arguments.Cost,
    options: dict[str, Any],
) -> str:
    state = await _state_of(transport, source)
    original = await read_source(transport, source)
    asked = original.request
    if asked is None:
        raise Refused(f"run {source} is a planner's; start another with `towpath plan new`")
    if state.credential and not options.get("credential"):
        raise InvalidInput(
            f"run {source} is paid for by a personal credential, so its retry must name one too"
        )
    branch = original.members[0].branch
    changes: dict[str, Any] = {
        "retries": source,
        "credential": None,
        "base": base or todays_base(asked.base, branch),
    }
    if isinstance(asked, StartRequest):
        changes |= {"pipeline": _todays_pipeline(asked) or asked.pipeline, "stands_on": None}
        changes["task"] = "\n\nThen also: ".join([asked.task, *original.follow_ups])
        if changes["base"] is None and len(original.members) == 1 and not (asked.pull or asked.follows):
            # The checkout may be on another branch by now.
            changes |= {"base": branch, "working_configuration": True}
        if base:
            changes["into"] = None
    with translated():
        changes["budget"] = Budget(max_cost=max_cost).over(asked.budget)
        request = type(asked).model_validate(dict(asked) | changes | options | _marks(state, options))
    child = names.linked_id(source, "retry", arguments.request_id(request_id))
    summary = visibility.summary(f"retry of {source}", state.task)
    await transport.admit(child, request, request.arguments(), summary, queue=state.task_queue)
    return child


async def read_source(transport: Transport, run: str, at: str = "", turn: int | None = None) -> RunSource:
    head = await transport.head_of(run)
    with translated():
        request = SourceQuery(run=run, at=at, turn=turn, head=head)
    return RunSource.model_validate_json(await transport.read_whole(request))


async def _state_of(transport: Transport, run: str) -> State:
    state = await transport.state(run)
    if state.kind == "chain":
        raise Refused(
            "a chain cannot be forked, continued or retried; do that to a spec's run, or redo the spec"
        )
    if not state.base:
        raise Refused(f"run {run} was never admitted, so nothing of it is kept; start it again")
    return state


def _marks(state: State, given: dict[str, Any]) -> dict[str, Any]:
    """Give the source's marks, but for those that the caller has replaced. None does not take a tenant away."""
    return {name: given.get(name) or getattr(state, name) for name in Marks.model_fields}


def _todays_pipeline(asked: StartRequest | PlanRunRequest | None) -> PipelineFile | None:
    """Read the pipeline's file again, if the run was given one and this machine has it."""
    if isinstance(asked, StartRequest) and asked.pipeline_path and Path(asked.pipeline_path).is_file():
        file = arguments.pipeline(Path(asked.pipeline_path))
        assert isinstance(file, PipelineFile)
        return file
    return None
