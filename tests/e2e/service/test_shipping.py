"""What running Towpath for others takes: quiet clients, whole webhooks, probes, versions and the codec server."""

import asyncio
import base64
import contextlib
import itertools
import json
import os
import secrets
import socket
import subprocess
import sys

import httpx2
import pytest
from temporalio.api.workflowservice.v1 import SetWorkerDeploymentCurrentVersionRequest
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.service import RPCError

import towpath
from tests.support import browser
from tests.support.other_worker import OtherWorker
from tests.support.receiver import Receiver
from tests.support.resets import reset
from tests.support.world import CODE, Gate, frozen, until
from towpath.contracts import Notification
from towpath.testing import call, say

GATE = "{id: gate, kind: approval}"


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


async def test_an_idle_wait_and_an_idle_stream_make_no_calls_but_their_long_polls(world, monkeypatch):
    world.model.on("", gate := Gate(say("done")))
    run = await world.start()
    await gate.arrival()
    service = world.client.temporal.service_client
    calls, send = [], service._rpc_call
    monkeypatch.setattr(service, "_rpc_call", lambda **given: calls.append(given["rpc"]) or send(**given))

    async def stream():
        return [event.type async for event in run.events()]

    following = asyncio.gather(run.wait(), stream())

    async def quiet():
        calls.clear()
        await asyncio.sleep(2)
        return not calls

    await until(quiet, 20)
    gate.open()
    state, events = await following
    assert calls and state.status == "succeeded" and events[-1] == "ended"


async def test_refusals_terminations_and_resets_are_each_announced_once(breakable):
    world = breakable
    with Receiver() as receiver:
        secret = base64.b64encode(os.urandom(32)).decode()
        await world.reconfigure(TOWPATH_WEBHOOK_URL=f"{receiver.url}/hook", TOWPATH_WEBHOOK_SECRET=secret)

        def told(run):
            sent = [Notification.model_validate_json(body) for _, body in receiver.hooks]
            return {
                one.event.id: one for one in sent if one.event.run == run.id and one.event.type == "ended"
            }

        async def check(run, code):
            ((name, sent),) = (await until(lambda: told(run))).items()
            assert (sent.event.error and sent.event.error.code, sent.tenant) == (code, "acme")
            assert {event.id async for event in run.events() if event.type == "ended"} == {name}

        with pytest.raises(towpath.InvalidInput):
            await world.start("no-such-pipeline", id="refused", tenant="acme")
        await check(world.client.get("refused"), "unknown_pipeline")

        # The check's output differs each time, and so do the journal's hashes after it.
        await world.finish(
            world.pipeline("{id: now, kind: shell, command: date +%N}", GATE), "waiting", tenant="acme"
        )
        ended = world.run
        await ended.approve((await ended.state()).waiting[0].id)
        await world.settled(ended)
        await check(ended, None)
        await reset(
            world,
            ended,
            lambda event: event.activity_task_scheduled_event_attributes.activity_type.name == "run_step",
            reset_reapply_exclude_types=["RESET_REAPPLY_EXCLUDE_TYPE_UPDATE"],
        )
        await ended.approve((await world.settled(ended, "waiting")).waiting[0].id, by="another")
        await world.settled(ended)

        await world.finish(world.pipeline(GATE), "waiting", tenant="acme")
        await reset(
            world,
            was_reset := world.run,
            lambda event: event.HasField("activity_task_scheduled_event_attributes"),
        )
        await world.finish(world.pipeline(GATE), "waiting", tenant="acme")
        await world.client.temporal.get_workflow_handle(world.run.id).terminate()
        await check(world.run, "terminated")
        await check(ended, None)
        assert not told(was_reset)


async def test_ready_reflects_temporal_postgres_and_the_sandbox(breakable):
    world = breakable
    await world.reconfigure(TOWPATH_HEALTH_ADDRESS=(address := free_address()))

    async def says(status, text=""):
        async with httpx2.AsyncClient() as http:
            reply = await http.get(f"http://{address}/ready")
        return reply.status_code == status and text in reply.text

    await until(lambda: says(200))
    with frozen(world.stack.process("temporal")):
        await until(lambda: says(503, "Temporal"))
    world.stack.kill("postgres")
    await until(lambda: says(503, "Postgres"))
    await world.up()
    await until(lambda: says(200))

    (broken := world.folder / "bin/bwrap").parent.mkdir()
    broken.write_text(
        '#!/bin/sh\n[ "$1" = --version ] && echo bubblewrap 0.11.0 && exit\necho bwrap: no >&2; exit 1\n'
    )
    broken.chmod(0o755)
    path = f"{broken.parent}:{world.stack.environment['PATH']}"
    async with OtherWorker(world, PATH=path, TOWPATH_HEALTH_ADDRESS=(address := free_address())):
        assert await says(503, "sandbox")


