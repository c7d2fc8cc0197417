"""A merge, as the delivery workflow carries it out: take the turn, assemble, check, advance and record.

An update of a pull request is the same, but ends with the target merged into the delivery's branch.
"""

import contextlib

from temporalio import workflow
from temporalio.exceptions import FailureError

from towpath.contracts.delivery import DecisionResult, DeliveryRequest
from towpath.contracts.errors import ForgeUnavailable, Refused, error_for
from towpath.contracts.merges import (
    Advance,
    Assembled,
    Blocked,
    BranchMoved,
    MergeRecord,
    NeedsResolver,
    Prepared,
    ToMerge,
    TryResult,
)
from towpath.contracts.queues import Standing
from towpath.contracts.run import memos
from towpath.contracts.temporal import activity_stubs, visibility
from towpath.contracts.temporal.activity_stubs import In, Out, Stub
from towpath.contracts.text import listing, preview
from towpath.workflows.activity_calls import call, cancelling, error_of, failure_of
from towpath.workflows.queue.turns import Turns

_TRIES = 3
"""How often a merge is assembled because somebody else has moved the branch meanwhile."""


class Merge:
    def __init__(self, request: DeliveryRequest, admitted: ToMerge, turns: Turns) -> None:
        self._request = request
        self._admitted = admitted
        self._turns = turns
        self._held = contextlib.AsyncExitStack()
        self._has_stack = False

    async def run(self) -> TryResult:
        # The turns last until the result is recorded, so whoever comes next reads how things stand.
        async with self._held:
            for queue in self._admitted.queues:
                await self._take_turn(queue)
            try:
                result = await self._merge()
            except FailureError as failure:
                error = error_of(failure)
                if not (self._admitted.was_waiting and _is_final(error.code)) or cancelling():
                    raise
                result = await self._stop_waiting(error.message)
            if self._request.dry_run or not isinstance(result, DecisionResult):
                return result
            record = MergeRecord(request=self._request, result=result)
            return await self._stage("recording the result", activity_stubs.record_merge, record)

    async def _merge(self) -> TryResult:
        merge = await self._stage("looking at the branches", activity_stubs.prepare_merge, self._request)
        if not isinstance(merge, Prepared):
            return merge
        result = await self._try_once(merge)
        for _ in range(_TRIES - 1):
            if isinstance(result, BranchMoved):
                result = await self._try_once(merge.but(deliveries=result.deliveries))
        if isinstance(result, BranchMoved):
            raise failure_of(error_for("branch_moved", result.message))
        return result

    async def _try_once(self, merge: Prepared) -> DecisionResult | NeedsResolver | BranchMoved:
        assembled = await self._stage("assembling the commit", activity_stubs.assemble_merge, merge)
        if not isinstance(assembled, Assembled):
            return assembled
        warnings = list(merge.warnings)
        if assembled.needs_checks:
            checked = await self._stage("running checks", activity_stubs.check_merge, assembled)
            if isinstance(checked, BranchMoved):
                return checked
            warnings = [*checked.warnings, *warnings]
        targets = listing(dict.fromkeys(candidate.into for candidate in assembled.candidates))
        if self._request.dry_run:
            return DecisionResult(
                deliveries=merge.deliveries, summary=f"it would merge into {targets}", warnings=warnings
            )

        if assembled.stack_queue and not self._has_stack:
            await self._take_turn(assembled.stack_queue)
            self._has_stack = True
        for candidate in assembled.candidates:
            advance = Advance(merge=merge, candidate=candidate)
            advanced = await self._stage(f"advancing {candidate.into}", activity_stubs.advance_merge, advance)
            if isinstance(advanced, BranchMoved):
                return advanced
            if isinstance(advanced, Blocked):
                return self._wait_for_the_forge(advanced)
            merge = merge.but(deliveries=advanced.deliveries)
            warnings += advanced.warnings
        result = DecisionResult(deliveries=merge.deliveries, warnings=warnings)
        if self._request.action == "update":
            return result.but(summary=f"up to date with {targets}")
        queued = [one for one in merge.deliveries if one.pull_request and one.pull_request.queue_place]
        if queued:
            return result.but(summary=queued[0].standing)
        return result.but(summary=f"merged into {targets}", ancestors=assembled.ancestors)

    def _wait_for_the_forge(self, blocked: Blocked) -> DecisionResult:
        """The workflow that follows the pull request tries again once the checks or reviews have changed."""
        if not self._request.when_ready:
            raise failure_of(error_for("merge_blocked", blocked.message))
        deliveries = [one.but(merges_when_ready=self._admitted.conditions) for one in blocked.deliveries]
        return DecisionResult(
            deliveries=deliveries, summary="it merges once the forge lets it", warnings=[blocked.message]
        )

    async def _stop_waiting(self, reason: str) -> DecisionResult:
        standing = await call(activity_stubs.recall_delivery, self._request)
        deliveries = [one.but(merges_when_ready=None) for one in standing.deliveries]
        return DecisionResult(
            deliveries=deliveries, summary="it no longer merges by itself", warnings=[reason]
        )

    async def _take_turn(self, queue: str) -> None:
        await self._held.enter_async_context(self._turns.holding(queue, show_wait))

    async def _stage(self, doing: str, stub: Stub[In, Out], request: In) -> Out:
        show_stage(doing)
        return await call(stub, request, summary=preview(doing, 150))


def show_wait(standing: Standing) -> None:
    ahead = (standing.behind or "").partition("/")[0]
    show_stage(f"waiting behind {ahead}")


def show_stage(doing: str) -> None:
    """Say what the decision is doing: in the memo for `show`, and in the details for Temporal's UI."""
    workflow.upsert_memo({memos.STAGE: doing})
    workflow.set_current_details(visibility.code(doing))


def _is_final(code: str) -> bool:
    """Tell a refusal from an outage, after which a waiting merge should go on waiting."""
    return code in Refused.codes and code not in ForgeUnavailable.codes
