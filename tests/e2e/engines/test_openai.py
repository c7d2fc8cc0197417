"""OpenAI's own API, and compatible servers."""

import pytest

from towpath.testing import Failure, call, in_turn, say

READ = call("read_file", path="a.txt")
OPENAI = "engine: openai, model: gpt-5.6"


@pytest.mark.journey
async def test_the_built_in_connection_speaks_responses_and_stores_nothing_there(world):
    usage = {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300}}
    cut = call("write_file", path="cut", content="x").but(stop_reason="max_tokens")
    looking = (say("Looking.") + READ).but(usage=usage, thinking="A SUMMARY")
    results = await world.use(
        in_turn(Failure(200, "server_error"), cut),
        looking,
        pipeline=world.role(f"{OPENAI}, access: write, effort: high"),
    )
    assert "was not run" in results[0] and results[1] == "1\tone"
    sent = world.model.requests[-1].sent
    assert (sent["store"], sent["reasoning"]) == (False, {"effort": "high"})
    assert [item["type"] for item in sent["input"][-4:]] == [
        "reasoning",
        "message",
        "function_call",
        "function_call_output",
    ]
    assert (world.state.usage.cache_read_tokens, world.state.usage.cache_write_tokens) == (600, 300)
    assert "A SUMMARY" in [line.text async for line in world.run.logs()]


async def test_a_refusal_gives_its_words(world):
    world.model.on("", say("NOT THIS").but(stop_reason="refusal"))
    error = (await world.finish(world.role(OPENAI), expect="failed")).error
    assert error.code == "model_refusal" and "NOT THIS" in error.message


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        ("deepseek", {"reasoning_content"}),
        ("vllm-qwen", {"reasoning"}),
        ("vendor/model", {"reasoning", "reasoning_details"}),
    ],
)
async def test_a_compatible_server_gets_its_reasoning_back_as_it_came(world, model, fields):
    pipeline = world.role(f"engine: openai, connection: local, model: {model}")
    await world.use(READ.but(thinking="first, read it"), pipeline=pipeline, max_cost="unlimited")
    assert world.model.requests[-1].sent["messages"][2].keys() == {"role", "content", "tool_calls", *fields}
