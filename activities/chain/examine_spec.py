"""The `examine_spec` activity: says how a chain's current spec stands, and how to start it if it is new."""

from towpath.activities.context import WorkerContext
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.git import refs
from towpath.contracts.errors import NotFound
from towpath.contracts.money import Budget, dollars
from towpath.contracts.requests import StartRequest
from towpath.contracts.run.chain_position import ChainPosition, FrozenChain, Reason, SpecStatus
from towpath.contracts.state import Delivery
from towpath.store.facts import Facts


async def examine_spec(worker: WorkerContext, position: ChainPosition) -> SpecStatus:
    store = worker.store
    run = position.run
    others = [one for one in (*position.earlier, *position.runs) if one != run]
    spent = await store.spending.charged(others)
    cap = position.budget.cost_cap
    launch = SpecStatus(usage=await store.spending.usage(*others, run), spent_before=spent, status="new")
    deliveries = await store.deliveries.of([*position.runs[: position.done], run])
    try:
        ended = (await store.journals.of(run)).position.ended
        error = ended.error.message if ended and ended.error else ""
        launch = launch.but(
            status=ended.status if ended else "running", error=error, delivery=deliveries.get(run, [None])[0]
        )
    except NotFound:
        pass
    if launch.status != "new" and run not in position.runs:
        taken = f"another run has the id {run}; `towpath chain redo` gives the spec a new one"
        return launch.but(status="new", obstacle=("launch_refused", taken))
    stack = {
        run_id: deliveries[run_id][0] for run_id in position.runs[: position.done] if run_id in deliveries
    }
    discarded = [one for one in stack if stack[one].state == "discarded"]
    if discarded:
        name = position.specs[position.runs.index(discarded[0])]
        advice = (
            f"the delivery of {name} was discarded; `towpath chain redo {position.id} {name}` builds it again"
        )
        return launch.but(obstacle=("head_discarded", advice))
    if cap is not None and spent >= cap:
        return launch.but(
            obstacle=("budget", f"{dollars(spent)} of the chain's {dollars(cap)} cost cap is used")
        )
    launch = launch.but(budget=Budget(max_cost="unlimited" if cap is None else cap - spent))
    if launch.status != "new":
        return launch
    frozen = await store.facts.value(position.frozen, FrozenChain)
    obstacle = await _obstacle(frozen, stack)
    if obstacle:
        return launch.but(obstacle=obstacle)
    beneath = next(reversed(stack), None)
    spec = frozen.chain.specs[position.done]
    if position.mode == "integrate":
        integrated = await refs.tip_of(position.repo, position.integration)
    else:
        integrated = None
    request = StartRequest(
        pipeline=spec.pipeline or frozen.request.pipeline or frozen.chain.pipeline,
        repo=position.repo,
        task=spec.task,
        base=integrated or (stack[beneath].commit if beneath else position.base),
        checks=frozen.request.checks,
        budget=launch.budget,
        into=frozen.branch,
        stands_on=beneath,
        deliver=frozen.request.deliver,
        attachments=frozen.attachments.get(spec.id, []),
        briefing=await _briefing(worker, position, frozen),
        credential=frozen.request.credential,
        **dict(position.marks),
        working_configuration=frozen.request.base is None,
    )
    return launch.but(request=request)


async def _briefing(worker: WorkerContext, position: ChainPosition, frozen: FrozenChain) -> str:
    """Store what the current spec inherits, and give its hash. It may be too large for a Temporal payload."""
    spec = frozen.chain.specs[position.done]
    accounts = {}
    for name, run_id in zip(position.specs[: position.done], position.runs, strict=False):
        if name in spec.needs:
            run = await RunContext.latest(worker, run_id)
            accounts[name] = "\n\n".join((await run.accounts()).values())
    facts = Facts(position.id)
    stored = facts.blob(
        frozen.briefing.but(accounts=accounts, criteria=spec.acceptance_criteria, checks=spec.checks or [])
    )
    await worker.store.facts.save(facts)
    return stored


async def _obstacle(frozen: FrozenChain, stack: dict[str, Delivery]) -> tuple[Reason, str] | None:
    head = next(reversed(stack.values()), None)
    if head and head.state != "merged" and await refs.tip_of(head.repo, head.branch) is None:
        return (
            "head_missing",
            f"the branch {head.branch} is gone; put it back at {head.commit[:10]}, or redo its spec",
        )
    undecided = sum(one.state in ("on_review", "pr_open") for one in stack.values())
    if 0 < frozen.chain.max_undecided <= undecided:
        return "too_many_undecided", f"{undecided} deliveries await a decision; merge some, then resume"
    return None
