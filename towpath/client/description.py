"""What Temporal says of a run's latest execution, and the state that follows from it."""

import json
from dataclasses import dataclass
from typing import Any

from temporalio.client import WorkflowExecution
from temporalio.client import WorkflowExecutionStatus as Execution

from towpath.client.cluster import LIVE
from towpath.client.encryption import no_key
from towpath.contracts.errors import (
    Error,
    error_for,
)
from towpath.contracts.run import memos
from towpath.contracts.run.resources import may_remain
from towpath.contracts.state import State


async def _memo(execution: WorkflowExecution) -> dict[str, Any]:
    """Decode a memo as one JSON text. Decoding each payload alone would take most of a long list's time."""
    fields = execution.raw_info.memo.fields
    keys = list(fields)
    payloads = list(fields.values())
    codec = execution.data_converter.payload_codec
    if codec:
        payloads = await codec.decode(payloads)
    try:
        return dict(
            zip(
                keys,
                json.loads(b"[%b]" % b",".join([payload.data or b"null" for payload in payloads])),
                strict=True,
            )
        )
    except ValueError:
        name = payloads[0].metadata.get("encryption-key-id")
        if name:
            raise no_key(name.decode(errors="replace")) from None
        return dict(await execution.memo())


@dataclass(frozen=True)
class RunDescription:
    """A run's latest execution, as Temporal describes it."""

    id: str
    execution: Execution | None
    memo: dict[str, Any]
    cancelling: bool = False
    workflow: str = ""
    task_queue: str | None = None
    first_execution: str = ""
    """The id that an execution shares with those that continue it as new."""
    last_execution: str = ""

    @classmethod
    async def of(cls, listed: WorkflowExecution, cancelling: bool = False) -> "RunDescription":
        # Under a codec that encodes nulls, a key that was removed stays in the memo as one.
        memo = {key: value for key, value in (await _memo(listed)).items() if value is not None}
        first = listed.raw_info.first_run_id or listed.run_id
        return cls(
            listed.id,
            listed.status,
            memo,
            cancelling,
            listed.workflow_type,
            listed.task_queue,
            first,
            listed.run_id,
        )

    @property
    def live(self) -> bool:
        return self.execution in LIVE

    @property
    def admitted(self) -> bool:
        return memos.HEAD in self.memo

    @property
    def opened(self) -> bool:
        """Whether a worker has dealt with the request that started this execution."""
        return memos.OPENING in self.memo or not self.live

    @property
    def refusal(self) -> Error | None:
        refusal = self.memo.get(memos.OPENING, {}).get("refusal")
        return Error.model_validate(refusal) if refusal else None

    @property
    def state(self) -> State:
        state = memos.state_from(self.id, self.memo).but(task_queue=self.task_queue)
        if self.live:
            settled = state.ended or self.cancelling or not self.opened
            return state.but(status="running", waiting=[], error=None) if settled else state
        if state.ended:
            return state
        notices = [*state.notices, *may_remain(self.memo.get(memos.HELD, []))]
        state = state.but(waiting=[], progress=[], notices=notices)
        if self.execution == Execution.CANCELED:
            return state.but(status="cancelled")
        how = self.execution.name.lower() if self.execution else "closed"
        if not self.admitted:
            return state.but(
                status="failed",
                error=error_for("invalid_input", f"its workflow {how} before admission"),
            )
        return state.but(
            status="failed",
            error=error_for(how, f"its workflow was {how} in Temporal"),
        )
