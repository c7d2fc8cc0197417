"""Binds each activity's stub to its function, and adds heartbeats and uniform errors."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, cast

import asyncpg
import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from towpath.activities.admission.adopt_edits import adopt_edits
from towpath.activities.admission.open_run import open_run
from towpath.activities.agent.call_model import call_model
from towpath.activities.agent.keep_caches import keep_caches
from towpath.activities.agent.progress import reporting
from towpath.activities.agent.use_tool import use_tool
from towpath.activities.chain.examine_spec import examine_spec
from towpath.activities.chain.open_chain import open_chain
from towpath.activities.chain.record_chain import record_chain
from towpath.activities.chain.revise_chain import revise_chain
from towpath.activities.context import WorkerContext
from towpath.activities.delivery.decide_delivery import decide_delivery, recall_delivery
from towpath.activities.delivery.discard import discard_delivery
from towpath.activities.delivery.merge import advance_merge, assemble_merge, check_merge, prepare_merge
from towpath.activities.delivery.recording import record_merge
from towpath.activities.delivery.settle import settle
from towpath.activities.evals.suite import list_candidates, try_candidate
from towpath.activities.evals.trials import attend_trial, open_eval
from towpath.activities.operations.child_run import act_on_run, await_stop
from towpath.activities.operations.disk import remove_directories
from towpath.activities.operations.gc import remove_runs
from towpath.activities.operations.join_queue import join_queue
from towpath.activities.operations.save_upload import save_upload
from towpath.activities.operations.tenants import await_room, change_tenant
from towpath.activities.planning.save_plan import save_plan
from towpath.activities.read import read
from towpath.activities.record.bisect import bisect
from towpath.activities.record.import_run import drop_upload, import_run
from towpath.activities.run.append_journal import append_journal, carrying
from towpath.activities.run.webhooks import announce_refusal, send_webhook
from towpath.activities.runtime.outages import forge_failure
from towpath.activities.runtime.ownership import Claims
from towpath.activities.steps.run_step import run_step
from towpath.activities.watch.make_move import make_move
from towpath.activities.watch.open_watch import open_watch
from towpath.activities.watch.poll_forge import poll_forge
from towpath.contracts import limits
from towpath.contracts.base import digest, json_size
from towpath.contracts.errors import ForgeUnavailable, Refused, TowpathError
from towpath.contracts.run.agent import AgentInput, Redirectable
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.temporal.activity_stubs import In, Out, Stub
from towpath.contracts.text import clip

log = structlog.get_logger()

_BEATS_A_SECOND = 100
"""Each heartbeat is a write in Temporal, so a full worker sends them less often."""
_INCIDENTAL_TO_AGENTS = {"passed_over", "budget_at", "carried", "report_due"}


def activities_of(worker: WorkerContext) -> list[Callable[..., Any]]:
    return [
        _bind(worker, activity_stubs.open_run, open_run),
        _bind(worker, activity_stubs.adopt_edits, adopt_edits),
        _bind(worker, activity_stubs.append_journal, append_journal),
        _bind(worker, activity_stubs.run_step, carrying(run_step)),
        _bind(worker, activity_stubs.settle, carrying(settle)),
        _bind(worker, activity_stubs.save_plan, carrying(save_plan)),
        _bind(worker, activity_stubs.call_model, carrying(reporting(call_model))),
        _bind(worker, activity_stubs.use_tool, carrying(reporting(use_tool, if_slow=True))),
        _bind(worker, activity_stubs.keep_caches, keep_caches),
        _bind(worker, activity_stubs.read, read),
        _bind(worker, activity_stubs.save_upload, save_upload),
        _bind(worker, activity_stubs.decide_delivery, cast(Any, decide_delivery)),
        _bind(worker, activity_stubs.discard_delivery, discard_delivery),
        _bind(worker, activity_stubs.prepare_merge, prepare_merge),
        _bind(worker, activity_stubs.assemble_merge, assemble_merge),
        _bind(worker, activity_stubs.check_merge, check_merge),
        _bind(worker, activity_stubs.advance_merge, advance_merge),
        _bind(worker, activity_stubs.record_merge, record_merge),
        _bind(worker, activity_stubs.join_queue, join_queue),
        _bind(worker, activity_stubs.recall_delivery, recall_delivery),
        _bind(worker, activity_stubs.open_chain, open_chain),
        _bind(worker, activity_stubs.revise_chain, revise_chain),
        _bind(worker, activity_stubs.examine_spec, examine_spec),
        _bind(worker, activity_stubs.record_chain, record_chain),
        _bind(worker, activity_stubs.open_watch, open_watch),
        _bind(worker, activity_stubs.poll_forge, poll_forge),
        _bind(worker, activity_stubs.make_move, make_move),
        _bind(worker, activity_stubs.bisect, bisect),
        _bind(worker, activity_stubs.import_run, import_run),
        _bind(worker, activity_stubs.drop_upload, drop_upload),
        _bind(worker, activity_stubs.list_candidates, list_candidates),
        _bind(worker, activity_stubs.try_candidate, try_candidate),
        _bind(worker, activity_stubs.open_eval, open_eval),
        _bind(worker, activity_stubs.attend_trial, attend_trial),
        _bind(worker, activity_stubs.change_tenant, change_tenant),
        _bind(worker, activity_stubs.await_room, await_room),
        _bind(worker, activity_stubs.await_stop, await_stop),
        _bind(worker, activity_stubs.act_on_run, act_on_run),
        _bind(worker, activity_stubs.announce_refusal, announce_refusal),
        _bind(worker, activity_stubs.send_webhook, send_webhook),
        _bind(worker, activity_stubs.remove_runs, remove_runs),
        _bind(worker, activity_stubs.remove_directories, remove_directories),
    ]


def _bind(
    worker: WorkerContext, stub: Stub[In, Out], body: Callable[[WorkerContext, In], Coroutine[Any, Any, Out]]
) -> Callable[..., Any]:
    async def run(request: In) -> Out:
        # An agent's call is the same work with or without entries. A step's call has nothing else to name its head.
        incidental = _INCIDENTAL_TO_AGENTS if isinstance(request, AgentInput) else {"passed_over"}
        key = digest(stub.name, request.model_dump_json(exclude=incidental))
        run_id = (activity.info().workflow_id or "").partition("/")[0]
        claims = Claims(run_id, activity.info().task_token)
        if isinstance(request, Redirectable):
            claims.passed_over = request.passed_over
        beating = asyncio.create_task(_beat(worker, claims))
        try:
            result = await worker.in_flight.join(
                key, claims, lambda: body(worker, request), stub.name == "call_model"
            )
            # Temporal would refuse the result, and have the work repeated for ever.
            if json_size(result) > limits.PAYLOAD_BYTES:
                raise Refused(f"the result of {stub.name} is over Temporal's limit of 2 MiB", "too_large")
            return result
        except ApplicationError:
            raise
        except RPCError as error:
            raise ApplicationError(f"Temporal did not answer: {error.message}", type="unavailable") from None
        except ForgeUnavailable as outage:
            raise forge_failure(outage, activity.info().attempt) from None
        except TowpathError as error:
            raise ApplicationError(error.message, type=error.code, non_retryable=True) from None
        except Exception as error:
            # Outages are waited out below this level, so trying again would only repeat the work.
            log.exception("activity failed", activity=stub.name, run=run_id)
            said = "see the worker's log" if isinstance(error, asyncpg.PostgresError) else error
            message = clip(f"{stub.name}: {type(error).__name__}: {said}", 2000)
            raise ApplicationError(message, type="internal_error", non_retryable=True) from None
        finally:
            beating.cancel()

    run.__annotations__ = {"request": stub.takes, "return": stub.gives}
    return activity.defn(name=stub.name)(run)


async def _beat(worker: WorkerContext, claims: Claims) -> None:
    # The timeout is that of the worker which ran the workflow, whose setting may be another.
    timeout = activity.info().heartbeat_timeout
    while timeout:
        pause = max(worker.settings.heartbeat_seconds, len(worker.in_flight) / _BEATS_A_SECOND)
        pause = min(pause, timeout.total_seconds() / 3)
        await asyncio.sleep(pause)
        if time.time() - claims.confirmed_at < pause:
            continue
        if worker.store.database.down:
            activity.heartbeat(activity_stubs.DATABASE_DOWN)
        else:
            activity.heartbeat()
