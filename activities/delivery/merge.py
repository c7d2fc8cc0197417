"""The stages of a merge, each an activity. `workflows/merge.py` calls them in order while it has the branch's turn.

Two stages may run on different workers, and any stage may run twice. So a stage takes nothing from the disk that it
cannot make again, and first looks whether an earlier try has done its work.
"""

from towpath.activities.context import WorkerContext
from towpath.activities.delivery.amendments import take_as_it_stands
from towpath.activities.delivery.decision import DeliveryDecision
from towpath.activities.delivery.forge_merger import ForgeMerger, goes_through_forge
from towpath.activities.delivery.merge_checks import (
    PassedCheck,
    check_candidates,
    for_a_resolver,
    passed_checks,
    without_repeats,
)
from towpath.activities.delivery.own_change import apply_change, is_ancestor
from towpath.activities.delivery.pull_requests import seen_on_forge
from towpath.activities.run.approvals import last_ruling
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.git import refs, trees
from towpath.activities.workspace.git.user_repo import signed
from towpath.contracts.delivery import DecisionResult, DeliveryRequest
from towpath.contracts.errors import Refused
from towpath.contracts.merges import (
    Advance,
    Advanced,
    Advancing,
    Assembled,
    Assembling,
    BeneathFirst,
    Blocked,
    BranchMoved,
    Checked,
    Checking,
    MergeCandidate,
    NeedsResolver,
    Prepared,
    Preparing,
)
from towpath.contracts.state import Wait
from towpath.contracts.text import listing


async def prepare_merge(worker: WorkerContext, request: DeliveryRequest) -> Preparing:
    """Take the branches as they stand, and open the pull requests through which a forge has to merge them."""
    decision = await DeliveryDecision.load(worker, request)
    await decision.beneath()
    forge_merger = ForgeMerger(decision) if await goes_through_forge(decision) else None
    if forge_merger:
        early = await _before_the_forge_merges(decision)
        if early:
            return early
        await forge_merger.allow_for_our_update()
    checks = await passed_checks(decision.run) if await _has_moved(decision) else []
    await take_as_it_stands(decision, will_be_checked=any(check.certain for check in checks))
    warnings = []
    if forge_merger and not request.dry_run:
        warnings = await forge_merger.ensure_pull_requests()
    return Prepared(
        request=request, deliveries=decision.deliveries, through_forge=bool(forge_merger), warnings=warnings
    )


async def assemble_merge(worker: WorkerContext, merge: Prepared) -> Assembling:
    decision = await _decision_for(worker, merge)
    below = await decision.beneath()
    try:
        candidates = [await decision.merger.assemble(delivery, below) for delivery in decision.deliveries]
    except Refused as refusal:
        return _moved(decision, refusal)
    for candidate in candidates:
        if candidate.conflicts:
            return await _resolve_or_refuse(decision, candidate)
    into = candidates[0].into
    for run, (other, *_) in reversed(below.items()):
        if other.commit in candidates[0].carried and other.merged_into == into:
            raise Refused(
                f"{run} was merged and then taken off {into}, and would come back with this. If it should, "
                f"first ask for it with `towpath delivery merge {run}`",
                "stale_delivery",
            )
    above = await worker.store.deliveries.above(decision.run.id)
    is_stacked = below or above or decision.definition.follows
    landing = [run for run in below if any(one.merged_into != into for one in below[run])]
    return Assembled(
        merge=merge,
        candidates=candidates,
        ancestors=[*landing, *await _follow_ups_in(decision, above, candidates[0])],
        never_cloned=any(one.certain and not one.on_clone for one in await _recorded_checks(decision)),
        stack_queue=await decision.stack_queue() if is_stacked else None,
    )


async def check_merge(worker: WorkerContext, assembled: Assembled) -> Checking:
    """Run the checks of the run, and of the runs that land with it, on the merged files."""
    decision = await _decision_for(worker, assembled.merge)
    below = await decision.beneath()
    candidates = assembled.candidates
    try:
        for candidate in candidates:
            if (await decision.merger.take_up(candidate, below)).delivery.state != candidate.delivery.state:
                raise Refused("its pull request was merged or closed meanwhile", "branch_moved")
    except Refused as refusal:
        return _moved(decision, refusal)
    carried = {commit for candidate in candidates for commit in candidate.carried}
    beneath = []
    for run, deliveries in below.items():
        if deliveries[0].commit in carried:
            beneath += await passed_checks(await RunContext.latest(worker, run))
    checks = without_repeats(await passed_checks(decision.run), beneath)
    return Checked(warnings=await check_candidates(decision.run, checks, candidates))


