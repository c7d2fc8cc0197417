"""The other runs that a reader of one run needs to know of."""

import contextlib

from towpath.contracts.errors import NotFound
from towpath.contracts.run.position import Position
from towpath.store import Store


async def unmerged_beneath(store: Store, run: str) -> list[str]:
    beneath = await store.deliveries.beneath(run)
    deliveries = await store.deliveries.of(beneath)
    return [one for one in beneath if any(part.state != "merged" for part in deliveries.get(one, []))]


async def continued_by(store: Store, run: str) -> str | None:
    above = await store.deliveries.above(run)
    deliveries = await store.deliveries.of([run, *above])
    branches = {one.branch for one in deliveries.get(run, [])}
    for later in reversed(above):
        if any(one.branch in branches and one.state != "discarded" for one in deliveries.get(later, [])):
            return later
    return None


async def planner_of(store: Store, plan: str | None) -> list[tuple[str, str]]:
    # An imported run comes without its plan.
    with contextlib.suppress(NotFound):
        return [("planner", (await store.plans.get(plan)).run)] if plan else []
    return []


async def of_run(store: Store, position: Position) -> list[tuple[str, str]]:
    run = position.run
    related = await planner_of(store, position.origin.plan)
    for other in await store.plans.runs_from(run):
        if await store.journals.run(other) or await store.chains.latest(other):
            related.append(("run of its plan", other))
    # A spec's run is named after its chain.
    for prefix in (run[:at] for at, character in enumerate(run) if character == "-"):
        moment = await store.chains.latest(prefix)
        if moment and run in (*moment.position.runs, *moment.position.earlier, moment.position.run_or_none):
            related.append(("chain", prefix))
    return related
