"""The `keep_caches` activity. It renews the prompt cache of each conversation that is idle, and may yet go on."""

import time

from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.provider.keep_cache import MOST_READS, CacheKeeper
from towpath.activities.context import WorkerContext
from towpath.activities.run.context import RunContext
from towpath.contracts.pipeline.steps import AgentStep
from towpath.contracts.run.agent import AgentInput, AttemptRef, Cursor
from towpath.contracts.run.attempt_ids import path_of
from towpath.contracts.run.journal import AgentReady, AgentReturned
from towpath.contracts.temporal.activity_stubs import CachesKept, IdleAgents

_READS_ON_A_CHANCE = 6
"""A check may pass and a person may sleep. If one such conversation in four goes on, these cost what a miss would."""
_EARLY = 0.25
"""The part of a period by which a read may come early, so that one call serves conversations that are due together."""


async def keep_caches(worker: WorkerContext, idle: IdleAgents) -> CachesKept:
    run = await RunContext.latest(worker, idle.run)
    if run.position.ended or run.definition.playback:
        return CachesKept()
    ready = {entry.attempt: entry for entry in run.journal.entries if isinstance(entry, AgentReady)}
    conversations = [
        (ready[name], cursor, MOST_READS) for name, cursor in idle.delegating.items() if name in ready
    ]
    conversations += [(ready[entry.attempt], entry.cursor, _READS_ON_A_CHANCE) for entry in _may_go_on(run)]
    pauses = [await _keep(run, *conversation) for conversation in conversations]
    return CachesKept(again_in=min((pause for pause in pauses if pause is not None), default=None))


def _may_go_on(run: RunContext) -> list[AgentReturned]:
    """Give each role's last return in each branch, if that waits for a person or could be sent back to work."""
    latest: dict[tuple[str, str], AgentReady | AgentReturned] = {}
    for entry in run.journal.standing():
        if isinstance(entry, AgentReady | AgentReturned) and not run.journal.has_lost(entry.attempt):
            latest[
                run.journal.home_of(entry.attempt), run.definition.agents[path_of(entry.attempt)].prompt
            ] = entry
    waiting = {wait.attempt for wait in run.position.waits if wait.kind in ("question", "approval")}
    found = []
    for entry in latest.values():
        step = run.definition.pipeline.step(path_of(entry.attempt))
        if isinstance(entry, AgentReturned) and entry.stop and isinstance(step, AgentStep):
            is_continued = entry.stop.kind == "done" and step.conversation == "continue"
            if is_continued or entry.attempt in waiting:
                found.append(entry)
    return found


async def _keep(run: RunContext, ready: AgentReady, cursor: Cursor, most_reads: int) -> float | None:
    """Read the cache if that is due. Gives the seconds until the next read, or None if there is to be none."""
    ticket = AttemptRef(
        run=run.id, attempt=ready.attempt, brief=ready.brief, credential=run.position.origin.credential
    )
    request = AgentInput(ticket=ticket, cursor=cursor, budget=run.position.budget, guards=ready.guards)
    effect = await EffectBuilder.load(run.worker, request)
    keeper = CacheKeeper(effect) if isinstance(effect, EffectBuilder) else None
    if keeper is None or not keeper.has_a_cache:
        return None
    period = run.worker.settings.cache_refresh_seconds
    reads = await run.worker.store.spending.starts_of(keeper.key)
    idle = time.time() - max([cursor.cached_at, *(read.timestamp() for read in reads)])
    # Once the cache has lapsed, a read would be a write.
    if len(reads) >= most_reads or idle > period + 30:
        return None
    if idle < period * (1 - _EARLY):
        return period - idle
    return period if await keeper.read() else None