async def test_with_versioning_a_pinned_run_stays_on_its_build_and_new_runs_go_to_the_next(breakable):
    world, queue = breakable, f"versioned-{secrets.token_hex(3)}"
    settings = {"TOWPATH_TASK_QUEUE": queue, "TOWPATH_VERSIONING": "pinned", "TOWPATH_DEPLOYMENT": queue}
    world.client = towpath.Client(world.client.temporal, task_queue=queue)
    world.model.on("", call("bash", command="echo x > b"), say("done"))

    async def make_current(build):
        request = SetWorkerDeploymentCurrentVersionRequest(
            namespace="default", deployment_name=queue, build_id=build, identity="test"
        )
        with contextlib.suppress(RPCError):
            return await world.client.temporal.workflow_service.set_worker_deployment_current_version(request)

    async def builds(run):
        events = [event for history in await world.histories(run) for event in history.events]
        return {
            one.workflow_task_completed_event_attributes.deployment_version.build_id for one in events
        } - {""}

    async with OtherWorker(world, "old", **settings):
        await until(lambda: make_current(towpath.__version__))
        waiting = await world.finish(world.pipeline(GATE, CODE), "waiting")
        old = world.run
        async with OtherWorker(world, "new", TOWPATH_BUILD_ID="next", **settings):
            await until(lambda: make_current("next"))
            await asyncio.sleep(2)
            await world.finish()
            await old.approve(waiting.waiting[0].id)
            await world.settled(old)
            assert "+x" in await old.diff()
            assert (await builds(old), await builds(world.run)) == ({towpath.__version__}, {"next"})


async def test_heartbeats_follow_the_setting(breakable):
    world = breakable
    await world.reconfigure(TOWPATH_HEARTBEAT_SECONDS="4")
    world.model.on("", gate := Gate(say("done")))
    run = await world.start()
    await gate.arrival()
    (child,) = (
        await world.client.temporal.get_workflow_handle(run.id).describe()
    ).raw_description.pending_children
    beats = set()
    for _ in range(45):
        described = await world.client.temporal.get_workflow_handle(child.workflow_id).describe()
        (pending,) = described.raw_description.pending_activities
        beats.add(pending.last_heartbeat_time.ToNanoseconds())
        await asyncio.sleep(0.2)
    times = sorted(beats - {0})
    assert len(times) > 1 and all(later - earlier > 3.5e9 for earlier, later in itertools.pairwise(times))
    assert pending.activity_options.heartbeat_timeout.seconds == 12 and pending.attempt == 1
    gate.open()
    await world.settled(run)


@contextlib.contextmanager
def codec_server(world, keys):
    argv = [sys.executable, "-P", "-m", "towpath", "codec-server", "--port", "0"]
    environment = world.stack.environment | {"TOWPATH_ENCRYPTION_KEYS": keys}
    with subprocess.Popen(argv, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


@pytest.mark.browser
async def test_temporals_ui_shows_encrypted_payloads_through_the_codec_server_and_no_other_page_can(world):
    keys = f"k:{base64.b64encode(os.urandom(32)).decode()}"
    converter = DataConverter(payload_codec=towpath.Codec(keys))
    temporal = await Client.connect(world.stack.endpoints.temporal_address, data_converter=converter)
    await temporal.start_workflow("any", "CONFIDENTIAL", id="sealed", task_queue="nobody")
    ui = world.stack.endpoints.ui_url
    with codec_server(world, keys) as endpoint:
        async with browser.page() as page:
            stored = {"endpoint": endpoint, "overrideRemoteCodecConfiguration": True}
            await page.add_init_script(
                f"for (const [k, v] of Object.entries({json.dumps(stored)})) localStorage.setItem(k, JSON.stringify(v))"
            )
            await page.goto(f"{ui}/namespaces/default/workflows/sealed")
            await page.get_by_text("CONFIDENTIAL").first.wait_for()
        async with httpx2.AsyncClient() as http:
            for url, origin in ((f"{endpoint}x", ui), (endpoint, "http://127.0.0.1:1")):
                assert (
                    await http.post(f"{url}/decode", json={}, headers={"origin": origin})
                ).status_code == 403
            assert (await http.post(f"{endpoint}/decode", content=b"\xff")).status_code == 400
