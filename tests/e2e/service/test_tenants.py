"""Tenants: their caps, their usage, and finding their runs."""

import json
import secrets
import time
from datetime import UTC, datetime

import pytest

import towpath
from tests.support.deliveries import is_doing
from tests.support.world import CODE, Gate, until
from towpath.testing import Failure, call, in_turn, say

GATE = "{id: gate, kind: approval}"
PRICED = "{id: code, kind: agent, role: coder, model: priced, max_output_tokens: 1000}"


@pytest.fixture
def tenant():
    # With the characters that a query must escape.
    return f"o'neil\\{secrets.token_hex(3)}"


async def test_parallel_runs_stay_under_a_cap_on_spend_and_go_on_when_there_is_room(world, tenant):
    await world.cli("tenant", "set", tenant, "--max-cost", "0.06", "--per", "day")
    steps = [call("write_file", path=f"{number}", content="x" * 3000) for number in range(6)]
    world.model.on("", *steps, say("done"))
    pipeline = world.pipeline(PRICED)
    runs = [await world.start(pipeline, tenant=tenant) for _ in range(3)]
    waits = [(await world.settled(run, "waiting")).waiting[0] for run in runs]
    assert {(wait.kind, wait.reason) for wait in waits} == {("budget", "tenant_cap")}
    shown = await world.cli("tenant", "show", tenant, "--json")
    assert 0 < shown["spent"] <= 0.06 and shown["running"] == 0
    assert "towpath tenant set" in (await world.cli("show", runs[0].id)).stdout
    await world.finish(pipeline, tenant=f"{tenant}2")

    await runs[2].cancel()
    await world.client.tenants.set(tenant, max_cost=5)
    for run in runs[:2]:
        assert [event.type async for event in run.events()][-1] == "ended"
        await world.settled(run)
    (row,) = (await world.client.usage(tenant=tenant)).rows
    costs = [(await run.state()).usage.cost_usd or 0 for run in runs]
    assert row.usage.cost_usd == pytest.approx(sum(costs), abs=1e-5)
    assert (await world.client.tenants.get(tenant)).spent == pytest.approx(sum(costs), abs=1e-5)
    assert await world.divergences(runs[0]) == []


async def test_yesterdays_spend_counts_for_a_month_and_not_for_a_day(world, tenant):
    await world.rows("insert into tenant_days values ($1, (now() at time zone 'utc')::date - 1, 7)", tenant)
    is_the_first = datetime.now(UTC).day == 1
    assert (await world.client.tenants.set(tenant, max_cost=9, request_id="r")).spent == (
        0 if is_the_first else 7
    )
    today = await world.client.tenants.set(tenant, per="day")
    assert (today.spent, today.max_cost) == (0, 9)
    assert (await world.client.tenants.set(tenant, max_cost=9, request_id="r")).per == "day"
    with pytest.raises(towpath.Conflict):
        await world.client.tenants.set(tenant, max_cost=10, request_id="r")
    unpriced = world.pipeline("{id: code, kind: agent, role: coder, model: unheard-of}")
    with pytest.raises(towpath.Refused, match="cap of tenant"):
        await world.start(unpriced, tenant=tenant, max_cost="unlimited")
    with pytest.raises(towpath.Refused, match="model of its own"):
        await world.start(world.role("engine: own-model, network: true"), tenant=tenant, max_cost="unlimited")


@pytest.mark.journey
async def test_runs_take_turns_and_one_that_waits_or_was_terminated_holds_no_place(world, tenant):
    def queued(run):
        return is_doing(run, "waits for its turn")

    await world.client.tenants.set(tenant, max_runs=1)
    gates = {name: Gate(say("done")) for name in ("first", "second", "third")}
    runs = {}
    for name, gate in gates.items():
        world.model.on(f"the {name}", gate)
        runs[name] = await world.start(world.pipeline(CODE, GATE), f"the {name}", tenant=tenant)
        await (gate.arrival() if name == "first" else until(lambda name=name: queued(runs[name])))
    assert (await world.client.tenants.get(tenant)).queued == 2 and len(world.model.requests) == 1

    gates["first"].open()
    wait = (await world.settled(runs["first"], "waiting")).waiting[0]
    await gates["second"].arrival()
    await runs["first"].approve(wait.id)
    await until(lambda: queued(runs["first"]))
    await world.client.temporal.get_workflow_handle(runs["second"].id).terminate()
    await gates["third"].arrival()
    assert await queued(runs["first"])
    await runs["third"].cancel()
    await world.settled(runs["first"])
    for gate in gates.values():
        gate.open()
    assert await world.divergences(runs["first"]) == []


async def test_a_cap_that_is_set_later_counts_no_dead_run_and_stops_no_long_one(breakable, tenant):
    world = breakable
    world.model.on("", gate := Gate(say("done")))
    steps = [f"{{id: s{number}, kind: shell, command: touch s{number}}}" for number in range(25)]
    dead, long = [await world.start(world.pipeline(CODE, *steps), tenant=tenant) for _ in range(2)]
    await gate.arrival(2)
    await world.client.temporal.get_workflow_handle(dead.id).terminate()

    async def counts_one():
        return (await world.client.tenants.set(tenant, max_runs=5)).running == 1

    await until(counts_one)
    await world.client.tenants.set(tenant, max_runs=0)
    gate.open()
    await world.settled(long)
    assert len([one for one in await world.histories(long) if one.workflow_id == long.id]) > 1


