"""Towpath beside its peers, on the same servers: `make bench`."""

import asyncio
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
from urllib.parse import parse_qs, urlsplit

import psutil

from benchmarks.rig import HERE, prompts, rig
from tests.support.releases import install_first_release

TRIES = 3
PYTHON = HERE.parent / ".peers/bin/python"
PEERS = {
    "bare": "bare SDK loop",
    "dbos": "pydantic-ai on DBOS",
    "langgraph": "LangGraph",
    "temporal": "pydantic-ai on Temporal",
}


class Failed(Exception):
    pass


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


async def medians(made, work, runs, turns, database, tries=TRIES):
    before = await stored(made, database)
    found = [await made.timed(work, prompts(runs, turns)) for _ in range(tries)]
    figures = {
        key: statistics.median(getattr(one, key) for one in found) for key in ("turn", "before", "after")
    }
    grown = (await stored(made, database) - before) / tries
    return figures | {
        "stored": grown,
        "transcript": found[0].bytes,
        "runs": found[0].result,
        "all": [one.turn for one in found],
    }


async def compare(made, label, work, database):
    for runs, turns in ((1, 200), (40, 10)):
        try:
            found = await medians(made, work, runs, turns, database)
        except Failed as failure:
            print(f"{label}, {runs} x {turns}: fails: {failure}", flush=True)
            continue
        print(
            f"{label}, {runs} x {turns}: {found['turn']:.1f} ms a turn",
            f"({min(found['all']):.1f} to {max(found['all']):.1f});",
            f"{found['before']:.2f} s before, {found['after']:.2f} s after; {found['stored'] / 1e6:.1f} MB in Postgres",
            flush=True,
        )


async def growth(made, label, bare):
    for turns in (200, 2000):
        ours = await medians(made, made.towpath, 1, turns, "postgres")
        floor = (await medians(made, bare, 1, turns, "bare"))["turn"]
        history = sum(
            event.ByteSize() for one in await made.histories(ours["runs"][0]) for event in one.events
        )
        print(
            f"{label}, {turns} turns: {ours['turn']:.1f} ms a turn, bare {floor:.1f};",
            f"{history / turns:.0f} B of history a turn;",
            f"stored {ours['stored'] / ours['transcript']:.2f} times the transcript",
            flush=True,
        )


def cpu_seconds(process):
    """Count the process, its children that live, and those that have ended."""
    total = 0
    for one in [process, *process.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            total += sum(one.cpu_times()[:4])
    return total


async def realistic(made, label, runs=10, turns=20, delay=2):
    """A slow model, and a command that writes in every other turn. The CPU time includes set-up and ending."""
    parts = {part: made.stack.process(part) for part in ("worker", "temporal", "postgres")}
    before = {part: cpu_seconds(process) for part, process in parts.items()}
    await made.times()
    await made.towpath(prompts(runs, turns, delay=delay, tool="mixed", barrier=False))
    spent = {part: cpu_seconds(process) - before[part] for part, process in parts.items()}
    gaps = [(seen[-1][0] - seen[1][0]) / (len(seen) - 2) for seen in await made.times()]
    print(
        f"{label}, {runs} x {turns} with a {delay} s model:",
        f"a turn adds {(statistics.mean(gaps) - delay) * 1000:.0f} ms; CPU ms a turn:",
        ", ".join(f"{part} {seconds * 1000 / (runs * turns):.0f}" for part, seconds in spent.items()),
        flush=True,
    )


async def main(parts):
    async with rig() as made, peer(made, "bare") as bare:
        if "realistic" in parts:
            await realistic(made, "Towpath")
        if "peers" in parts:
            await compare(made, "Towpath", made.towpath, "postgres")
            for name, label in PEERS.items():
                async with contextlib.nullcontext(bare) if name == "bare" else peer(made, name) as work:
                    await compare(made, label, work, name)
        if "growth" in parts:
            await growth(made, "Towpath", bare)
    if "0.1.0" in parts:
        with tempfile.TemporaryDirectory() as folder:
            # By default 0.1.0 puts quick turns into one activity, which a real model never allows.
            async with rig(PYTHONPATH=install_first_release(folder), TOWPATH_BATCH_SECONDS="0") as made:
                await realistic(made, "Towpath 0.1.0")
                await compare(made, "Towpath 0.1.0", made.towpath, "postgres")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or ["realistic", "peers", "growth", "0.1.0"]))
