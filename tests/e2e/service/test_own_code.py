"""A service's own activities, tools and workflows."""

import asyncio
import contextlib
import json
import secrets
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pydantic
import pytest
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.exceptions import ActivityError, ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

import towpath
from tests.support.world import outcomes, until
from towpath.contracts.chains import ChainRequest
from towpath.contracts.requests import PipelineFile
from towpath.testing import call, say

EXAMPLE = Path(__file__).parents[3] / "examples/own-workflow/app.py"
CHARGE = """
    id: charge
    kind: activity
    activity: charge
    task_queue: billing
    with: {task: "{{ task }}", cents: "{{ 40 + 2 }}"}
    outcomes: {declined: not output.paid}
    next: {ok: end, declined: declined, fail: broke}
"""
ENDS = ("{id: declined, kind: end}", "{id: broke, kind: end}")


class Billing:
    def __init__(self):
        self.calls, self.go, self.cancelled = [], asyncio.Event(), False

    @activity.defn
    async def charge(self, given: dict) -> dict:
        self.calls.append((given, activity.info().priority.fairness_key))
        if given["task"] == "break":
            raise ApplicationError("the card is unknown", type="NoCard", non_retryable=True)
        try:
            while given["task"] == "hold" and not self.go.is_set():
                activity.heartbeat()
                await asyncio.sleep(0.1)
        except asyncio.CancelledError:
            self.cancelled = True
            raise
        return {"paid": given["task"] != "decline"}


@contextlib.asynccontextmanager
async def billing_for(world):
    billing = Billing()
    temporal = await Client.connect(world.stack.endpoints.temporal_address)
    options = {"default_heartbeat_throttle_interval": timedelta(seconds=0.2)}
    async with Worker(temporal, task_queue="billing", activities=[billing.charge], **options):
        yield billing


@pytest.mark.journey
async def test_a_step_calls_an_activity_routes_on_its_result_and_is_recorded(world):
    pipeline = world.pipeline(CHARGE, *ENDS)
    async with billing_for(world) as billing:
        assert outcomes(await world.finish(pipeline, task="break")) == ["charge@1 fail", "broke@1 ok"]
        assert (await world.run.output("charge")).output == {
            "type": "NoCard",
            "message": "the card is unknown",
        }
        assert outcomes(await world.finish(pipeline, task="decline"))[0] == "charge@1 declined"
        assert outcomes(await world.finish(pipeline, task="pay", tenant="acme")) == ["charge@1 ok"]
        assert billing.calls[-1] == ({"task": "pay", "cents": 42}, "acme")
        assert '{"paid": true}' in await world.log_of(world.run) and "paid" in await world.run.report()
        await world.settled(await world.run.rerun())
        assert len(billing.calls) == 3 and await world.divergences(world.run) == []

        held = await world.start(pipeline, task="hold")
        await until(lambda: len(billing.calls) == 4)
        await held.cancel()
        await until(lambda: billing.cancelled)


async def test_only_listed_activities_are_called_and_a_queue_with_no_worker_is_named(world):
    for name in ("task_queue: payroll, activity: charge", "task_queue: billing, activity: remove_runs"):
        with pytest.raises(towpath.Refused) as refusal:
            await world.start(world.pipeline(f"{{id: a, kind: activity, {name}}}"))
        assert refusal.value.code == "not_allowed"
    alone = world.pipeline("{id: a, kind: activity, task_queue: billing, activity: charge, timeout: 1}")
    assert 'no worker on the task queue "billing"' in (await world.finish(alone, "failed")).error.message


async def test_an_activity_is_called_once_although_the_worker_is_killed_meanwhile(breakable):
    world = breakable
    await world.reconfigure(TOWPATH_ACTIVITIES="billing/charge")
    async with billing_for(world) as billing:
        run = await world.start(world.pipeline(CHARGE, *ENDS), task="hold")
        await until(lambda: billing.calls)
        world.stack.kill("worker")
        await world.up()
        billing.go.set()
        assert outcomes(await world.settled(run)) == ["charge@1 ok"] and len(billing.calls) == 1

        billing.go.clear()
        run = await world.start(world.pipeline(CHARGE, *ENDS), task="hold")
        await until(lambda: len(billing.calls) == 2)
        world.stack.kill("worker")
        await run.cancel()
        await world.up()
        await until(lambda: billing.cancelled)


async def test_the_example_runs_a_pipeline_from_its_own_workflow_with_its_own_tool_and_activity(breakable):
    world = breakable
    await world.up(worker=False)
    world.model.on(
        "Fix ticket 42",
        call("read_ticket", number=42),
        lambda request: call("write_file", path="a.txt", content=f"TODO {request.results[-1]}"),
        say("done"),
    )
    world.model.on("Leave no TODO", call("write_file", path="a.txt", content="hello\n"), say("done"))
    environment = world.stack.environment | {
        "TEMPORAL_ADDRESS": world.stack.endpoints.temporal_address,
        "TOWPATH_DATABASE_URL": world.stack.endpoints.database_url,
        "TOWPATH_ACTIVITIES": "service/*",
    }
    argv = [sys.executable, EXAMPLE, world.project(checks=["grep hello a.txt"]), "42"]
    done = await asyncio.to_thread(
        subprocess.run, argv, env=environment, capture_output=True, text=True, timeout=150
    )
    assert "\nsucceeded\n" in done.stdout, done.stderr[-3000:]
    state = await world.client.get("ticket-42-fix").state()
    assert "policy@1 objected" in outcomes(state) and world.delivered(state, "a.txt") == "hello"


