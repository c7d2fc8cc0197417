"""`towpath demo`: everything is real but the model."""

import asyncio
import logging
import os
import shlex
import sys
import tempfile
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

from towpath.cli.output import say, show, tell
from towpath.client import Run
from towpath.contracts.errors import Refused
from towpath.contracts.state import State
from towpath.contracts.text import preview
from towpath.testing import LocalStack, Reply, Request, ScriptedModel, call, make_repo
from towpath.testing import say as reply
from towpath.workers.logs import configure_logging
from towpath.workers.settings import load_settings
from towpath.workers.worker import make_machine

TASK = "Make parse() add up all the units of a duration"
_LOOP = "    total = 0\n    for amount, unit in parts:\n        total = int(amount) * UNITS[unit]\n    return total"
_SLOW_TESTS = "sleep 2; python3 -m unittest"


def _fix(request: Request) -> Reply:
    if "sum()" in request.said:
        return call(
            "edit_file",
            path="durations.py",
            old=_LOOP,
            new="    return sum(int(amount) * UNITS[unit] for amount, unit in parts)",
        )
    return call("edit_file", path="durations.py", old="total = int", new="total += int")


def make_project(folder: Path) -> Path:
    project = {
        file.name.removesuffix(".txt"): file.read_bytes()
        for file in (files(__package__) / "project").iterdir()
    }
    return make_repo(folder / "durations", project)


def run_demo(as_json: bool) -> None:
    configure_logging(logging.ERROR)
    narrate = tell if as_json else say
    folder = Path(tempfile.mkdtemp(prefix="towpath-demo-"))
    repo = make_project(folder)
    narrate("The model in this demo is SCRIPTED, so there is no key and no bill.")
    narrate(
        "Temporal, Postgres, the worker, the tools, the checks and git are "
        f"real.\nThe project, with one failing test: {repo}"
    )
    environment = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    problem = asyncio.run(make_machine(load_settings(), folder, None)).sandbox.problem
    if problem:
        narrate(f"No sandbox works here ({problem}), so the script's few commands run without one.")
        environment["TOWPATH_SANDBOX"] = "none"
    with ScriptedModel() as model, LocalStack(folder, model, environment) as stack:
        model.on(
            TASK,
            call("bash", command="python3 -m unittest"),
            call("read_file", path="durations.py"),
            _fix,
            call("bash", command=_SLOW_TESTS),
            reply("parse() kept only the last unit. It now adds them up, and the tests pass."),
        )
        document = asyncio.run(_story(stack, repo, narrate))
    here = f"TOWPATH_HOME={shlex.quote(str(stack.home))} {shlex.quote(sys.executable)} -m towpath"
    narrate(
        f"\nTo see these runs on the review page:\n  {here} ui\nAfterwards, to stop what that starts:\n  {here} down"
    )
    show(document, "", as_json)


async def _story(stack: LocalStack, repo: Path, narrate: Callable[[str], None]) -> dict[str, Any]:
    async with await stack.connect() as client:
        narrate(f'\n$ towpath run fix --id demo --task "{TASK}"')
        run = await client.start("fix", repo=repo, task=TASK, id="demo")
        async for state in run.watch():
            if any(_SLOW_TESTS in progress.doing for progress in state.progress):
                break
        await asyncio.sleep(0.5)
        seen = await _recount(run, 0, narrate)
        stack.kill("worker")
        narrate("  *** kill -9 of the worker, in the middle of that command. Starting another. ***")
        await asyncio.to_thread(stack.up)
        first = await _finish(run, seen, narrate)
        asked = len(stack.model.requests)
        narrate(
            f"The model was called {asked} times for {first.attempts[0].turns} turns: the kill cost no call."
        )

        narrate('\n$ towpath fork demo --at code --turn 2 --message "Use sum()." --start')
        fork = await run.fork(at="code", turn=2, message="Use sum().", start=True, request_id="demo")
        second = await _finish(fork, 0, narrate)
        narrate(
            f"The fork kept the first 2 turns, and called the model {len(stack.model.requests) - asked} more times."
        )

        for one, state in ((fork, second), (run, first)):
            narrate(f"\nBranch {state.deliveries[0].branch} in {repo}:\n{(await one.diff()).rstrip()}")
        return first.model_dump(mode="json") | {"model": "scripted", "fork": second, "diff": await run.diff()}


async def _finish(run: Run, seen: int, narrate: Callable[[str], None]) -> State:
    state = await run.wait(120)
    await _recount(run, seen, narrate)
    if state.status != "succeeded":
        raise Refused(
            f"the demo's run is {state.status}: {state.error.message if state.error else state.waiting[0].summary}"
        )
    return state


async def _recount(run: Run, seen: int, narrate: Callable[[str], None]) -> int:
    async for line in run.logs(after=seen):
        seen = line.cursor
        if line.kind in ("call", "model") or (line.kind == "event" and line.text != "began"):
            narrate(
                f"  {line.attempt:9}{f'turn {line.turn}' if line.turn else '':7} {preview(line.text, 90)}"
            )
    return seen