async def test_usage_counts_a_chain_and_a_fork_once_and_outlives_gc(breakable, tenant):
    world = breakable
    chain = {
        "version": 1,
        "pipeline": world.pipeline(CODE).name,
        "specs": [{"id": one, "task": "t"} for one in "ab"],
    }
    (file := world.folder / "chain.json").write_text(json.dumps(chain))
    world.model.on("", call("bash", command="echo x >> a"), say("done"))
    run = await world.client.chains.start(
        file, repo=world.commit({"a": ""}), tenant=tenant, labels={"team": "web"}
    )
    state = await world.settled(run)
    middle = datetime.now(UTC)
    fork = await world.client.get(f"{run.id}-a").fork(at="code", turn=1, start=True, labels={"other": "x"})
    await world.settled(fork)

    async def calls(*options):
        rows = (await world.cli("usage", "--tenant", tenant, *options, "--json"))["rows"]
        return {row["key"]: row["usage"]["model_calls"] for row in rows}

    assert await calls("--by", "label:team") == {"web": state.usage.model_calls, None: 1}
    for one in (fork, world.client.get(f"{run.id}-b"), world.client.get(f"{run.id}-a")):
        await one.discard()
    assert fork.id in (await world.client.gc(older_than=0, apply=True)).removed
    assert await calls() == {tenant: 5} and await calls("--by", "pipeline") == {"test": 5}
    assert list((await calls("--by", "model", "--until", middle.isoformat())).values()) == [4]
    assert "tenant, model" in (await world.cli("usage", "--by", "colour", code=2)).stderr


async def test_when_the_provider_says_to_slow_down_every_run_on_that_key_does(world):
    asked = []

    def noted(line):
        return lambda _: asked.append(time.monotonic()) or line

    world.model.on(
        "the first", in_turn(noted(Failure(429, "rate_limit_error", headers={"retry-after": "4"})), say("a"))
    )
    world.model.on("the second", noted(say("done")))
    first = await world.start(task="the first")
    await until(lambda: world.rows("select from slowdowns"))
    await world.finish(task="the second")
    assert asked[1] - asked[0] >= 4
    await world.settled(first)


async def test_a_run_whose_key_rests_holds_no_slot(breakable):
    world = breakable
    # The model takes only one key, but the same key at another host is another account.
    elsewhere = world.model.url.replace("127.0.0.1", "localhost")
    await world.reconfigure(TOWPATH_MAX_ACTIVITIES="2", OPENAI_BASE_URL=f"{elsewhere}/v1")
    world.model.on("RESTS", Failure(429, "rate_limit_error", headers={"retry-after": "600"}))
    world.model.on("OTHER KEY", say("done"))
    resting = [await world.start(task="RESTS")]
    try:
        await until(lambda: world.rows("select from slowdowns where until > now()"))
        resting += [await world.start(task="RESTS") for _ in range(3)]
        for run in resting[1:]:
            await until(lambda run=run: is_doing(run, "slow down"))
        await world.finish(
            world.role("engine: openai, model: priced"), task="OTHER KEY", max_cost="unlimited"
        )
        assert len(world.model.requests) == 2
    finally:
        for run in resting:
            await run.cancel()
        await world.rows("delete from slowdowns")


async def test_a_linked_run_can_be_given_another_priority(world, tenant):
    source = await world.finish(
        world.pipeline(GATE), "waiting", tenant=tenant, labels={"team": "web"}, priority=2
    )
    fork = await world.cli("fork", source.id, "--priority", "4", "--json")
    assert (fork["tenant"], fork["labels"], fork["priority"]) == (tenant, {"team": "web"}, 4)


async def test_lists_page_and_select_by_tenant_queue_and_kind_of_wait(world, tenant):
    question = "{id: ask, kind: question, prompt: Why}"
    both = f"""
        id: fan
        kind: map
        over: [0, 1]
        steps:
          - {{id: gate, kind: approval, when: "item == 0"}}
          - {question}
    """
    pipelines = [world.pipeline(GATE), world.pipeline(GATE), world.pipeline(question), world.pipeline(both)]
    ids = [(await world.finish(pipeline, "waiting", tenant=tenant)).id for pipeline in pipelines]
    failing = world.pipeline("{id: no, kind: end, outcome: bad}")
    failed = await world.finish(failing, "failed", tenant=tenant)
    await world.run.resume()
    await world.settled(world.run, "failed")
    await world.finish(world.pipeline(GATE), "waiting")

    async def found(expected, **selector):
        return {state.id for state in await world.client.inbox(tenant=tenant, **selector)} == set(expected)

    await until(lambda: found(ids))
    await until(lambda: found(ids[2:], wait_kind="question"))
    assert await found([], task_queue="another") and await found(ids, task_queue="towpath")
    assert await world.client.list(tenant=[]) == []

    paged, more = [], []
    while more is not None:
        page = await world.cli("list", "--tenant", tenant, "--limit", "5" if paged else "2", *more, "--json")
        paged += [state["id"] for state in page["runs"]]
        more = page["next"] and ["--cursor", page["next"]]
    assert sorted(paged) == sorted([*ids, failed.id])
    waiting = (await world.cli("inbox", "--tenant", tenant, "--kind", "approval", "--json"))["waiting"]
    assert [(one["kind"], one["tenant"]) for one in waiting] == [("approval", tenant)] * 3
    for cursor in ("nonsense!", "AAAA"):
        with pytest.raises(towpath.InvalidInput, match="no cursor"):
            await world.client.list(cursor=cursor)
