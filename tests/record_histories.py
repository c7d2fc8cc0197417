"""Records the histories that CI replays: `make histories`. A released one is never replaced, only added to."""

import asyncio
import json
import re
import shutil
import tempfile
from pathlib import Path

from temporalio.client import WorkflowHistory

from tests.world import CODE, Gate, World
from towpath.testing import Failure, LocalStack, ScriptedModel, call, in_turn, say

FOLDER = Path(__file__).with_name("histories")
SCRATCH = Path(tempfile.gettempdir(), "towpath-histories")
APPEND = call("bash", command="echo more >> a.txt")


async def record(stack):
    async with await stack.connect(database=False) as client:
        world, runs = World(stack, client, SCRATCH), []

        gate = Gate(call("ask_user", question="Go on?"))
        world.model.on("", APPEND, gate, in_turn(Failure(404, "not_found_error"), say("done")))
        fan = "{id: fan, kind: map, over: [a, b], steps: [{id: w, kind: shell, command: 'touch {{ item }}'}]}"
        runs.append(
            run := await world.start(
                world.pipeline(CODE, fan, "{id: gate, kind: approval, timeout: 1h}"), id="story"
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
        runs.append(planner := await client.plans.new("A goal", repo=world.repo, id="planner"))
        runs.append(
            await client.plans.run((await world.settled(planner)).plan_id, checks=["true"], id="execution")
        )
        await world.settled(runs[-1])

        edit = world.pipeline("{id: edit, kind: shell, command: 'echo {{ task }} >> a.txt'}")
        specs = "[{id: a, task: a}, {id: b, task: b}]"
        (SCRATCH / "chain.yaml").write_text(f"version: 1\npipeline: {edit.name}\nspecs: {specs}")
        runs.append(
            chain := await client.chains.start(
                SCRATCH / "chain.yaml", repo=world.repo, id="chain", checkpoints=True
            )
        )
        await world.settled(chain, "waiting")
        await chain.resume()
        await world.settled(chain)
        await chain.merge()
        runs.append(client.get("chain-b"))

        histories = [history for run in runs for history in await world.histories(run)]
        for kind in ("read", "milestone"):
            async for one in client.temporal.list_workflows(f"WorkflowType = 'towpath.{kind}'", limit=1):
                histories.append(await client.temporal.get_workflow_handle(one.id).fetch_history())
        return histories


def anonymous(history: WorkflowHistory) -> str:
    text = json.dumps(history.to_json_dict(), separators=(",", ":"))
    text = re.sub(r'"stackTrace":"(?:[^"\\]|\\.)*"', '"stackTrace":""', text)
    return re.sub(r'"(identity|name)":"\d+@[^"]*"', r'"\1":"worker"', text) + "\n"


if __name__ == "__main__":
    shutil.rmtree(SCRATCH, ignore_errors=True)
    short = {"TOWPATH_TEMPORAL_CONFIG": "limit.historyCount.suggestContinueAsNew=100"}
    with ScriptedModel() as model, LocalStack(SCRATCH, model, short) as stack:
        recorded = asyncio.run(record(stack))
    shutil.rmtree(SCRATCH)
    FOLDER.mkdir(exist_ok=True)
    for old in FOLDER.glob("unreleased-*.json"):
        old.unlink()
    for number, history in enumerate(recorded):
        kind = history.events[0].workflow_execution_started_event_attributes.workflow_type.name
        (FOLDER / f"unreleased-{number:02}-{kind.removeprefix('towpath.')}.json").write_text(
            anonymous(history)
        )
