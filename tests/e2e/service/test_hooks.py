"""What a service builds on: events, webhooks, traces, metrics, encryption, marks and the plugin."""

import asyncio
import base64
import json
import os
import socket

import httpx2
import pytest
from standardwebhooks import Webhook
from temporalio import activity
from temporalio.client import Client

import towpath
from tests.support.receiver import Receiver
from tests.support.world import CODE, until
from tests.surfaces.test_docs import examples
from towpath.contracts import Notification
from towpath.testing import Failure, call, in_turn, say

GATE = "{id: gate, kind: approval}"


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


async def test_a_watched_worker_signs_webhooks_traces_counts_and_encrypts(breakable, receiver, monkeypatch):
    world, secret = breakable, base64.b64encode(os.urandom(32)).decode()
    world.stack.environment |= {
        "TOWPATH_WEBHOOK_URL": f"{receiver.url}/hook",
        "TOWPATH_WEBHOOK_SECRET": secret,
        "TOWPATH_METRICS_ADDRESS": (metrics := free_address()),
        "TOWPATH_HEALTH_ADDRESS": (health := free_address()),
        "TOWPATH_ENCRYPTION_KEYS": (keys := f"new:{secret},old:{base64.b64encode(bytes(32)).decode()}"),
        "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
        "OTEL_BSP_SCHEDULE_DELAY": "100",
    }
    await world.up()
    world.model.on("", in_turn(Failure(), call("bash", command="echo CONFIDENTIAL > b")), say("CONFIDENTIAL"))
    start = ("run", world.pipeline(CODE, GATE), "--repo", world.commit({"a": ""}), "--task", "CONFIDENTIAL")
    state = await world.cli(*start, "--label", "team=web", "--json", code=3)
    with pytest.raises(towpath.Refused, match='key "new"'):
        await world.client.get(state["id"]).state()
    monkeypatch.setenv("TOWPATH_ENCRYPTION_KEYS", keys)
    async with towpath.Client(await Client.connect(world.stack.endpoints.temporal_address)) as client:
        await (run := client.get(state["id"])).reject(state["waiting"][0]["id"], "CONFIDENTIAL")
        events, report = [event async for event in run.events()], await run.report()

    await until(lambda: len(receiver.hooks) == 3)
    sent = [
        Notification.model_validate(Webhook(secret).verify(body, headers)) for headers, body in receiver.hooks
    ]
    assert sorted(one.event.type for one in sent) == ["ended", "waiting", "waiting"] and sent[0].labels == {
        "team": "web"
    }
    assert {one.event.id for one in sent} == {one.id for one in events if one.type in ("waiting", "ended")}

    stored = b"".join(event.SerializeToString() for one in await world.histories(run) for event in one.events)
    assert b"binary/encrypted" in stored and b"CONFIDENTIAL" not in stored

    (tool,) = await until(lambda: [span for span in receiver.spans if span.name == "tool bash"])
    turn = await until(lambda: [span for span in receiver.spans if span.name == "turn"])
    assert "gen_ai.usage.input_tokens" in {one.key for span in turn for one in span.attributes}
    assert {one.key: one.value.string_value for one in tool.attributes}["gen_ai.tool.name"] == "bash"
    names = {span.name for span in receiver.spans if span.trace_id == tool.trace_id}
    assert {
        "StartWorkflow:towpath.pipeline",
        "RunWorkflow:towpath.attempt",
        "turn",
    } <= names and tool.trace_id.hex() in report

    async with httpx2.AsyncClient() as http:
        text = (await http.get(f"http://{metrics}/metrics")).text
        assert (await http.get(f"http://{health}/ready")).status_code == 200
    for name in ("turns", "tokens", "cost_microdollars", "waits", "provider_retries", "runs_ended"):
        assert f"towpath_{name}_total{{" in text
    assert "towpath_stalled_runs{" in text


async def test_events_come_in_order_through_an_outage_and_again_from_any_cursor(breakable):
    world, seen = breakable, []
    state = await world.finish(world.pipeline(GATE), "waiting")

    async def listen():
        async for event in world.run.events():
            seen.append(event)

    listening = asyncio.create_task(listen())
    await until(lambda: len(seen) == 3)
    world.stack.kill("temporal")
    await world.up()
    await world.run.approve(state.waiting[0].id, by="ada")
    await listening
    assert [one.type for one in seen] == [
        "started",
        "attempt_began",
        "waiting",
        "decided",
        "attempt_finished",
        "ended",
    ]
    assert [one async for one in world.run.events(after=seen[2].cursor)] == seen[3:]


async def test_a_chain_passes_its_marks_on_and_streams_its_specs_events(world):
    chain = {
        "version": 1,
        "pipeline": world.pipeline(CODE).name,
        "specs": [{"id": name, "task": "t"} for name in "ab"],
    }
    (file := world.folder / "chain.json").write_text(json.dumps(chain))
    world.model.on("", call("bash", command="echo x >> a"), say("done"))
    marks = {"labels": {"ticket": world.folder.name}, "priority": 1, "tenant": "acme"}
    run = await world.client.chains.start(file, repo=world.commit({"a": ""}), checkpoints=True, **marks)
    told = []
    async for event in run.events():
        told += [(event.run.removeprefix(run.id), event.type)] * (event.type in ("waiting", "ended"))
        if event.type == "waiting":
            await run.resume()
    assert told == [("-a", "ended"), ("", "waiting"), ("-b", "ended"), ("", "ended")]
    assert len(await world.client.list(labels=marks["labels"])) == 3
    fork = await world.client.get(f"{run.id}-a").fork(at="code", start=True)
    for one in (world.client.get(f"{run.id}-b"), fork):
        assert (await world.settled(one)).model_dump(include=set(marks)) == marks
        priority = (
            (await world.histories(one))[-1].events[0].workflow_execution_started_event_attributes.priority
        )
        assert (priority.priority_key, priority.fairness_key) == (1, "acme")


async def test_the_plugin_works_beside_a_worker_of_ones_own(world, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "TOWPATH_DOWNLOADS"):
        monkeypatch.setenv(name, world.stack.environment[name])
    monkeypatch.setenv("TOWPATH_HOME", str(world.folder / "home"))

    @activity.defn
    async def theirs() -> None:
        """A worker must have something."""

    world.model.on("", call("write_file", path="b", content=""), say("done"))
    temporal = await Client.connect(world.stack.endpoints.temporal_address)
    monkeypatch.setenv("TOWPATH_TASK_QUEUE", "embedded")
    exec(examples("sdk.md", "python")[2], names := {})
    async with names["worker"](temporal, [theirs], world.stack.endpoints.database_url):
        run = await towpath.Client(temporal, task_queue="embedded").start(
            "agent:coder", repo=world.commit({"a": ""}), task="t"
        )
        assert world.changed(await world.settled(run)) == ["b"]
