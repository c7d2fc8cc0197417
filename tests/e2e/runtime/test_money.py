import pytest

import towpath
from towpath.testing import call, say

NO_CACHE = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}


def costing_ten_cents(count):
    usage = {"input_tokens": 0, "output_tokens": 10_000, **NO_CACHE}
    return [
        *(call("read_file", path="a.txt", limit=n + 1).but(usage=usage) for n in range(count - 1)),
        say("done").but(usage=usage),
    ]


async def test_cost_follows_the_price_of_each_kind_of_token(world):
    usage = {
        "input_tokens": 1000,
        "output_tokens": 100,
        "cache_read_input_tokens": 10_000,
        "cache_creation_input_tokens": 2000,
    }
    world.model.on("", say("done").but(usage=usage))
    state = await world.finish()
    assert state.usage.cost_usd == pytest.approx((1000 * 2 + 100 * 10 + 10_000 * 0.1 + 2000 * 2.5) / 1e6)
    assert (state.usage.input_tokens, state.usage.output_tokens, state.budget.max_cost) == (1000, 100, 25)


@pytest.mark.journey
async def test_at_the_cap_the_run_waits_and_resume_raises_it(world):
    world.model.on("", *costing_ten_cents(8))
    state = await world.finish(expect="waiting", max_cost=0.5)
    assert state.waiting[0].kind == "budget" and 0.2 < state.usage.cost_usd <= 0.5

    await world.run.resume()
    assert (await world.settled(world.run, "waiting")).usage == state.usage
    await world.run.resume(max_cost=2)
    assert (await world.settled(world.run)).usage.model_calls == 8


async def test_parallel_branches_cannot_overshoot(world):
    world.model.on("", *costing_ten_cents(4))
    pipeline = world.pipeline(
        "{id: fan, kind: map, over: 'range(4)', steps: [{id: w, kind: agent, role: coder}]}"
    )
    state = await world.finish(pipeline, expect="waiting", max_cost=0.7)
    assert 0.5 <= state.usage.cost_usd <= 0.7
    await world.run.resume(max_cost=5)
    usage = (await world.settled(world.run)).usage
    # Which replies were cut to what the budget had left depends on how the branches raced.
    written = [min(10_000, request.body["max_tokens"]) for request in world.model.requests]
    assert usage.model_calls == len(written) >= 16
    assert usage.cost_usd == pytest.approx(sum(written) * 10 / 1e6)


async def test_branches_that_only_crowd_each_other_take_turns(world):
    world.model.on("", call("bash", command="sleep 0.2"), say("done"))
    pipeline = world.pipeline(
        "{id: fan, kind: map, over: 'range(4)', steps: [{id: w, kind: agent, role: coder}]}"
    )
    assert (await world.finish(pipeline, max_cost=0.3)).usage.model_calls == 8


@pytest.mark.parametrize(
    ("cap", "said"), [({"max_tokens": 40_000}, "40,000 tokens"), ({"max_time": 1}, "active time")]
)
async def test_tokens_and_active_time_are_capped_too(world, cap, said):
    world.model.on("", call("bash", command="sleep 1"), *costing_ten_cents(4))
    assert said in (await world.finish(expect="waiting", **cap)).waiting[0].summary
    await world.run.resume(**{name: value * 100 for name, value in cap.items()})
    await world.settled(world.run)


async def test_a_cost_cap_on_an_unpriced_model_is_refused_and_its_cost_is_null(world):
    pipeline = world.pipeline("{id: a, kind: agent, role: coder, model: unheard-of}")
    with pytest.raises(towpath.Refused, match="no known price"):
        await world.start(pipeline)
    world.model.on("", say("done"))
    usage = (await world.finish(pipeline, max_cost="unlimited")).usage
    assert (usage.cost_usd, usage.lower_bound, usage.model_calls) == (None, True, 1)


@pytest.mark.parametrize("cap", [{"max_cost": 0.15}, {"max_tokens": 25_000}])
async def test_the_limit_on_output_is_lowered_to_what_the_budget_has_left(world, cap):
    world.model.on("", say("on and on").but(usage={"output_tokens": 64_000}))
    state = await world.finish(expect="waiting", **cap)
    assert 4096 < world.model.requests[0].body["max_tokens"] < 25_000 and state.waiting[0].kind == "budget"
    assert state.usage.cost_usd <= cap.get("max_cost", 25) and state.usage.output_tokens <= 25_000
