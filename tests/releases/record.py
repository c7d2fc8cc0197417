"""Records what this version stores, for every later one to open: `make fixtures`."""

import asyncio
import base64
import gzip
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from temporalio.client import WorkflowHistory

import towpath
from tests.support.receiver import Receiver
from tests.support.world import CODE, Gate, World
from towpath.testing import Failure, LocalStack, ScriptedModel, call, git, in_turn, say

FOLDER = Path(__file__).with_name(towpath.__version__)
SCRATCH = Path(tempfile.gettempdir(), "towpath-fixtures")
URL = "https://git.example.test/app.git"
KEPT = {"attempts", "deliveries", "labels", "plan_id", "specs", "task", "usage"}
APPEND = call("bash", command="echo more >> a.txt")
HOLD = "{id: up, kind: shell, command: 'true', acquires: lab}"
RELEASE = "{id: down, kind: shell, command: 'true', releases: lab}"


def serve(repo, home):
    """So that nothing stored names a folder that a later test would need."""
    (home / ".gitconfig").write_text(f'[url "{repo}"]\ninsteadOf = {URL}\n')


async def record(stack):
    async with await stack.connect(database=False) as client:
        world, runs = World(stack, client, SCRATCH), []
        git(SCRATCH, "clone", "--bare", str(world.commit({"a.txt": "one\n"})), "app.git")
        git(world.repo, "bundle", "create", str(FOLDER / "app.bundle"), "--all")
        serve(SCRATCH / "app.git", SCRATCH / "home")

        gate = Gate(call("ask_user", question="Go on?"))
        world.model.on("", APPEND, gate, in_turn(Failure(404, "not_found_error"), say("done")))
        fan = "{id: fan, kind: map, over: [a, b], steps: [{id: w, kind: shell, command: 'touch {{ item }}'}]}"
        runs.append(
            run := await world.start(
                world.pipeline(HOLD, CODE, fan, "{id: gate, kind: approval, timeout: 1h}", RELEASE),
                id="story",
                repo=URL,
                labels={"team": "web"},
            )
        )
        await gate.arrival()
        await run.steer("Be brief.")
        gate.open()
        await run.answer((await world.settled(run, "waiting")).waiting[0].id, "yes")
        await world.settled(run, "failed")
        await run.resume()
        await run.approve((await world.settled(run, "waiting")).waiting[0].id)
        await world.settled(run)
        await run.diff()

        world.model.on("", APPEND, gate := Gate(say("done")))
        runs.append(fork := await run.fork(at="code", turn=1, request_id="cancelled"))
        await fork.resume()
        await gate.arrival()
        await fork.cancel()
        await world.settled(fork, "cancelled")
        gate.open()

        steps = [{"id": name, "title": name, "goal": "Go.", "acceptance_criteria": ["ok"]} for name in "ab"]
        world.model.on("", say("done"))
        world.model.on(
            "## Goal", call("submit_plan", plan={"title": "T", "summary": "S", "steps": steps}), say("done")
        )
        runs.append(planner := await client.plans.new("A goal", repo=URL, id="planner"))
        runs.append(
            await client.plans.run((await world.settled(planner)).plan_id, checks=["true"], id="execution")
        )
        await world.settled(runs[-1])

        edit = world.pipeline("{id: edit, kind: shell, command: 'echo {{ task }} >> a.txt'}")
        specs = "[{id: a, task: a}, {id: b, task: b}]"
        (SCRATCH / "chain.yaml").write_text(f"version: 1\npipeline: {edit.name}\nspecs: {specs}")
        runs.append(
            chain := await client.chains.start(SCRATCH / "chain.yaml", repo=URL, id="chain", checkpoints=True)
        )
        await world.settled(chain, "waiting")
        await chain.resume()
        await world.settled(chain)
        await chain.merge()
        runs.append(client.get("chain-b"))

        runs.append(
            waiting := await world.start(world.pipeline("{id: gate, kind: approval}"), id="open", repo=URL)
        )
        await world.settled(waiting, "waiting")
        await client.gc()
        states = {run.id: (await run.state()).model_dump(mode="json", include=KEPT) for run in runs}
        (FOLDER / "states.json").write_text(json.dumps(states, indent=1) + "\n")

        histories = [history for run in runs[:-1] for history in await world.histories(run)]
        histories = [one for one in histories if "/webhook/" not in one.workflow_id]
        histories.append(await client.temporal.get_workflow_handle(waiting.id).fetch_history())
        for kind in ("read", "milestone", "webhook", "gc"):
            async for one in client.temporal.list_workflows(f"WorkflowType = 'towpath.{kind}'", limit=1):
                histories.append(await client.temporal.get_workflow_handle(one.id).fetch_history())
        return histories


def anonymous(history: WorkflowHistory) -> str:
    text = json.dumps(history.to_json_dict(), separators=(",", ":"))
    text = re.sub(r'"stackTrace":"(?:[^"\\]|\\.)*"', '"stackTrace":""', text)
    return re.sub(r'"(identity|name)":"\d+@[^"]*"', r'"\1":"worker"', text) + "\n"


def dump(stack):
    program = Path(stack.process("postgres").exe()).with_name("pg_dump")
    options = ["--schema=towpath", "--inserts", "--no-owner", "--no-privileges"]
    text = subprocess.check_output([program, *options, stack.endpoints.database_url])
    # Without what only psql reads, or only a newer server.
    return re.sub(rb"(?m)^(\\|SET transaction_timeout).*\n", b"", text)


if __name__ == "__main__":
    for folder in (SCRATCH, FOLDER):
        shutil.rmtree(folder, ignore_errors=True)
    FOLDER.mkdir()
    with ScriptedModel() as model, Receiver() as receiver:
        settings = {
            "TOWPATH_TEMPORAL_CONFIG": "limit.historyCount.suggestContinueAsNew=100",
            "TOWPATH_WEBHOOK_URL": f"{receiver.url}/hook",
            "TOWPATH_WEBHOOK_SECRET": base64.b64encode(os.urandom(32)).decode(),
        }
        with LocalStack(SCRATCH, model, settings) as stack:
            recorded = asyncio.run(record(stack))
            (FOLDER / "towpath.sql.gz").write_bytes(gzip.compress(dump(stack), mtime=0))
    shutil.rmtree(SCRATCH)
    for number, history in enumerate(recorded):
        kind = history.events[0].workflow_execution_started_event_attributes.workflow_type.name
        (FOLDER / f"{number:02}-{kind.removeprefix('towpath.')}.json").write_text(anonymous(history))
