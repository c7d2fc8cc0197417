"""What one run at its limits costs the worker and the other runs: `make bench NAME=limits`."""

import asyncio
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.deliveries import edits
from tests.support.other_worker import OtherWorker
from tests.support.world import World, until
from towpath.testing import LocalStack, ScriptedModel

SPIN = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"


def peak_megabytes(process: psutil.Process) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) // 1024


async def large_write(world: World) -> None:
    await world.finish(edits(world), task="touch small")
    before = peak_megabytes(world.stack.process("worker"))
    run = await world.start(edits(world), task="for f in a b; do head -c 95000000 /dev/urandom > $f; done")
    assert (await run.wait()).status == "succeeded"
    print(
        f"a write of 190 MB: the worker's peak goes from {before} to {peak_megabytes(world.stack.process('worker'))} MB"
    )


async def looping_templates(world: World) -> None:
    async def small_run() -> float:
        began = time.monotonic()
        await world.finish(edits(world), task="touch small")
        return time.monotonic() - began

    alone = min([await small_run() for _ in range(3)])
    steps = [{"id": "a", "kind": "end", "message": SPIN}]
    fan = {"id": "fan", "kind": "map", "over": list(range(32)), "concurrency": 32, "steps": steps}
    spinning = await world.start(world.pipeline(json.dumps(fan)))
    await asyncio.sleep(3)
    beside = sorted([await small_run() for _ in range(9)])
    await spinning.cancel()
    print(
        f"a small run: {alone:.1f} s alone; beside 32 looping templates {beside[4]:.1f} s, at worst {beside[-1]:.1f} s"
    )


async def long_replay(world: World) -> None:
    """Kill the worker near 2,000 attempts, when the history is at its longest, and recover on half a core."""
    steps = [
        {"id": f"s{number}", "kind": "set", "values": {"n": number}, "max_visits": 20} for number in range(99)
    ]
    steps.append(
        {
            "id": "again",
            "kind": "condition",
            "if": "true",
            "next": {"true": "s0", "false": "end"},
            "max_visits": 20,
        }
    )
    run = await world.start(
        world.pipeline(*map(json.dumps, steps), head="unverified: true\nmax_transitions: 2000")
    )
    handle = world.client.temporal.get_workflow_handle(run.id)
    longest = events = attempts = 0
    while attempts < 1600 or (events < longest * 0.9 and attempts < 1950):
        await asyncio.sleep(0.3)
        events, attempts = (await handle.describe()).history_length, len((await run.state()).attempts)
        longest = max(longest, events)
    world.stack.kill("worker")
    attempts = len((await run.state()).attempts)

    async def moved() -> bool:
        await asyncio.sleep(0.2)
        return len((await run.state()).attempts) > attempts

    # Half a core is one core shared with a spinner.
    cores = psutil.Process().cpu_affinity()
    worker = OtherWorker(world)
    await worker.start()
    spinner = psutil.Popen([sys.executable, "-c", "while True: pass"])
    try:
        began = time.monotonic()
        spinner.cpu_affinity(cores[:1])
        for thread in worker.process.threads():
            os.sched_setaffinity(thread.id, cores[:1])
        await until(moved, 300)
        print(
            f"{attempts} attempts, {events} events: moves {time.monotonic() - began:.1f} s after a worker is up"
        )
    finally:
        spinner.kill()
        worker.kill()


async def measure(stack: LocalStack, folder: Path) -> None:
    world = World(stack, await stack.connect(), folder)
    for trial in (large_write, looping_templates, long_replay):
        if trial.__name__ in sys.argv[1:] or not sys.argv[1:]:
            await trial(world)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as scratch,
        ScriptedModel() as model,
        LocalStack(Path(scratch), model) as stack,
    ):
        asyncio.run(measure(stack, Path(scratch)))
