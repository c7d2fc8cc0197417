"""Playing a run's recorded replies through today's tools and checks."""

import json

import pytest

from tests.support.cast import bash
from tests.support.world import CODE, outcomes
from towpath.testing import call, say


@pytest.mark.journey
async def test_a_rerun_costs_nothing_asks_nobody_twice_and_gives_the_same_files(world):
    world.project(checks=["grep -c more a.txt | grep 2"], roles={"coder": {"delegates": ["investigator"]}})
    asks = call("ask_user", question="How?") + call("delegate", role="investigator", task="LOOK")
    world.model.on("", asks, bash("echo more >> a.txt; time true; mktemp"), say("done"))
    world.model.on("LOOK", say("It is fine."))
    steps = (CODE, "{id: check, kind: verify, next: {fail: code}}", "{id: gate, kind: approval}")
    state = await world.finish(world.pipeline(*steps), expect="waiting")
    while state.waiting:
        wait = state.waiting[0]
        await (
            world.run.answer(wait.id, "So")
            if wait.kind == "question"
            else world.run.approve(wait.id, by="ada")
        )
        state = await world.run.wait()
    calls = len(world.model.requests)

    again = await world.cli("rerun", state.id, "--json")
    assert (
        "divergence" not in again
        and again["usage"]["model_calls"] == 0
        and len(world.model.requests) == calls
    )
    assert again["deliveries"][0]["tree"] == state.deliveries[0].tree and again["parent"]["kind"] == "rerun"
    assert [f"{one['id']} {one['outcome']}" for one in again["attempts"]] == outcomes(state)
    assert again["attempts"][-1]["summary"] == "as recorded: approved by ada"
    assert await world.divergences(world.client.get(again["id"])) == []


async def test_it_names_the_first_turn_that_differs_and_can_go_on_live(world):
    def settings(version):
        (world.repo / "towpath.yaml").write_text(
            json.dumps({"setup": [f"mkdir -p .venv; echo {version} > .venv/version"]})
        )

    world.commit({"a.txt": ""})
    settings("OLD")
    world.model.on("", bash("touch x"), bash("echo same; cat .venv/version"), bash("touch y"), say("done"))
    await world.finish()
    settings("NEW")
    state = await world.settled(rerun := await world.run.rerun(), "failed")
    assert state.error.code == "diverged" and len(world.model.requests) == 4
    assert (state.divergence.turn, state.divergence.recorded[:3], state.divergence.now[:3]) == (
        2,
        "OLD",
        "NEW",
    )

    world.model.on("You have begun this work", bash("touch live"), say("done"))
    for run in (await rerun.fork(start=True), await world.run.rerun(live=True)):
        state = await world.settled(run)
        assert world.changed(state) == ["live", "x"] and state.usage.model_calls == 2
    assert "NEW" in world.model.requests[-1].prompt and state.divergence.turn == 2


async def test_a_check_that_is_mended_lets_the_rerun_succeed_and_one_that_is_new_stops_it(world):
    world.project(checks=["false"])
    world.model.on("", bash("touch x"), say("done"))
    await world.finish(world.pipeline(CODE, "{id: check, kind: verify}"), expect="failed")
    world.project(checks=["test -e x"])
    state = await world.settled(await world.run.rerun())
    assert state.divergence.attempt == "check@1" and "gives ok, and it gave fail" in state.notices[-1]

    await world.finish("fix")
    world.project(checks=["test -e y"])
    state = await world.settled(await world.run.rerun(), "failed")
    assert state.error.code == "diverged" and state.divergence.attempt == "verify@1"


async def test_nothing_outside_is_done_again_unless_that_is_asked_for(world, outside):
    world.project(roles={"coder": {"network": True}})
    world.model.on("", bash(f"{outside.curl('agent')}; touch x"), say("done"))
    up = f"{{id: up, kind: shell, network: true, acquires: env, command: '{outside.curl('up')}'}}"
    down = f"{{id: down, kind: shell, network: true, releases: env, command: '{outside.curl('down')}'}}"
    await world.finish(world.pipeline(CODE, up, down))
    assert world.changed(await world.settled(await world.run.rerun())) == ["x"]
    assert outside.seen() == ["agent", "up", "down"]
    await world.settled(await world.run.rerun(effects=True))
    assert outside.seen() == ["agent", "up", "down"] * 2


async def test_a_follow_up_is_played_from_its_own_start(world):
    world.model.on("", bash("echo more >> a.txt"), say("done"))
    await world.finish("fix", checks=["true"])
    state = await world.settled(second := await world.run.continue_("Again"))
    again = await world.settled(await second.rerun())
    assert again.divergence is None and again.deliveries[0].tree == state.deliveries[0].tree
    assert again.deliveries[0].branch != state.deliveries[0].branch and len(world.model.requests) == 4
