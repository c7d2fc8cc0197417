"""Binds each stub to its body, with a heartbeat and one way to fail."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import asyncpg
import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationError

from towpath.activities.admission import open_run
from towpath.activities.batching import call_model
from towpath.activities.collecting import remove_directories, remove_runs
from towpath.activities.delivery.chaining import examine_spec, open_chain, record_chain, revise_chain
from towpath.activities.delivery.deciding import decide_delivery, recall_delivery
from towpath.activities.host import Host
from towpath.activities.journaling import append_journal
from towpath.activities.planning.step import save_plan
from towpath.activities.reads import read
from towpath.activities.settlement import settle
from towpath.activities.stepping import run_step
from towpath.activities.tool_calls import use_tool
from towpath.activities.webhooks import send_webhook
from towpath.contracts import calls
from towpath.contracts.base import digest
from towpath.contracts.calls import In, Out, Stub
from towpath.contracts.errors import TowpathError
from towpath.contracts.text import clip

log = structlog.get_logger()

_BEAT, _SLOWEST_BEAT = 0.5, 1.5
_BEATS_A_SECOND = 100
"""Each is a write in Temporal, so a full worker beats more slowly."""


def activities_of(host: Host) -> list[Callable[..., Any]]:
    return [
        _bind(host, calls.open_run, open_run),
        _bind(host, calls.append_journal, append_journal),
        _bind(host, calls.run_step, run_step),
        _bind(host, calls.settle, settle),
        _bind(host, calls.save_plan, save_plan),
        _bind(host, calls.call_model, call_model),
        _bind(host, calls.use_tool, use_tool),
        _bind(host, calls.read, read),
        _bind(host, calls.decide_delivery, decide_delivery),
        _bind(host, calls.recall_delivery, recall_delivery),
        _bind(host, calls.open_chain, open_chain),
        _bind(host, calls.revise_chain, revise_chain),
        _bind(host, calls.examine_spec, examine_spec),
        _bind(host, calls.record_chain, record_chain),
        _bind(host, calls.send_webhook, send_webhook),
        _bind(host, calls.remove_runs, remove_runs),
        _bind(host, calls.remove_directories, remove_directories),
    ]


def _bind(
    host: Host, stub: Stub[In, Out], body: Callable[[Host, In], Coroutine[Any, Any, Out]]
) -> Callable[..., Any]:
    async def run(request: In) -> Out:
        key = digest(stub.name, request.model_dump_json())
        run_id = (activity.info().workflow_id or "").partition("/")[0]
        beating = asyncio.create_task(_beat(host))
        try:
            return await host.flights.join(
                key, run_id, lambda: body(host, request), stub.name == "call_model"
            )
        except ApplicationError:
            raise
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


async def _beat(host: Host) -> None:
    while True:
        await asyncio.sleep(min(max(_BEAT, len(host.flights) / _BEATS_A_SECOND), _SLOWEST_BEAT))
        activity.heartbeat(*["waiting for Postgres"] * host.store.database.down)
