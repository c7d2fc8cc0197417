"""Kills and freezes the worker, Temporal and Postgres at random, and compares every run with a calm one."""

import asyncio
import collections
import contextlib
import os
import random
import time

import psutil
import pytest

from tests.support.world import CODE, World, outcomes
from towpath import TowpathError
from towpath.testing import LocalStack, ScriptedModel, call, git, say

SEED = int(os.environ.get("SEED", 1))
FAULTS = int(os.environ.get("FAULTS", 200))
AT_ONCE = 3
PARTS = ("worker", "temporal", "postgres")
STEPS = (
    CODE,
    "{id: check, kind: verify, commands: ['test $(wc -l < log) -gt 4'], next: {fail: code}}",
    "{id: fan, kind: map, over: [x, y], steps: [{id: part, kind: shell, command: 'echo {{ item }} >> {{ item }}'}]}",
)


def script(model):
    """Every change appends, so one that is applied twice shows in the tree."""
    edit = call("edit_file", path="a.txt", old="one", new="one more")
    appends = [call("bash", command=f"echo {n} >> log; sleep 0.1") for n in range(3)]
    lines = [call("read_file", path="a.txt"), appends[0], edit + appends[1], appends[2], say("done")]
    # A slow model, so that faults meet calls in flight.
    model.on("", *(lambda _, line=line: time.sleep(0.3) or line for line in lines))


async def disturb(world, dice):
    part, fault = dice.choice(PARTS), dice.choice(("kill", "freeze"))
    if fault == "kill":
        world.stack.kill(part)
        await world.up()
    else:
        leader = world.stack.process(part)
        frozen = [leader, *(leader.children() if part == "postgres" else ())]
        # A quarter of the freezes outlast the 5 s heartbeat timeout, which makes zombies.
        for act, pause in (
            (psutil.Process.suspend, dice.choice((0.2, 0.5, 1, 6.5))),
            (psutil.Process.resume, 0),
        ):
            for process in frozen:
                with contextlib.suppress(psutil.NoSuchProcess):
                    act(process)
            await asyncio.sleep(pause)
    return f"{fault} {part}"


@pytest.mark.timeout(7200)
async def test_chaos(tmp_path):
    dice, faults, states, calm_again = random.Random(SEED), collections.Counter(), [], asyncio.Event()
    model = ScriptedModel()
    script(model)
    stack = LocalStack(
        tmp_path, model, {"TOWPATH_TEMPORAL_CONFIG": "limit.historyCount.suggestContinueAsNew=120"}
    )
    with model:
        try:
            await asyncio.to_thread(stack.up)
            world = World(stack, await stack.connect(database=False), tmp_path)
            pipeline = world.pipeline(*STEPS)
            calm = await world.finish(pipeline, task="calm")

            async def keep_running(lane):
                while not calm_again.is_set():
                    name = f"run-{lane}-{len(states)}"
                    while not states or states[-1].id != name:
                        with contextlib.suppress(TowpathError):
                            states.append(await (await world.start(pipeline, task=name, id=name)).wait())

            began = time.monotonic()
            lanes = asyncio.gather(*map(keep_running, range(AT_ONCE)))
            for _ in range(FAULTS):
                await asyncio.sleep(dice.uniform(0, 2.5))
                faults[await disturb(world, dice)] += 1
            calm_again.set()
            await asyncio.wait_for(lanes, 300)
            repeats = [await compare(world, calm, state) for state in states]
            left = stack.process("worker").children(recursive=True)
        finally:
            stack.down()
    assert model.refused == [] and left == []
    print(
        f"\nseed {SEED}: {FAULTS} faults in {time.monotonic() - began:.0f} s: {dict(sorted(faults.items()))}"
    )
    print(f"{len(states)} runs, each with the calm run's tree, one commit and one receipt")
    print(
        f"{len(states) * calm.usage.model_calls} model calls needed; {sum(repeats)} "
        "more made, none of them a recorded one"
    )


async def compare(world, calm, state):
    """Check one run against the calm one, and give the number of model calls that it made again."""
    assert (state.status, outcomes(state)) == ("succeeded", outcomes(calm)), state
    branch = f"towpath/{state.id}"
    assert git(world.repo, "rev-parse", f"{branch}^{{tree}}") == git(
        world.repo, "rev-parse", f"towpath/{calm.id}^{{tree}}"
    )
    assert git(world.repo, "rev-list", f"main..{branch}") == state.deliveries[0].commit
    assert len(await world.rows("select from receipts where run = $1", state.id)) == 1

    def asked(task):
        requests = [request for request in world.model.requests if request.prompt.split("\n")[0] == task]
        return collections.Counter(("<feedback>" in request.prompt, request.turn) for request in requests)

    assert asked(state.id).keys() == asked("calm").keys()
    late = "select from starts s join effects e using (key) where s.run = $1 and s.model is not null and s.at > e.at"
    billed = "select distinct key from starts join usage on id = start where run = $1 and failure is null"
    assert await world.rows(late, state.id) == []
    assert len(await world.rows(billed, state.id)) == calm.usage.model_calls
    assert asked(state.id).total() <= state.usage.model_calls
    return asked(state.id).total() - calm.usage.model_calls
