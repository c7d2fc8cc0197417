"""Towpath beside its peers, each on servers of the same kind: `make bench`."""

import asyncio
import contextlib
import itertools
import json
import statistics
import subprocess
import sys
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

import psutil

from benchmarks.rig import HERE, Rig, prompts, rig

TRIES = 3
_REST = 5
PYTHON = HERE.parent / ".peers/bin/python"
PEERS = {
    "bare": "bare SDK loop",
    "floor": "bare SDK loop, an activity a turn",
    "dbos": "pydantic-ai on DBOS",
    "langgraph": "LangGraph",
    "temporal": "pydantic-ai on Temporal",
}


class Failed(Exception):
    pass


class Contender(NamedTuple):
    made: Rig
    work: Any
    database: str = "postgres"


@contextlib.asynccontextmanager
async def peer(made, name):
    async with made.database() as database:
        await database.execute(f"create database {name}")
    socket = parse_qs(urlsplit(made.stack.endpoints.database_url).query)["host"][0]
    argv = [
        name,
        made.repo,
        f"postgresql://towpath@localhost/{name}?host={socket}",
        made.stack.endpoints.temporal_address,
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(
        PYTHON, "-P", HERE / "peers.py", *argv, env=made.stack.environment, **pipes
    )

    async def work(tasks):
        process.stdin.write(f"{json.dumps(tasks)}\n".encode())
        while not (line := (await process.stdout.readline()).decode()).startswith("RESULT"):
            assert line, f"{name} has died"
        if failures := json.loads(line.removeprefix("RESULT")):
            raise Failed(failures[0])

    try:
        await work(prompts(1, 3))
        yield work
    finally:
        process.kill()


async def stored(made, database):
    if database != "postgres":
        return (await made.rows("select pg_database_size($1::text)", database))[0][0]
    tables = (
        "select sum(pg_total_relation_size(oid)) from pg_class"
        " where relkind = 'r' and relnamespace = 'towpath'::regnamespace"
    )
    return int((await made.rows(tables))[0][0])


async def take_turns(contenders, runs, turns):
    """Give each contender's tries, or why it failed. They alternate, so that drift falls on all alike."""
    tries = {label: [] for label in contenders}
    failures = {}
    for _ in range(TRIES):
        for label, (made, work, database) in contenders.items():
            if label in failures:
                continue
            # Temporal is still tidying up after the last one.
            await asyncio.sleep(_REST)
            before = await stored(made, database)
            try:
                found = await made.timed(work, prompts(runs, turns))
            except Failed as failure:
                failures[label] = failure
                continue
            found.stored = await stored(made, database) - before
            tries[label].append(found)
    return {label: found for label, found in tries.items() if label not in failures}, failures


def median(tries, figure):
    return statistics.median(getattr(one, figure) for one in tries)


async def compare(contenders, runs, turns):
    tries, failures = await take_turns(contenders, runs, turns)
    for label, found in tries.items():
        print(
            f"{label}, {runs} x {turns}: {median(found, 'turn'):.1f} ms a turn",
            f"({min(one.turn for one in found):.1f} to {max(one.turn for one in found):.1f});",
            f"{median(found, 'before'):.2f} s before, {median(found, 'after'):.2f} s after;",
            f"{median(found, 'stored') / 1e6:.1f} MB in Postgres",
            flush=True,
        )
    for label, failure in failures.items():
        print(f"{label}, {runs} x {turns}: fails: {failure}", flush=True)


async def growth(ours, bare):
    for turns in (200, 2000):
        tries, _ = await take_turns({"ours": ours, "bare": bare}, 1, turns)
        first = tries["ours"][0]
        histories = await ours.made.histories(first.result[0])
        history = sum(event.ByteSize() for one in histories for event in one.events)
        print(
            f"Towpath, {turns} turns: {median(tries['ours'], 'turn'):.1f} ms a turn,",
            f"bare {median(tries['bare'], 'turn'):.1f}; {history / turns:.0f} B of history a turn;",
            f"stored {median(tries['ours'], 'stored') / first.bytes:.2f} times the transcript",
            flush=True,
        )


def cpu_seconds(process):
    """Count the process, its children that live, and those that have ended."""
    total = 0
    for one in [process, *process.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            total += sum(one.cpu_times()[:4])
    return total


async def slow_turns(made, runs=10, turns=20, delay=2):
    """Milliseconds that a turn adds to a slow model, and CPU time a turn. The latter includes set-up and ending."""
    parts = {part: made.stack.process(part) for part in ("worker", "temporal", "postgres")}
    before = {part: cpu_seconds(process) for part, process in parts.items()}
    await made.times()
    await made.towpath(prompts(runs, turns, delay=delay, tool="mixed", barrier=False))
    spent = {part: (cpu_seconds(process) - before[part]) / (runs * turns) for part, process in parts.items()}
    gaps = [
        following[0] - came - pause
        for seen in await made.times()
        for (came, _, pause), following in itertools.pairwise(seen[1:])
    ]
    return {name: seconds * 1000 for name, seconds in ({"added": statistics.mean(gaps)} | spent).items()}


async def realistic(made):
    tries = [await slow_turns(made) for _ in range(TRIES)]
    figures = (f"{name} {statistics.median(one[name] for one in tries):.0f}" for name in tries[0])
    print("Towpath, with a slow model, ms a turn:", ", ".join(figures), flush=True)


async def main(parts):
    async with rig() as ours, contextlib.AsyncExitStack() as peers:
        if "realistic" in parts:
            await realistic(ours)
        # On a stack of their own, so that Towpath's servers do not carry what the peers store.
        made = await peers.enter_async_context(rig())
        contenders = {"Towpath": Contender(ours, ours.towpath)}
        for name, label in PEERS.items():
            contenders[label] = Contender(made, await peers.enter_async_context(peer(made, name)), name)
        if "peers" in parts:
            await compare(contenders, 1, 200)
            await compare(contenders, 40, 10)
        if "growth" in parts:
            await growth(contenders["Towpath"], contenders[PEERS["bare"]])


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or ["realistic", "peers", "growth"]))