async def test_functions_are_tools_that_know_their_caller(world, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "TOWPATH_DOWNLOADS"):
        monkeypatch.setenv(name, world.stack.environment[name])
    monkeypatch.setenv("TOWPATH_HOME", str(world.folder / "home"))
    callers = []

    class Line(pydantic.BaseModel):
        cents: int

    def refund(lines: list[Line], caller: towpath.ToolContext, json: bool = False) -> dict:
        """Refund these lines."""
        callers.append(caller)
        if not lines:
            raise towpath.Refused("nothing to refund")
        return {"refunded": 1 / lines[0].cents}

    given = ([{"cents": 4}], [{"cents": "many"}], [], [{"cents": 0}])
    world.model.on("", *(call("refund", lines=lines) for lines in given), say("done"))
    plugin = towpath.Plugin(
        database_url=world.stack.endpoints.database_url, task_queue="tools", tools=[refund]
    )
    temporal = await Client.connect(world.stack.endpoints.temporal_address)
    async with Worker(temporal, task_queue="theirs", activities=[Billing().charge], plugins=[plugin]):
        run = await towpath.Client(temporal, task_queue="tools").start(
            world.role("tools: [refund]"),
            repo=world.commit({"a": ""}),
            task="t",
            tenant="acme",
            labels={"a": "b"},
        )
        await world.settled(run)
    paid, wrong, refused, broken = world.model.requests[-1].results
    assert paid == '{"refunded":0.25}' and "lines.0.cents" in wrong and refused == "nothing to refund"
    assert broken == "The tool failed (ZeroDivisionError)."
    assert {(one.run, one.tenant, one.labels["a"]) for one in callers} == {(run.id, "acme", "b")}
    assert len({one.key for one in callers}) == 3


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("def tool(a): 'Does it.'", "needs a type"),
        ("def tool(a: int): pass", "needs a docstring"),
        ("def tool(a: type(open)): 'Does it.'", "JSON cannot carry"),
        ("def bash(a: int): 'Does it.'\ntool = bash", "cannot have the name"),
    ],
)
def test_a_function_that_cannot_be_a_tool_is_refused_at_once(source, complaint):
    exec(source, found := {})
    with pytest.raises(towpath.InvalidInput, match=complaint):
        towpath.Plugin(database_url="postgresql://", tools=[found["tool"]])


@workflow.defn
class RunsAChain:
    @workflow.run
    async def run(self, request: dict) -> list[str]:
        run = await towpath.start_child_run(
            ChainRequest(**request), id=f"{workflow.info().workflow_id}-chain"
        )
        heard = []
        while not (state := await run.wait()).ended:
            (wait,) = state.waiting
            heard.append(wait.kind)
            if wait.kind == "checkpoint":
                await run.resume()
                continue
            try:
                await run.approve(wait.id)
            except ActivityError as refusal:
                heard.append(refusal.cause.type)
            await run.answer(wait.id, "because")
        return [*heard, state.status]


async def test_a_workflow_hears_of_a_chains_waits_and_its_specs_and_closes_them(world):
    chain = {"version": 1, "specs": [{"id": name, "task": "t"} for name in "ab"]}
    request = ChainRequest(
        file=PipelineFile.of("chain.json", json.dumps(chain)),
        pipeline=PipelineFile.of(
            "p.yaml", world.pipeline("{id: ask, kind: question, prompt: Why}").read_text()
        ),
        repo=str(world.commit({"a": ""})),
        checkpoints=True,
    )
    temporal = await Client.connect(world.stack.endpoints.temporal_address)
    options = {"workflows": [RunsAChain], "workflow_runner": UnsandboxedWorkflowRunner()}
    async with Worker(temporal, task_queue="theirs", **options):
        heard = await temporal.execute_workflow(
            RunsAChain.run, request.model_dump(mode="json"), id=secrets.token_hex(4), task_queue="theirs"
        )
    assert heard == ["question", "wrong_action", "checkpoint", "question", "wrong_action", "succeeded"]


async def test_a_wait_that_expires_is_escalated_or_else_is_an_error_as_before(world):
    def pipeline(outcome):
        team = f"{{id: team, kind: approval, timeout: 0.2, next: {{ok: end, {outcome}: lead}}}}"
        return world.pipeline(team, "{id: lead, kind: approval}")

    for outcome in ("expired", "error"):
        run = await world.start(pipeline(outcome))
        async for event in run.events():
            if event.type == "waiting" and event.wait.step == "lead":
                break
        assert outcomes(await run.state())[0] == f"team@1 {outcome}"
    with pytest.raises(towpath.InvalidInput, match="never expires"):
        await world.start(world.pipeline("{id: a, kind: approval, next: {expired: end}}"))
