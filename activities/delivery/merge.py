"""The decision to merge: wait for the branch, assemble, check again, and advance.

An update of a pull request is the same, but ends with the target merged into the delivery's branch.
"""

from towpath.activities.delivery.amendments import take_as_it_stands
from towpath.activities.delivery.decision import DeliveryDecision
from towpath.activities.delivery.forge_merger import ForgeMerger, goes_through_forge
from towpath.activities.delivery.merge_checks import (
    check_merge,
    for_a_resolver,
    passed_checks,
    without_repeats,
)
from towpath.activities.delivery.merger import MergeCandidate
from towpath.activities.delivery.pull_requests import seen_on_forge
from towpath.activities.run.context import RunContext
from towpath.activities.runtime.queueing import await_turn
from towpath.activities.workspace.git import refs
from towpath.contracts.base import digest
from towpath.contracts.delivery import DecisionResult
from towpath.contracts.errors import Refused
from towpath.contracts.state import Delivery
from towpath.contracts.text import listing

_TRIES = 3
"""How often a merge begins again because somebody else moved the branch meanwhile."""


async def merge(decision: DeliveryDecision) -> DecisionResult:
    decision.refuse_if("discarded")
    if decision.request.action == "update" and any(one.state != "pr_open" for one in decision.deliveries):
        raise Refused(f"run {decision.run.id} has no open pull request to update", "no_delivery")
    if not decision.request.dry_run:
        branches = [
            f"branch {digest(one.repo, decision.merger.target_of(one))}" for one in decision.deliveries
        ]
        await await_turn(decision.worker, decision.run.id, branches)
    await decision.beneath()
    through_forge = ForgeMerger(decision) if await goes_through_forge(decision) else None
    if through_forge:
        decision.merger = through_forge
        early = await _before_the_forge_merges(decision)
        if early:
            return early
        await through_forge.recover_update()
    checks = await passed_checks(decision.run) if await _has_moved(decision) else []
    await take_as_it_stands(decision, will_be_checked=any(check.certain for check in checks))
    if through_forge and not decision.request.dry_run:
        await through_forge.ensure_pull_requests()
    for _ in range(_TRIES - 1):
        try:
            return await _merge_once(decision)
        except Refused as refusal:
            if refusal.code != "branch_moved":
                raise
    return await _merge_once(decision)


async def _before_the_forge_merges(decision: DeliveryDecision) -> DecisionResult | None:
    """Give the result if the forge has merged it already, or if a pull request beneath must go first."""
    decision.deliveries = [await seen_on_forge(decision, one) for one in decision.deliveries]
    own = decision.deliveries[0]
    if all(one.state == "merged" for one in decision.deliveries):
        return DecisionResult(deliveries=decision.deliveries, summary=f"merged into {own.merged_into}")
    decision.refuse_if("pr_closed")
    if decision.request.action == "merge" and not decision.request.dry_run:
        # Of the runs on one branch, the nearest has its newest commit.
        open_beneath: dict[str, str] = {}
        for run, (other, *_) in (await decision.beneath()).items():
            if other.state == "pr_open" and other.branch != own.branch and other.into == own.into:
                open_beneath.setdefault(other.branch, run)
        if open_beneath:
            return DecisionResult(deliveries=decision.deliveries, first=[*open_beneath.values()][-1])
    return None


async def _has_moved(decision: DeliveryDecision) -> bool:
    return any([await refs.tip_of(one.repo, one.branch) != one.commit for one in decision.deliveries])


async def _merge_once(decision: DeliveryDecision) -> DecisionResult:
    below = await decision.beneath()
    candidates = []
    for delivery in decision.deliveries:
        under = [one for some in below.values() for one in some if one.repo == delivery.repo]
        candidates.append(await decision.merger.assemble(delivery, under))
    conflicted = next((candidate for candidate in candidates if candidate.conflicts), None)
    if conflicted:
        return await _resolve_or_refuse(decision, conflicted)
    warnings = await _check(decision, candidates, below)
    returning = [one.branch for one in candidates[0].carried if one.merged_into == candidates[0].into]
    if returning:
        warnings.append(
            f"this brings back {listing(returning)}, which had been taken off {candidates[0].into}"
        )
    targets = listing(dict.fromkeys(candidate.into for candidate in candidates))
    if decision.request.dry_run:
        return DecisionResult(
            deliveries=decision.deliveries, summary=f"it would merge into {targets}", warnings=warnings
        )
    await decision.await_turn_in_stack()
    # A run beneath may have been discarded while the checks ran.
    await decision.beneath()
    await _advance(decision, candidates)
    warnings += decision.merger.warnings
    if decision.request.action == "update":
        return DecisionResult(
            deliveries=decision.deliveries, summary=f"up to date with {targets}", warnings=warnings
        )
    undecided = [run for run in below if any(one.merged_into != candidates[0].into for one in below[run])]
    return DecisionResult(
        deliveries=decision.deliveries,
        summary=f"merged into {targets}",
        warnings=warnings,
        ancestors=undecided,
    )


async def _resolve_or_refuse(decision: DeliveryDecision, candidate: MergeCandidate) -> DecisionResult:
    several = decision.definition.source.members
    if decision.request.resolve and not decision.request.dry_run and not several:
        resolver = await decision.merger.resolver(
            candidate, for_a_resolver(await passed_checks(decision.run))
        )
        return DecisionResult(deliveries=decision.deliveries, resolver=resolver)
    advice = "" if several else "; --resolve has an agent resolve it"
    raise Refused(
        f"{candidate.delivery.branch} conflicts with {candidate.into} in {listing(candidate.conflicts, 50)}{advice}",
        "merge_conflict",
    )


async def _check(
    decision: DeliveryDecision, candidates: list[MergeCandidate], below: dict[str, list[Delivery]]
) -> list[str]:
    """Check the merged files, unless they are the very files that were delivered, or nothing changes."""
    as_delivered = not decision.amended and all(one.commit == one.delivery.commit for one in candidates)
    if as_delivered or all(one.commit == one.tip for one in candidates):
        return []
    carried = {delivery.commit for candidate in candidates for delivery in candidate.carried}
    beneath = []
    for run, deliveries in below.items():
        if deliveries[0].commit in carried:
            beneath += await passed_checks(await RunContext.latest(decision.worker, run))
    return await check_merge(
        decision.run,
        without_repeats(await passed_checks(decision.run), beneath),
        merged={one.delivery.repo: one.commit for one in candidates},
        delivered={one.delivery.repo: one.delivery.commit for one in candidates},
        tip=candidates[0].tip,
    )


async def _advance(decision: DeliveryDecision, candidates: list[MergeCandidate]) -> None:
    for index, one in enumerate(candidates):
        merged = await decision.merger.advance(one)
        decision.deliveries = [*decision.deliveries[:index], merged, *decision.deliveries[index + 1 :]]
        if index + 1 < len(candidates):
            # If a later repository refuses, this one has merged all the same.
            so_far = DecisionResult(deliveries=decision.deliveries)
            await decision.worker.store.deliveries.save(decision.run.id, f"part {one.commit}", "", so_far)
