import asyncio
import socket
import stat
from urllib.parse import parse_qs, urlsplit

import asyncpg
import pytest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest

import towpath
from tests.support.world import World
from towpath.store import Store, schema
from towpath.testing import LocalStack, ScriptedModel, say


async def test_up_twice_at_once_a_late_key_and_down_keep_everything(tmp_path):
    with ScriptedModel() as model:
        stack = LocalStack(tmp_path / ("a long folder name " * 5), model)
        world, keyless = World(stack, None, tmp_path), dict(stack.environment)
        del keyless["ANTHROPIC_API_KEY"], keyless["ANTHROPIC_BASE_URL"]
        start = (
            "run",
            "agent:coder",
            "--repo",
            world.commit({"a": ""}),
            "--task",
            "t",
            "--id",
            "late",
            "--json",
        )
        model.on("", say("done"))
        try:
            first, second = await asyncio.gather(*(world.cli("up", "--json", env=keyless) for _ in range(2)))
            assert first == second and sorted(first) == ["database_url", "temporal_address", "ui_url"]
            assert (stack.home / "stack/worker.log").read_text().count("worker ready") == 1
            assert (
                "export ANTHROPIC_API_KEY"
                in (await world.cli(*start, code=2, env=keyless))["error"]["message"]
            )

            state = await world.cli(*start)
            # It is the worker's key that counts, not this shell's.
            assert (
                await world.cli(
                    "doctor", "--repo", world.repo, "--json", env=keyless | {"ANTHROPIC_MODEL": "x"}
                )
            )["ok"]
            processes = [stack.process(part) for part in ("temporal", "postgres", "worker", "keeper")]
            assert len((await world.cli("down", "--json"))["stopped"]) == 4
            assert not any(process.is_running() and process.status() != "zombie" for process in processes)

            with socket.create_server(("127.0.0.1", 0)) as squatter:
                (stack.home / "stack/ports.json").write_text(
                    f'{{"grpc": {squatter.getsockname()[1]}, "ui": 0}}'
                )
                assert await world.cli("show", "late", "--json") == state
            assert stack.process("worker") is None and "done" in (await world.cli("logs", "late")).stdout
        finally:
            stack.down()


async def test_postgres_is_its_owners_alone_and_history_is_kept_for_thirty_days(world):
    folder = parse_qs(urlsplit(world.stack.endpoints.database_url).query)["host"][0]
    assert stat.S_IMODE((world.folder / folder).stat().st_mode) == 0o700
    assert world.stack.process("postgres").net_connections("tcp") == []
    door = world.stack.process("relay") or world.stack.process("temporal")
    assert {one.laddr.ip for one in door.net_connections("tcp")} == {"127.0.0.1"}
    namespace = await world.client.temporal.workflow_service.describe_namespace(
        DescribeNamespaceRequest(namespace="default")
    )
    assert namespace.config.workflow_execution_retention_ttl.ToTimedelta().days == 30


async def test_workers_that_start_together_migrate_once_and_an_old_one_refuses_a_newer_schema(world):
    await world.rows("create database fresh")
    url = world.stack.endpoints.database_url.replace("/postgres?", "/fresh?")
    with pytest.raises(towpath.Refused, match="has schema 0"):
        await Store.open(url)
    for store in await asyncio.gather(*(Store.open(url, worker=True, migrate=True) for _ in range(8))):
        await store.close()
    connection = await asyncpg.connect(url)
    assert await connection.fetchval("select max(number) from towpath.migrations") == 5, "as 0.1.0 requires"
    await connection.execute("insert into towpath.additions values (9998)")
    await (await Store.open(url, worker=True, migrate=True)).close()
    await connection.execute("insert into towpath.migrations values (9999)")
    await connection.close()
    with pytest.raises(towpath.Refused, match="upgrade"):
        await Store.open(url, worker=True, migrate=True)


async def test_migrate_needs_only_the_database_and_a_worker_can_leave_that_to_it(world):
    await world.rows("create database apart")
    url = world.stack.endpoints.database_url.replace("/postgres?", "/apart?")
    environment = world.stack.environment | {"TOWPATH_DATABASE_URL": url, "TOWPATH_MIGRATE": "false"}
    temporal = {"TEMPORAL_ADDRESS": world.stack.endpoints.temporal_address}
    assert "towpath migrate" in (await world.cli("worker", env=environment | temporal, code=2)).stderr
    for _ in range(2):
        assert await world.cli("migrate", "--json", env=environment) == {"schema": schema.KNOWN}
