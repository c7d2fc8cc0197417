"""What the benchmarks share: the embedded stack, the instant model, and repositories to work on."""

import asyncio
import contextlib
import itertools
import json
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import httpx2

from tests.support.world import World, until
from towpath.testing import LocalStack

HERE = Path(__file__).parent
# The benchmark is about the loop, so no conversation may be compacted.
MODELS = {"claude-sonnet-5-6": {"price": {"input": 0.001, "output": 0.001}, "context_window": 10**9}}
READER = {
    ".towpath/pipelines/reader.yaml": "version: 1\nid: reader\nunverified: true\n"
    "steps: [{id: work, kind: agent, role: coder, max_turns: 100000}]"
}
_numbers = itertools.count()


def pages():
    """200 different files of 4 KB, cut from Python's own source so that they compress as real ones do."""
    text = "".join(
        file.read_text(errors="ignore")
        for file in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:60]
    )
    text = text.encode("ascii", "ignore").decode()
    return {f"page{number}.txt": text[number * 4096 : (number + 1) * 4096] for number in range(200)}


def prompts(count, turns, delay=0, tool="read_file", barrier=True):
    group = next(_numbers)
    return [f"SCRIPT|g{group}-{number}|{turns}|{delay}|{count * barrier}|{tool}|" for number in range(count)]


class Rig(World):
    async def times(self):
        """For each conversation since the last call, when each request came, its size and its delay."""
        async with httpx2.AsyncClient() as http:
            return list((await http.get(f"{self.model.url}/times")).json().values())

    async def towpath(self, tasks, **options):
        async def one(task):
            run = await self.start("reader", task=task, **options)
            # By Temporal's long poll, as the peer on Temporal waits.
            await self.client.temporal.get_workflow_handle(run.id).result()
            return run

        return await asyncio.gather(*map(one, tasks))

    async def timed(self, work, tasks):
        """Milliseconds a turn from the second to the last, and seconds before and after those."""
        await self.times()
        began, result = time.time(), await work(tasks)
        ended, seen = time.time(), await self.times()
        first, last = min(one[1][0] for one in seen), max(one[-1][0] for one in seen)
        turn = (last - first) * 1000 / sum(len(one) - 2 for one in seen)
        return SimpleNamespace(
            turn=turn, before=first - began, after=ended - last, bytes=seen[0][-1][1], result=result
        )


@contextlib.asynccontextmanager
async def rig(**environment):
    with tempfile.TemporaryDirectory(prefix="towpath-bench-") as scratch, contextlib.ExitStack() as cleanup:
        folder = Path(scratch)
        cleanup.callback(subprocess.Popen([sys.executable, HERE / "model.py", folder / "port"]).kill)
        port = await until(lambda: (folder / "port").exists() and (folder / "port").read_text())
        model = SimpleNamespace(url=f"http://127.0.0.1:{port}", key="no-key")
        stack = cleanup.enter_context(
            LocalStack(folder, model, {"TOWPATH_MODELS": json.dumps(MODELS)} | environment)
        )
        async with await stack.connect() as client:
            made = Rig(stack, client, folder)
            made.commit(pages() | READER)
            await made.towpath(prompts(1, 3))
            yield made
