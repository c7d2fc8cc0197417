"""Rivals, of which one is kept."""

import pytest

import towpath
from tests.support.cast import bash, play, submit
from tests.support.world import CODE
from towpath.testing import call, git, in_turn, say

CHECK = ["! grep wrong a.txt"]
SOLUTIONS = [bash(f"echo {word} > a.txt") for word in ("wrong", "good", "best")]


def sums_up(request):
    word = request.body["messages"][-2]["content"][-1]["input"]["command"].split()[1]
    return say(f"I wrote {word}. <commit>Write {word}</commit>")


def picks_the_best(request):
    assert "+wrong" not in request.prompt
    return submit(
        reason="It is.", best=1 if request.prompt.index("+best") < request.prompt.index("+good") else 2
    )


@pytest.mark.journey
async def test_the_built_in_keeps_the_best_that_passes_and_only_its_words(world):
    world.model.on("", in_turn(*SOLUTIONS), sums_up)
    world.model.on("check failed", call("report_blocker", reason="I give up"))
    play(world, "selector", picks_the_best)
    state = await world.finish("best-of", checks=CHECK)
    assert world.delivered(state, "a.txt") == "best"
    assert git(world.repo, "log", "-1", "--format=%s", state.deliveries[0].commit) == "Write best"
    (line,) = (await world.run.blame("a.txt")).lines
    assert line.attempt.startswith("attempts@1[")

    world.model.on("FOLLOW", bash("touch more"), say("done"))
    await world.settled(await world.run.continue_("FOLLOW"))
    assert "echo best" in str(world.model.requests[-1].body) and "echo good" not in str(
        world.model.requests[-1].body
    )


async def test_a_fork_pays_for_the_shared_turns_once_and_a_person_can_choose(world):
    world.model.on("", bash("touch shared"), bash("echo first > a.txt"), sums_up)
    gate = "{id: gate, kind: approval, prompt: '{{ steps.code.output }}'}"
    await world.finish(
        world.pipeline(CODE, "{id: check, kind: verify}", gate), expect="waiting", checks=CHECK
    )
    source = world.run
    world.model.reset()
    world.model.on("", say("not asked"), in_turn(*SOLUTIONS), sums_up)
    arguments = ("--at", "code", "--turn", "1", "--best-of", "3", "--judge", "person", "--start", "--json")
    run = world.client.get((await world.cli("fork", source.id, *arguments))["id"])
    (wait,) = (await world.settled(run, "waiting")).waiting
    assert len(wait.choice.items) == 2 and sorted(one.turn for one in world.model.requests) == [
        2,
        2,
        2,
        3,
        3,
        3,
    ]
    await run.choose(wait.id, next(item.id for item in wait.choice.items if "+good" in item.detail))
    (wait,) = (await world.settled(run, "waiting")).waiting
    assert (
        wait.summary.startswith("I wrote good") and "best" not in wait.account and "wrong" not in wait.account
    )
    await run.approve(wait.id)
    state = await world.settled(run)
    assert world.changed(state) == ["a.txt", "shared"] and state.usage.model_calls == 6
    assert await world.divergences(run) == []
    with pytest.raises(towpath.InvalidInput, match="is none"):
        await source.fork(at="check", best_of=2)


async def test_rivals_inside_a_map_share_one_budget_and_fail_if_none_passes(world):
    world.model.on("", bash("touch x"), say("done"))
    inner = "{id: fan, kind: map, over: [1], steps: [{id: code, kind: agent, role: coder}, {id: v, kind: verify}]}"
    await world.finish(world.pipeline(inner), checks=CHECK)
    world.model.on("", SOLUTIONS[0], say("done").but(usage={"output_tokens": 8000}))
    run = await world.run.fork(best_of=4, start=True, max_cost=0.25)
    state = await world.settled(run, "waiting")
    assert state.waiting[0].kind == "budget" and state.usage.cost_usd <= 0.25
    world.model.on("", SOLUTIONS[0], say("done"))
    await run.resume(max_cost=25)
    assert "0 of 4 rivals passed" in (await world.settled(run, "failed")).error.message
