"""The `record_chain` activity: stores where a chain stands, and announces it."""

from datetime import UTC, datetime

from towpath.activities.context import WorkerContext
from towpath.activities.run.webhooks import announce
from towpath.contracts.events import chain_event
from towpath.contracts.run.chain_position import ChainMoment
from towpath.contracts.temporal.activity_stubs import Done


async def record_chain(worker: WorkerContext, moment: ChainMoment) -> Done:
    await worker.store.chains.save(moment)
    await announce(worker, chain_event(moment, 0, datetime.now(UTC)), moment.position.marks)
    return Done()
