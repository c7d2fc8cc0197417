"""A delivered branch that has changed since: by a person's commits, or by a new message."""

from towpath.activities.delivery.decision import DeliveryDecision
from towpath.activities.delivery.signing import make_commit
from towpath.activities.forge.connect import forge_for
from towpath.activities.run.commit_message import finished
from towpath.activities.workspace.git import refs, trees
from towpath.activities.workspace.git.checked_out import checkout_of
from towpath.activities.workspace.git.deliverable import patch
from towpath.contracts.errors import Refused
from towpath.contracts.reading import DiffQuery
from towpath.contracts.state import Delivery
from towpath.contracts.text import printable


async def take_as_it_stands(decision: DeliveryDecision, will_be_checked: bool) -> None:
    """Make each delivery its branch's present commit. One that nothing checks must be named with `--commit`."""
    named = decision.request.commit
    present = []
    for delivery in decision.deliveries:
        tip = await refs.tip_of(delivery.repo, delivery.branch)
        if tip and tip != delivery.commit and not await _is_reworded(decision, delivery, tip):
            delivery = await _moved_to(decision, delivery, tip)
            if not (tip.startswith(named) if named else will_be_checked):
                await _save_diff(decision, delivery)
                raise Refused(
                    f"{delivery.branch} has moved since it was delivered, and nothing has checked its new commits; "
                    f"to take it as it is, give --commit {tip[:12]}",
                    "stale_delivery",
                )
        present.append(delivery)
    if named and not any(delivery.commit.startswith(named) for delivery in present):
        raise Refused(f"run {decision.run.id} did not deliver {named}", "stale_delivery")
    decision.deliveries = present
    if decision.request.commit_message:
        await _reword(decision)


async def _save_diff(decision: DeliveryDecision, moved: Delivery) -> None:
    """Store all that the branch would now land. The review page asks for it by the commit that the refusal names."""
    run = decision.run.id
    asked = DiffQuery(
        run=run, snapshot=decision.definition.source.base, other=run, other_snapshot=moved.commit[:12]
    )
    diff = await patch(decision.mirror.git, moved.base, moved.commit)
    await decision.worker.store.facts.save_patch(run, asked.patch_name, diff)


async def _moved_to(decision: DeliveryDecision, delivery: Delivery, tip: str) -> Delivery:
    git = decision.mirror.git
    for commit in (tip, delivery.base):
        await decision.mirror.fetch(commit, delivery.repo)
    base = await git.text("merge-base", delivery.base, tip)
    diffstat = await trees.diffstat(git, base, tip)
    tree = await trees.tree_of(git, tip)
    return delivery.but(commit=tip, base=base, diffstat=diffstat, tree=tree, amended=True)


async def _is_reworded(decision: DeliveryDecision, delivery: Delivery, tip: str) -> bool:
    """Tell whether an earlier try at this very decision has moved the branch."""
    if decision.request.commit_message is None:
        return False
    await decision.mirror.fetch(tip, delivery.repo)
    return tip == await _with_new_message(decision, delivery)


async def _with_new_message(decision: DeliveryDecision, delivery: Delivery) -> str:
    run = decision.run
    mirror = decision.mirror
    if not delivery.tree:
        await mirror.fetch(delivery.commit, delivery.repo)
    tree = delivery.tree or await trees.tree_of(mirror.git, delivery.commit)
    if not await mirror.git.has(tree):
        return ""
    message = run.secret_scan.masked(printable(decision.request.commit_message or "").strip())
    return await make_commit(run, mirror.git, tree, [delivery.base], finished(run, message))


async def _reword(decision: DeliveryDecision) -> None:
    decision.refuse_if("merged")
    store = decision.worker.store.deliveries
    if decision.amended or await store.above(decision.run.id):
        raise Refused("other commits or runs are built on this one, so its message stays; reword it with git")
    if decision.request.dry_run:
        return
    mirror = decision.mirror
    reworded = []
    for delivery in decision.deliveries:
        if await refs.tip_of(delivery.repo, delivery.branch) == delivery.commit:
            await mirror.fetch(delivery.commit, delivery.repo)
        commit = await _with_new_message(decision, delivery)
        if not commit:
            raise Refused(f"{delivery.branch} is gone", "stale_delivery")
        await mirror.keep(commit)
        ref = f"refs/heads/{delivery.branch}"
        if await checkout_of(delivery.repo, delivery.branch):
            raise Refused(
                f"{delivery.branch} is checked out; switch to another branch, or reword it with git"
            )
        if delivery.state == "pr_open":
            forge = await forge_for(decision.worker.settings, delivery.repo)
            await refs.move(forge.authenticated(mirror.remote), forge.remote, ref, delivery.commit, commit)
        await refs.move(mirror.remote, delivery.repo, ref, delivery.commit, commit)
        reworded.append(delivery.but(commit=commit))
    decision.deliveries = reworded
    await decision.note_change()
