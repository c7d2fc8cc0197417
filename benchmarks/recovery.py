"""How soon work moves after a kill, and how soon a cancel takes hold: `make bench NAME=recovery`."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.world import Gate, World, running, unique_sleep, until
from towpath.testing import LocalStack, ScriptedModel, call, say

TRIES = 3


async def recovery(world: World, part: str) -> float:
    """From starting the part again to the model's next request."""
    world.model.reset()
    world.model.on("", gate := Gate(call("read_file", path="a.txt")), say("done"))
    run = await world.start()
    await gate.arrival()
    world.stack.kill(part)
    gate.open()
    began = time.monotonic()
    await world.up()
    await world.settled(run)
    return world.model.requests[1].at - began


async def cancelling(world: World) -> float:
    """From the request to the run showing cancelled, with a command that ignores TERM."""
    sleep = unique_sleep()
    world.model.on("", call("bash", command=f"trap '' TERM; setsid {sleep} & {sleep}"))
    run = await world.start()
    await until(lambda: running(sleep))
    began = time.monotonic()
    await run.cancel()
    await world.settled(run, "cancelled")
    return time.monotonic() - began


async def measure(stack: LocalStack, folder: Path) -> None:
    world = World(stack, await stack.connect(), folder)
    trials = {
        f"kill -9 of {part}": lambda part=part: recovery(world, part)
        for part in ("worker", "temporal", "postgres")
    }
    for name, trial in {"cancel": lambda: cancelling(world), **trials}.items():
        seconds = [await trial() for _ in range(TRIES)]
        print(f"{name}: median {statistics.median(seconds):.1f} s, worst {max(seconds):.1f} s")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as scratch,
        ScriptedModel() as model,
        LocalStack(Path(scratch), model) as stack,
    ):
        asyncio.run(measure(stack, Path(scratch)))
