"""The `revise_chain` activity: sets a chain back so that it builds one of its specs again."""

from towpath.activities.context import WorkerContext
from towpath.contracts.delivery import DecisionResult
from towpath.contracts.run.chain_position import ChainPosition, FrozenChain, Revision
from towpath.contracts.text import listing
from towpath.store.facts import Facts


async def revise_chain(worker: WorkerContext, revision: Revision) -> ChainPosition:
    position = revision.position
    redo = revision.redo
    frozen = await worker.store.facts.value(position.frozen, FrozenChain)
    facts = Facts(position.id)
    specs = [
        spec.but(task=redo.task or spec.task) if spec.id == redo.spec else spec for spec in frozen.chain.specs
    ]
    name = facts.blob(frozen.but(chain=frozen.chain.but(specs=specs)))
    await worker.store.facts.save(facts)
    revised = position.redone(redo.spec).but(frozen=name)
    store = worker.store.deliveries
    old = await store.of(position.runs[revised.done :])
    for run, deliveries in old.items():
        await store.save(
            run,
            "replaced",
            "",
            DecisionResult(deliveries=[delivery.but(replaced=True) for delivery in deliveries]),
        )
    merged = [run for run in old if any(one.merged_into and one.merged_into == one.into for one in old[run])]
    if merged:
        return revised.but(
            notices=[*revised.notices, f"a redo does not take back what has merged: {listing(merged)}"][-20:]
        )
    return revised
