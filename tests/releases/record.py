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

from temporalio import activity
from temporalio.client import WorkflowHistory
from temporalio.worker import Worker

import towpath
from tests.support import plans
from tests.support.github import GitHub
from tests.support.pictures import picture
from tests.support.receiver import Receiver
from tests.support.world import CODE, Gate, World, until
from towpath.contracts import names
from towpath.testing import Failure, LocalStack, ScriptedModel, call, git, in_turn, say

FOLDER = Path(__file__).with_name(towpath.__version__)
SCRATCH = Path(tempfile.gettempdir(), "towpath-fixtures")
URL = "https://git.example.test/app.git"
KEPT = {"attempts", "deliveries", "labels", "plan_id", "specs", "task", "usage"}
APPEND = call("bash", command="echo more >> a.txt")
HOLD = "{id: up, kind: shell, command: 'true', acquires: lab}"
RELEASE = "{id: down, kind: shell, command: 'true', releases: lab}"
WORKFLOWS = {value for name, value in vars(names).items() if name.endswith("_WORKFLOW")}


def serve(repo, home):
    """So that nothing stored names a folder that a later test would need."""
    (home / ".gitconfig").write_text(f'[url "{repo}"]\ninsteadOf = {URL}\n')


@activity.defn
async def charge(given: dict) -> dict:
    return {"paid": True}


async def use_a_service(world):
    """Give a tenant's run that has an image and calls an activity. Then bisect it, export it and import it."""
    client = world.client
    await client.tenants.set("acme", max_cost=100, per="day", max_runs=2)
    world.model.on("", APPEND, say("done"))
    pipeline = world.pipeline(CODE, "{id: charge, kind: activity, activity: charge, task_queue: billing}")
    async with Worker(client.temporal, task_queue="billing", activities=[charge]):
        await world.finish(pipeline, id="tenants", repo=URL, tenant="acme", attach=[picture()])
    await world.run.bisect("! grep more a.txt")
    await client.import_run(await world.run.export(SCRATCH / "run.towpath"), repo=URL)
    return world.run


async def evaluate(world):
    world.commit({"lib.py": "A = 0\n", "tests/test_a.py": ""})
    world.commit({"lib.py": "A = 1\n", "tests/test_a.py": "import lib\nassert lib.A == 1\n"})
    git(world.repo, "push", str(SCRATCH / "app.git"), "HEAD:refs/heads/later")
    made = await world.client.evals.init(
        URL, base="later", checks=["PYTHONPATH=. python3 -B tests/test_a.py"]
    )
    world.model.on("", call("write_file", path="lib.py", content="A = 1\n"), say("done"))
    await world.client.evals.wait(
        await world.client.evals.start(made.suite, pipelines=["baseline"], id="scores")
    )


async def watch(world, github):
    """Have a watch turn an issue into a pull request."""
    github.serve(SCRATCH / "app.git")
    github.give_token(SCRATCH / "home/.gitconfig", github.token)
    world.model.on("", APPEND, say("done"))
    github.open_issue("Add a line", labelled_by="ada")
    started = await world.client.watches.start(github.repo, label="towpath", pipeline="agent:coder", poll=2)
    await until(lambda: github.pulls and "/pull/" in str(github.notes))
    await world.client.watches.stop(started.id)
    serve(SCRATCH / "app.git", SCRATCH / "home")


async def record(stack, github):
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

        for name in "ab":
            world.model.on(f"STEP {name}.", call("write_file", path=name, content="new\n"), say("done"))
        world.model.on(plans.PLANNER, plans.submit(plans.step("a"), plans.step("b")), say("done"))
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

        runs.append(await use_a_service(world))
        await evaluate(world)
        await watch(world, github)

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
        for kind in sorted(WORKFLOWS - set(map(kind_of, histories))):
            async for one in client.temporal.list_workflows(f"WorkflowType = '{kind}'", limit=1):
                histories.append(await client.temporal.get_workflow_handle(one.id).fetch_history())
        return histories


def kind_of(history):
    return history.events[0].workflow_execution_started_event_attributes.workflow_type.name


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
    with ScriptedModel() as model, Receiver() as receiver, GitHub() as github:
        settings = {
            "TOWPATH_TEMPORAL_CONFIG": "limit.historyCount.suggestContinueAsNew=100",
            "TOWPATH_ACTIVITIES": "billing/charge",
            "TOWPATH_FORGES": json.dumps({GitHub.host: github.url}),
            "TOWPATH_WEBHOOK_URL": f"{receiver.url}/hook",
            "TOWPATH_WEBHOOK_SECRET": base64.b64encode(os.urandom(32)).decode(),
        }
        with LocalStack(SCRATCH, model, settings) as stack:
            recorded = asyncio.run(record(stack, github))
            (FOLDER / "towpath.sql.gz").write_bytes(gzip.compress(dump(stack), mtime=0))
    shutil.rmtree(SCRATCH)
    for number, history in enumerate(recorded):
        (FOLDER / f"{number:02}-{kind_of(history).removeprefix('towpath.')}.json").write_text(
            anonymous(history)
        )
