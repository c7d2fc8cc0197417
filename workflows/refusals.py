"""Telling the service that a start was refused."""

import contextlib
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.exceptions import ActivityError

from towpath.contracts.errors import Error
from towpath.contracts.requests import Marks
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.temporal.activity_stubs import Refusal
from towpath.workflows.activity_calls import call, finish_despite_cancel


async def announce_refusal(given: tuple[Any, ...], error: Error) -> dict[str, Any]:
    """Send the webhook, and give what the memo is to say of the start's tenant.

    This comes before the memo shows the refusal, since a caller who has seen that may start the id again at once.
    """
    request = given[0] if given and isinstance(given[0], dict) else {}
    # A conflict is about a run that exists, and so is a resume.
    is_a_start = error.code != "conflict" and not any(request.get(key) for key in ("resume", "position"))
    if not (is_a_start and workflow.patched("announce-refusals")):
        return {}
    info = workflow.info()
    refusal = Refusal(
        run=info.workflow_id, execution=info.first_execution_run_id, error=error, marks=_marks_in(request)
    )
    with contextlib.suppress(ActivityError):
        await finish_despite_cancel(
            call(activity_stubs.announce_refusal, refusal, summary="tell the service")
        )
    return {"tenant": refusal.marks.tenant} if refusal.marks.tenant else {}


def _marks_in(request: dict[str, Any]) -> Marks:
    """Read the labels and the tenant of a request that may be wrong in any other way."""
    fork = request.get("fork")
    given = fork if isinstance(fork, dict) else request
    try:
        return Marks.model_validate({name: given[name] for name in Marks.model_fields if name in given})
    except ValidationError:
        return Marks()