async def advance_merge(worker: WorkerContext, advance: Advance) -> Advancing:
    """Move one repository's target branch, or have its forge merge the pull request."""
    decision = await _decision_for(worker, advance.merge)
    # This refuses if a run beneath was discarded while the checks ran.
    below = await decision.beneath()
    try:
        candidate = await decision.merger.take_up(advance.candidate, below)
        decision.replace(await decision.merger.advance(candidate))
    except Refused as refusal:
        if refusal.code == "merge_blocked":
            return Blocked(deliveries=decision.deliveries, message=refusal.message)
        return _moved(decision, refusal)
    if candidate.delivery.repo != decision.deliveries[-1].repo:
        # If a later repository refuses, this one has merged all the same.
        await decision.note_change()
    return Advanced(deliveries=decision.deliveries, warnings=decision.merger.warnings)


async def _follow_ups_in(
    decision: DeliveryDecision, above: list[str], candidate: MergeCandidate
) -> list[str]:
    """List the later runs whose work is on the delivery's branch as it lands, even if a person has rewritten it."""
    own = candidate.delivery
    if not own.amended:
        return []
    git = signed(decision.mirror.git)
    tree = await trees.tree_of(git, own.commit)
    landing = []
    for run, (other, *_) in (await decision.worker.store.deliveries.of(above)).items():
        if (
            other.merged_into == candidate.into
            or other.state == "discarded"
            or not await git.has(other.commit)
        ):
            continue
        is_in_history = await is_ancestor(git, other.commit, own.commit)
        if is_in_history or await apply_change(git, other.base, other.commit, own.commit) == (tree, []):
            landing.append(run)
    return landing


async def _recorded_checks(decision: DeliveryDecision) -> list[PassedCheck]:
    try:
        return await passed_checks(decision.run)
    except Refused:
        # Release 0.1.0 did not record the values in a check. That is refused only once the checks must run.
        return []


async def _decision_for(worker: WorkerContext, merge: Prepared) -> DeliveryDecision:
    decision = await DeliveryDecision.load(worker, merge.request, merge.deliveries)
    if merge.through_forge:
        decision.merger = ForgeMerger(decision)
    return decision


def _moved(decision: DeliveryDecision, refusal: Refused) -> BranchMoved:
    """Turn the one refusal that another try may get past into a result, and raise any other."""
    if refusal.code != "branch_moved":
        raise refusal
    return BranchMoved(deliveries=decision.deliveries, message=refusal.message)


async def _before_the_forge_merges(decision: DeliveryDecision) -> DecisionResult | BeneathFirst | None:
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
            return BeneathFirst(run=[*open_beneath.values()][-1])
    return None


async def _has_moved(decision: DeliveryDecision) -> bool:
    return any([await refs.tip_of(one.repo, one.branch) != one.commit for one in decision.deliveries])


async def _resolve_or_refuse(decision: DeliveryDecision, candidate: MergeCandidate) -> NeedsResolver:
    several = decision.definition.source.members
    if decision.request.resolve and not decision.request.dry_run and not several:
        checks = for_a_resolver(await passed_checks(decision.run))
        return await decision.merger.resolver(candidate, checks, await _approval_of(decision))
    advice = "" if several else "; --resolve has an agent resolve it"
    raise Refused(
        f"{candidate.delivery.branch} conflicts with {candidate.into} in {listing(candidate.conflicts, 50)}{advice}",
        "merge_conflict",
    )


async def _approval_of(decision: DeliveryDecision) -> Wait | None:
    """Find the approval of this run, or of one that lands with it."""
    beneath = [await RunContext.latest(decision.worker, run) for run in await decision.beneath()]
    for run in (decision.run, *beneath):
        ruling = await last_ruling(run)
        if ruling:
            return ruling.wait
    return None
