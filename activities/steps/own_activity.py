"""The activity step, which calls one of the service's own Temporal activities."""

import contextlib
import fnmatch
import json

from temporalio import activity
from temporalio.client import WorkflowFailureError
from temporalio.common import Priority, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from towpath.activities.run.commands import effect_key
from towpath.activities.run.context import NextEntry, StepContext
from towpath.activities.run.open_calls import call_id
from towpath.activities.runtime.ownership import await_ownership
from towpath.activities.runtime.settings import WorkerSettings
from towpath.contracts import limits, names
from towpath.contracts.base import json_size
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.pipeline.steps import ActivityStep
from towpath.contracts.run.commands import CommandResult
from towpath.contracts.run.journal import Detail
from towpath.contracts.run.own_activity import ActivityCall, ActivityResult
from towpath.contracts.temporal import activity_stubs, visibility
from towpath.contracts.temporal.activity_stubs import Stub
from towpath.contracts.temporal.timeouts import TASK_TIMEOUT
from towpath.contracts.text import clip, preview
from towpath.store.facts import Effect

_TIMEOUT = 600


def check_listed(settings: WorkerSettings, step: ActivityStep) -> None:
    name = f"{step.task_queue}/{step.activity}"
    # Towpath's own activities trust their input, so no pattern admits them.
    is_ours = step.activity in (stub.name for stub in vars(activity_stubs).values() if isinstance(stub, Stub))
    if is_ours:
        raise Refused(
            f'"{step.activity}" is the name of an activity of Towpath\'s; rename yours', "not_allowed"
        )
    if not any(fnmatch.fnmatchcase(name, allowed) for allowed in settings.activities):
        raise Refused(
            f"step {step.id} calls {preview(name)}, which the worker's operator has not listed in TOWPATH_ACTIVITIES",
            "not_allowed",
        )


async def call_activity(context: StepContext, step: ActivityStep) -> NextEntry:
    result = await _recorded(context, step)
    if result.outcome == "fail":
        return context.result(
            "fail", result.message, Detail(output=result.output, feedback=result.message), binding=True
        )
    if result.outcome != "ok":
        return context.failure(result.outcome, f"{step.activity}: {result.message}")
    output = result.output
    summary = json.dumps(output, ensure_ascii=False)
    for outcome, test in step.outcomes.items():
        if await context.evaluate(test, output=output):
            feedback = await context.render(
                "{{ output }}" if step.feedback is None else step.feedback, output=output
            )
            return context.result(outcome, summary, Detail(output=output, feedback=feedback), binding=True)
    return context.result("ok", summary, Detail(output=output))


async def _recorded(context: StepContext, step: ActivityStep) -> ActivityResult:
    worker = context.worker
    key = effect_key(context)
    stored = await worker.store.facts.effect(key, CommandResult)
    if stored is None:
        check_listed(worker.settings, step)
        began = worker.clock.now()
        result = await _call(context, step)
        # In the log and the report, the call shows as a command does.
        made = CommandResult(
            command=f"activity {step.task_queue}/{step.activity}",
            ending="timeout" if result.outcome == "timeout" else "exited",
            exit_code=int(result.outcome != "ok"),
            output=clip(result.message or json.dumps(result.output, ensure_ascii=False), limits.TOOL_RESULT),
            workspace=context.workspace,
            answer=context.facts.blob(result),
        )
        effect = Effect(key, context.run.id, context.attempt.id, worker.clock.now() - began)
        stored = await worker.store.facts.commit(effect, context.facts, made)
    return await worker.store.facts.value(stored.answer, ActivityResult)


async def _call(context: StepContext, step: ActivityStep) -> ActivityResult:
    """The call is a workflow of its own, which a retry of this step joins and does not repeat."""
    request = ActivityCall(
        activity=step.activity,
        task_queue=step.task_queue,
        argument=await context.fill(step.inputs),
        timeout=_TIMEOUT if step.timeout is None else step.timeout,
        heartbeat_timeout=step.idle_timeout or 0,
        tries=step.tries,
    )
    if json_size(request) > limits.ACTIVITY_VALUE:
        raise InvalidInput(f"`with` gives over {limits.ACTIVITY_VALUE:,} bytes", "too_large")
    marks = context.run.position.origin.marks
    workflow_id = call_id(context)
    await await_ownership()
    with contextlib.suppress(WorkflowAlreadyStartedError):
        await activity.client().start_workflow(
            names.CALL_WORKFLOW,
            request,
            id=workflow_id,
            task_queue=context.worker.shared_queue,
            id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY,
            task_timeout=TASK_TIMEOUT,
            static_summary=visibility.code(f"{context.attempt.id[-100:]} · {step.activity}"),
            priority=Priority(priority_key=marks.priority, fairness_key=marks.tenant),
        )
    handle = activity.client().get_workflow_handle(workflow_id, result_type=ActivityResult)
    try:
        result: ActivityResult = await handle.result()
    except WorkflowFailureError:
        return ActivityResult(outcome="fail", message=f"its workflow {workflow_id} was ended in Temporal")
    return result
