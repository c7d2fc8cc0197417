"""One soak: the calm runs, then the same under faults, then the comparison."""

import asyncio
import collections
import contextlib
import itertools
import json
import random
import time

import psutil

from tests.support.chaos.faults import Faults
from tests.support.chaos.scenarios import KINDS, Scenarios
from tests.support.github import GitHub
from tests.support.other_worker import OtherWorker
from tests.support.outside import Outside
from tests.support.stack import QuickStack
from tests.support.world import World, outcomes, until
from towpath.testing import ScriptedModel, git

LANES = 4
# Their changes are named after the run, so their trees differ from the calm run's.
SHARING_A_BRANCH = ("chain", "merge")


async def soak(folder, seed, count):
    """Make so many faults, check every run, and give the figures."""
    async with contextlib.AsyncExitStack() as cleanup:
        model, github, outside = (
            cleanup.enter_context(one) for one in (ScriptedModel(), GitHub(), Outside())
        )
        environment = {
            "TOWPATH_TEMPORAL_CONFIG": "limit.historyCount.suggestContinueAsNew=120",
            "TOWPATH_FORGES": json.dumps({github.host: github.url}),
            "TOWPATH_PULL_POLL": "2",
        }
        stack = QuickStack(folder, model, environment)
        cleanup.callback(stack.down)
        await asyncio.to_thread(stack.up, False)
        world = World(stack, await stack.connect(database=False), folder)
        workers = {name: OtherWorker(world, name) for name in ("first", "second")}
        await asyncio.gather(*map(cleanup.enter_async_context, workers.values()))
        faults = Faults(world, workers, random.Random(seed))
        outside.on_call = faults.reach
        scenarios = Scenarios(world, outside, github, faults.reach)

        calm = {kind: await getattr(scenarios, kind)(f"calm-{kind}") for kind in KINDS}
        began = time.monotonic()
        played = await play_under_faults(scenarios, faults, count)
        seconds = time.monotonic() - began

        calls = collections.Counter()
        for kind, runs in played:
            for calm_run, run in zip(calm[kind], runs, strict=True):
                calls.update(await compare(world, kind, calm_run, run))
        await until(lambda: not leftovers(folder, workers))
        assert model.refused == []
        return {
            "seed": seed,
            "seconds": round(seconds),
            "faults": dict(faults.made),
            "aimed at": dict(faults.aimed),
            "scenarios": dict(collections.Counter(kind for kind, _ in played)),
            "model calls": dict(calls),
            **scenarios.check_the_outside_world(),
        }


async def play_under_faults(scenarios, faults, count):
    played = []
    coming = enumerate(itertools.cycle(KINDS))
    calm_again = asyncio.Event()

    async def lane():
        for number, kind in coming:
            played.append((kind, await getattr(scenarios, kind)(f"{kind}-{number}")))
            if calm_again.is_set() and number + LANES >= len(KINDS):
                return

    async with asyncio.TaskGroup() as group:
        lanes = [group.create_task(lane()) for _ in range(LANES)]
        for _ in range(count):
            await faults.strike()
        await faults.calm_down()
        calm_again.set()
        await asyncio.wait_for(asyncio.gather(*lanes), 300)
    return played


async def compare(world, kind, calm_run, run):
    """Check one run against the calm one, and count the model calls that it needed and that it made again."""
    calm, state = [await world.client.get(name).state() for name in (calm_run, run)]
    assert (state.status, sorted(outcomes(state))) == ("succeeded", sorted(outcomes(calm))), state
    for expected, delivery in zip(calm.deliveries, state.deliveries, strict=True):
        trees = git(delivery.repo, "rev-parse", f"{expected.branch}^{{tree}}", f"{delivery.branch}^{{tree}}")
        assert kind in SHARING_A_BRANCH or len(set(trees.split())) == 1, state
        assert git(delivery.repo, "rev-list", f"{delivery.base}..{delivery.branch}") == delivery.commit
        assert len(await world.rows("select from receipts where run = $1", run)) == 1
    late = "select from starts s join effects e using (key) where s.run = $1 and s.model is not null and s.at > e.at"
    billed = "select distinct key from starts join usage on id = start where run = $1 and failure is null"
    assert await world.rows(late, run) == [], run
    assert len(await world.rows(billed, run)) == calm.usage.model_calls, run
    return {"needed": calm.usage.model_calls, "again": state.usage.model_calls - calm.usage.model_calls}


def leftovers(folder, workers):
    """Find the processes that work in the soak's folder, and the workers' children but for their template processes."""
    ours = {worker.process.pid for worker in workers.values()}
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            command = " ".join(process.cmdline())
            in_a_home = any(str(folder / name) in command + process.cwd() for name in workers)
            if in_a_home or (process.ppid() in ours and "template_process" not in command):
                found.append(command)
    return found
