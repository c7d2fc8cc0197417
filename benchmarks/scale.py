"""Large repositories, many runs, and the command line: `make bench NAME=scale`."""

import asyncio
import itertools
import json
import statistics
import subprocess
import sys
import sysconfig
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks.rig import READER, pages, prompts, rig
from tests.support import review_page
from tests.support.browser import page
from tests.support.world import until
from towpath.testing import make_repo

TRIES = 3


async def first_call(made, begin):
    """Seconds from asking for a run to its first model call."""
    await made.times()
    began, run = time.time(), await begin()
    await made.settled(run)
    return (await made.times())[0][0][0] - began, run


async def starts(made, repo, size):
    def start(turns):
        task = prompts(1, turns, tool="write_file", barrier=False)[0]
        return made.start("reader", task=task, repo=repo)

    cold, source = await first_call(made, lambda: start(2))
    warm = [(await first_call(made, lambda: start(0)))[0] for _ in range(TRIES)]
    forks = [
        (await first_call(made, lambda: source.fork(at="work", turn=2, start=True)))[0] for _ in range(TRIES)
    ]
    print(
        f"{size} files: first call {cold:.2f} s cold,",
        f"{statistics.median(warm):.2f} warm, {statistics.median(forks):.2f} forked",
    )


async def repository(size):
    files = {
        f"src/{number // 50}/{number}.py": f"# {number}\n" + "value = 1\n" * 200 for number in range(size)
    }
    async with rig() as made:
        repo = make_repo(made.folder / "large", files | pages() | READER)
        await starts(made, repo, size)
        tries = defaultdict(list)
        for _, tool in itertools.product(range(TRIES), ("read_file", "write_file", "bash")):
            tries[tool].append(await made.timed(partial(made.towpath, repo=repo), prompts(1, 21, tool=tool)))
    for tool, found in tries.items():
        turn, before = (statistics.median(getattr(one, key) for one in found) for key in ("turn", "before"))
        print(
            f"{size} files: a turn with {tool} {turn:.0f} ms;",
            f"the first, with its checkout, ends at {before:.1f} s",
            flush=True,
        )


async def active(made):
    worker, peak = made.stack.process("worker"), 0
    work = asyncio.create_task(made.timed(made.towpath, prompts(200, 10, delay=2)))
    while not (await asyncio.wait([work], timeout=0.2))[0]:
        peak = max(peak, worker.memory_info().rss)
    found = work.result()
    print(
        f"200 active runs: {peak / 2**20:.0f} MiB at most;",
        f"{found.turn / 5:.2f} s a turn; all under way in {found.before:.0f} s",
    )


async def seconds_of(program, *arguments):
    began = time.monotonic()
    await asyncio.to_thread(program, *arguments, check=True)
    return time.monotonic() - began


async def command(made, *arguments):
    return statistics.median([await seconds_of(made.stack.cli, *arguments) for _ in range(5)])


async def commands():
    imports = "import gc, os; gc.disable(); import typer, temporalio.client, temporalio.contrib.pydantic; os._exit(0)"
    cases = {
        "importing typer, pydantic and Temporal's client": (subprocess.run, [sys.executable, "-c", imports])
    }
    async with rig() as made:
        (run,) = await made.towpath(prompts(1, 3))
        gate = made.pipeline("{id: gate, kind: approval}")
        for _ in range(50):
            await made.finish(gate, "waiting")
        cases["--help"] = (made.stack.cli, "--help")
        cases["show"] = (made.stack.cli, "show", run.id)
        cases["a page of inbox"] = (made.stack.cli, "inbox", "--limit", "50")
        tries = [{name: await seconds_of(*case) for name, case in cases.items()} for _ in range(9)]
    for name in cases:
        print(f"{name}: {statistics.median(one[name] for one in tries):.2f} s", flush=True)


async def waiting(made, count=5000):
    gate, numbers, began = made.pipeline("{id: gate, kind: approval}"), iter(range(count)), time.monotonic()

    async def starter():
        for number in numbers:
            await made.start(gate, task=f"ticket {number}")

    async def all_wait():
        await asyncio.sleep(1)
        return (await made.client.temporal.count_workflows("TowpathStatus = 'waiting'")).count >= count

    await asyncio.gather(*(starter() for _ in range(12)))
    await until(all_wait, 600)
    worker, made_in = made.stack.process("worker"), time.monotonic() - began
    connections = await made.rows("select from pg_stat_activity where application_name = 'towpath'")
    locks = await made.rows("select from pg_locks where locktype = 'advisory'")
    print(
        f"{count} waiting runs, made in {made_in:.0f} s: {len(worker.children())} child processes,",
        f"{len(connections)} pooled connections, {len(locks)} locks,",
        f"{worker.num_fds()} descriptors, {worker.memory_info().rss / 2**20:.0f} MiB",
    )
    assert len(json.loads(made.stack.cli("inbox", "--json").stdout)["waiting"]) == count
    print(
        f"inbox {await command(made, 'inbox'):.2f} s; with --json {await command(made, 'inbox', '--json'):.2f} s"
    )
    began = time.monotonic()
    assert len(await made.client.inbox(limit=50)) == 50
    print(
        f"its first page: {time.monotonic() - began:.2f} s in the SDK,",
        f"{await command(made, 'inbox', '--limit', '50'):.2f} s as a command",
    )
    await opening(made, "")


async def opening(made, *paths):
    """Seconds until a browser has loaded each page: the first time, and the median of five more."""
    with review_page.command(made) as link:
        async with page() as shown:
            for path in paths:
                times = []
                for _ in range(6):
                    began = time.monotonic()
                    assert (await shown.goto(link + path)).ok
                    await shown.evaluate("new Promise(requestAnimationFrame)")
                    times.append(time.monotonic() - began)
                print(
                    f"the page /{path}: {times[0]:.2f} s at first, then {statistics.median(times[1:]):.2f} s",
                    flush=True,
                )


async def large_pages(made):
    (long,) = await made.towpath(prompts(1, 1000))
    source = Path(sysconfig.get_path("stdlib"), "argparse.py").read_text()[20_000:23_000]
    write = "for n in $(seq 300); do cp source new$n.py; done"
    made.commit({"source": source})
    await made.finish(
        made.pipeline(f"{{id: a, kind: shell, command: '{write}'}}", "{id: b, kind: approval}"),
        "waiting",
        id="wide",
    )
    await opening(made, f"runs/{long.id}", f"runs/{long.id}/attempt?at=work&turn=990", "runs/wide")


async def alone(part):
    async with rig() as made:
        await part(made)


PARTS = {
    "pages": partial(alone, large_pages),
    "commands": commands,
    "6000": partial(repository, 6000),
    "60000": partial(repository, 60_000),
    "active": partial(alone, active),
    "waiting": partial(alone, waiting),
}


async def main(parts):
    for part in parts:
        await PARTS[part]()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or PARTS))
