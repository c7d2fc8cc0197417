"""`deploy/` as far as it can be tried with no container engine: `make soak NAME=deploy`."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import httpx2
import kubernetes_validate
import pytest
import trustme
from ruamel.yaml import YAML

from tests.support.world import Gate, World, until
from towpath.testing import LocalStack, ScriptedModel, call, say
from towpath.workers.settings import Settings
from towpath.workers.stack.binaries import Program, obtain

DEPLOY = Path(__file__).parents[1] / "deploy"
COMPOSE = Program("docker-compose", "docker-compose", ">=2", r"v?(\d+\.\d+)", (2, 20))


def test_the_compose_file_is_valid_has_no_default_password_and_publishes_only_on_loopback():
    argv = [
        obtain(COMPOSE, Settings().downloads),
        "-f",
        DEPLOY / "compose.yaml",
        "config",
        "--format",
        "json",
    ]
    assert "choose one" in subprocess.run(argv, env={}, capture_output=True, text=True).stderr
    config = json.loads(
        subprocess.check_output(argv, env={"TEMPORAL_DB_PASSWORD": "a", "TOWPATH_DB_PASSWORD": "b"})
    )
    assert {port["host_ip"] for one in config["services"].values() for port in one.get("ports", [])} == {
        "127.0.0.1"
    }


def test_the_alert_rules_fire_on_stalls_and_on_spend(tmp_path):
    def fires(alert, series, values, labels):
        expression = f'ALERTS{{alertname="{alert}", alertstate="firing"}} * 1'
        sample = {"labels": f'{{alertname="{alert}", alertstate="firing", {labels}}}', "value": 1}
        check = {"expr": expression, "eval_time": "20m", "exp_samples": [sample]}
        given = [{"series": series, "values": values}]
        return {"interval": "1m", "input_series": given, "promql_expr_test": [check]}

    page, stall = 'severity="page"', 'task_queue="q", reason="database"'
    tests = [
        fires("TowpathRunsStalled", f"towpath_stalled_runs{{{stall}}}", "2x30", f"{page}, {stall}"),
        fires("TowpathNoWorker", "up", "0x30", page),
        fires("TowpathSpendIsHigh", "towpath_cost_microdollars_total", "0+9000000x30", page),
        fires(
            "TowpathTenantNearsItsCap",
            'towpath_tenant_cap_used{tenant="a"}',
            "0.95x30",
            'severity="ticket", tenant="a"',
        ),
    ]
    (file := tmp_path / "tests.json").write_text(
        json.dumps({"rule_files": [str(DEPLOY / "alerts.yaml")], "tests": tests})
    )
    subprocess.run(["promtool", "test", "rules", file], check=True)


def test_the_manifests_fit_kubernetes_schemas_and_outlast_the_drain():
    documents = {one["kind"]: one for one in YAML(typ="safe").load_all(DEPLOY / "kubernetes/worker.yaml")}
    for document in [*documents.values(), YAML(typ="safe").load(DEPLOY / "kubernetes/migrate.yaml")]:
        kubernetes_validate.validate(document, "1.33", strict=True)
    grace = documents["Deployment"]["spec"]["template"]["spec"]["terminationGracePeriodSeconds"]
    assert grace > int(documents["ConfigMap"]["data"]["TOWPATH_DRAIN_SECONDS"]) + 3


@contextlib.asynccontextmanager
async def mutual_tls(address, folder):
    """A front for Temporal that wants a client's certificate. Gives the settings of `mtls.env` that reach it."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    client = authority.issue_cert("worker")
    for name, pem in {
        "ca.crt": authority.cert_pem,
        "tls.crt": client.cert_chain_pems[0],
        "tls.key": client.private_key_pem,
    }.items():
        pem.write_to_path(folder / name)

    async def pump(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def relay(reader, writer):
        upstream = await asyncio.open_connection(*address.split(":"))
        await asyncio.gather(pump(reader, upstream[1]), pump(upstream[0], writer))

    with contextlib.closing(await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)) as server:
        lines = (DEPLOY / "mtls.env").read_text().replace("/run/temporal-tls", str(folder)).splitlines()
        settings = dict(line.split("=") for line in lines if not line.startswith("#"))
        yield settings | {"TEMPORAL_ADDRESS": f"localhost:{server.sockets[0].getsockname()[1]}"}


def start_worker(environment, home):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        health = f"127.0.0.1:{probe.getsockname()[1]}"
    own = {"TOWPATH_HOME": str(home), "TOWPATH_HEALTH_ADDRESS": health, "TOWPATH_DRAIN_SECONDS": "60"}
    worker = subprocess.Popen(
        [sys.executable, "-P", "-m", "towpath", "worker"], env=environment | own, stderr=subprocess.DEVNULL
    )

    async def status():
        with contextlib.suppress(httpx2.TransportError):
            async with httpx2.AsyncClient() as http:
                return (await http.get(f"http://{health}/ready")).status_code

    async def ready():
        return await status() == 200

    worker.ready, worker.home = ready, home
    return worker


@pytest.mark.timeout(600)
async def test_three_workers_share_runs_over_mutual_tls_through_a_drain_and_a_kill(tmp_path):
    tuning = YAML(typ="safe").load(DEPLOY / "temporal.yaml")
    config = ",".join(f"{key}={json.dumps(values[0]['value'])}" for key, values in tuning.items())
    with ScriptedModel() as model, contextlib.ExitStack() as cleanup:
        stack = LocalStack(tmp_path, model, {"TOWPATH_TEMPORAL_CONFIG": config})
        cleanup.callback(stack.down)
        await asyncio.to_thread(stack.up, False)
        async with (
            mutual_tls(stack.endpoints.temporal_address, tmp_path) as tls,
            await stack.connect(False) as client,
        ):
            environment = stack.environment | tls | {"TOWPATH_DATABASE_URL": stack.endpoints.database_url}
            workers = [start_worker(environment, tmp_path / f"worker-{number}") for number in range(3)]
            for worker in workers:
                cleanup.callback(worker.kill)
                await until(worker.ready, 120)
            world = World(stack, client, tmp_path)
            strangers = {name: value for name, value in environment.items() if "CLIENT" not in name}
            assert "TEMPORAL_TLS" in (await world.cli("list", code=2, env=strangers)).stderr

            append = call("bash", command="echo more >> a.txt")
            model.on("", append, first := Gate(append), second := Gate(say("done")))
            runs = [await world.start(task=f"run {number}", tenant=f"t{number % 2}") for number in range(12)]
            await first.arrival(12)
            assert all(any(worker.home.glob("snapshots/*")) for worker in workers)
            workers[0].terminate()
            first.open()
            assert await asyncio.to_thread(workers[0].wait) == 0
            await second.arrival(12)
            assert len(model.requests) == 36, "a drain repeats no call"
            os.kill(workers[1].pid, signal.SIGKILL)
            second.open()
            for run in runs:
                assert world.delivered(await world.settled(run), "a.txt") == "one\nmore\nmore"
