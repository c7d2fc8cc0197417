"""Towpath as a client of a real MCP server, and as a server."""

import asyncio
import json
import socket
import subprocess
import sys
from pathlib import Path

import mcp
import pytest

from tests.support.world import Gate, until
from towpath.activities.connections.mcp_sessions import McpSessions
from towpath.activities.runtime.settings import McpServer, WorkerSettings
from towpath.contracts.roles import Agent
from towpath.testing import call, say


def using(world, settings):
    return world.pipeline(
        "{id: work, kind: agent, role: it}", head=f"roles: {{it: {{prompt: Go, {settings}}}}}"
    )


@pytest.mark.journey
async def test_tools_are_frozen_at_admission_and_a_call_can_need_approval(world):
    log, more = world.folder / "filed", Path(world.stack.environment["HOME"], "one-more-tool")
    creates = [call("tracker__create", title=title, log=str(log)) for title in ("NO", "YES")]
    world.model.on(
        "", call("tracker__search", query="dates") + call("tracker__search"), *creates, say("done")
    )
    head = "roles: {it: {prompt: Go, tools: [tracker], approve: [tracker/create]}}"
    state = await world.finish(
        world.pipeline("{id: first, kind: approval}", "{id: work, kind: agent, role: it}", head=head),
        "waiting",
    )
    more.touch()
    await (run := world.run).approve(state.waiting[0].id)
    wait = (await world.settled(run, "waiting")).waiting[0]
    assert '"title": "NO"' in wait.summary
    await run.reject(wait.id, "NOT THAT ONE")
    await run.approve((await world.settled(run, "waiting")).waiting[0].id)
    await world.settled(run)
    more.unlink()
    last = world.model.requests[-1]
    assert [tool["name"] for tool in last.body["tools"] if "__" in tool["name"]] == [
        "tracker__search",
        "tracker__create",
        "tracker__whoami",
    ]
    assert last.results[0] == "one ticket about dates, found with [$TRACKER_TOKEN] and None"
    assert "query" in last.results[1] and "NOT THAT ONE" in last.results[2] and log.read_text() == "YES\n"


async def test_a_call_with_effects_is_not_made_again_after_a_crash(breakable):
    world, log = breakable, breakable.folder / "filed"
    world.model.on("", call("tracker__create", title="ONCE", log=str(log), stall=True), say("done"))
    run = await world.start(using(world, "tools: [tracker/create]"))
    await until(log.exists)
    children = world.stack.process("worker").children()
    (server,) = [child for child in children if child.cmdline()[-1].endswith("tracker_server.py")]
    await asyncio.to_thread(world.stack.kill, "worker")
    await world.up()
    await world.settled(run)
    server.kill()
    assert log.read_text() == "ONCE\n" and "may or may not" in world.model.requests[-1].results[0]


async def test_a_call_names_its_run_and_tenant_and_has_a_key_of_its_own(world):
    pipeline = using(world, "tools: [tracker/whoami]")
    results = await world.use(
        *[call("tracker__whoami")] * 2, pipeline=pipeline, tenant="acme", labels={"a": "b"}
    )
    first, second = map(json.loads, results)
    assert [first[f"towpath/{name}"] for name in ("run", "tenant", "labels")] == [
        world.run.id,
        "acme",
        {"a": "b"},
    ]
    assert first["towpath/key"] != second["towpath/key"]


async def test_the_planners_research_goes_through_its_guard_and_can_be_cited(world):
    def plan(request):
        claim = request.results[0].split("]")[0].removeprefix("[claim: ")
        step = {"id": "a", "title": "A", "goal": "Go.", "acceptance_criteria": ["ok"], "claims": [claim]}
        return call("submit_plan", plan={"title": "T", "summary": "S", "steps": [step]})

    world.commit({"towpath.yaml": "roles: {planner: {tools: [tracker/search]}}"})
    world.model.on("", *[call("tracker__search", query="dates")] * 3, plan, say("done"))
    state = await world.settled(await world.client.plans.new("A goal", repo=world.repo))
    assert "exact call twice" in world.model.requests[-1].results[2]
    assert (await world.client.plans.get(state.plan_id)).plan.steps[0].claims[0].startswith("k-")


async def test_a_server_can_be_reached_over_http():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    script = Path(__file__).parents[2] / "support/tracker_server.py"
    with subprocess.Popen(
        [sys.executable, script, str(port)], env={}, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            next(line for line in server.stderr if "Uvicorn running" in line)
            servers = McpSessions(
                WorkerSettings(mcp_servers={"t": McpServer(url=f"http://127.0.0.1:{port}/mcp")})
            )
            search, create = servers.chosen(Agent(prompt="", tools=["t"]), await servers.tools_of(["t"]))[:2]
            assert (search.read_only, create.read_only) == (True, False)
            assert "about x" in (await servers.call("run", search, {"query": "x"})).text
            await servers.close()
        finally:
            server.kill()


def served(world, *options):
    argv = ["-P", "-m", "towpath", "mcp", *options]
    return mcp.Client(
        mcp.StdioServerParameters(command=sys.executable, args=argv, env=world.stack.environment)
    )


async def test_an_assistant_starts_and_follows_runs_but_approves_and_merges_only_if_allowed(world):
    gated = world.pipeline("{id: code, kind: agent, role: coder}", "{id: ok, kind: approval}").read_text()
    world.commit({".towpath/pipelines/gated.yaml": gated})
    world.model.on("", gate := Gate(call("write_file", path="b", content="NEW")), say("done"))
    world.model.on("## Goal", call("report_blocker", reason="It cannot be done here."), say("done"))

    async def use(client, name, **arguments):
        result = await client.call_tool(name, arguments)
        assert not result.is_error, result.content
        return json.loads(result.content[0].text)

    async with served(world, "--max-cost", "3") as client:
        assert [one.name for one in (await client.list_tools()).tools] == [
            "plan",
            "start",
            "state",
            "logs",
            "diff",
            "fork",
            "steer",
        ]
        refused = await client.call_tool("start", {"repo": str(world.repo), "task": "t", "pipeline": "nope"})
        assert refused.is_error and "unknown_pipeline" in refused.content[0].text
        run = (await use(client, "start", repo=str(world.repo), task="t", pipeline="gated"))["id"]
        await use(client, "steer", id=run, text="BE BRIEF")
        gate.open()
        state = await use(client, "state", id=run, wait_seconds=50)
        assert state["budget"]["max_cost"] == 3 and "+NEW" in (await use(client, "diff", id=run))["diff"]
        assert "BE BRIEF" in str(await use(client, "logs", id=run))
        assert (await use(client, "fork", id=run, at="code", turn=1))["parent"]["run"] == run
        planner = (await use(client, "plan", goal="A goal", repo=str(world.repo)))["id"]
        assert (await use(client, "state", id=planner, wait_seconds=50))["outcome"] == "blocker"
    async with served(world, "--allow-approve", "--allow-merge") as client:
        await use(client, "approve", id=run, wait_id=state["waiting"][0]["id"])
        commit = (await use(client, "state", id=run, wait_seconds=50))["deliveries"][0]["commit"]
        await use(client, "merge", id=run, commit=commit)
    assert (world.repo / "b").read_text() == "NEW"
