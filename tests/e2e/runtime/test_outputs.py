import pytest

from towpath.testing import call, say

SCHEMA = "{type: object, required: [n], properties: {n: {$ref: '#/$defs/n'}}, $defs: {n: {type: integer}}}"


def counting(world, more=""):
    return world.pipeline(
        "{id: count, kind: agent, role: counter}",
        "{id: use, kind: shell, command: 'echo {{ steps.count.output.n }} > a.txt'}",
        head=f"unverified: true\nroles: {{counter: {{prompt: Count., {more} output: {SCHEMA}}}}}",
    )


@pytest.mark.parametrize(
    "reply",
    [
        call("submit", output={"n": 3}),
        call("submit", n=3),
        call("submit", output='{"n": 3}'),
        call("submit", output='```json\n{"n": 3}\n```'),
        say('Here it is:\n```json\n{"n": 3}\n```'),
    ],
    ids=["plain", "unwrapped", "string", "fence", "reply"],
)
async def test_json_is_accepted_however_it_is_wrapped(world, reply):
    world.model.on("", reply)
    assert world.delivered(await world.finish(counting(world)), "a.txt") == "3"


@pytest.mark.journey
async def test_issues_come_back_structured_and_one_repair_is_allowed(world):
    world.model.on("", call("submit", output={"n": "three"}), call("submit", output={"n": 3}))
    await world.finish(counting(world))
    assert (
        '"path": "$.n"' in world.model.requests[1].results[0]
        and '"code": "type"' in world.model.requests[1].results[0]
    )


async def test_a_second_bad_result_fails_and_the_raw_reply_is_kept(world):
    world.model.on("", say("three, I think"), call("submit", output={"n": "RAW"}))
    state = await world.finish(counting(world), expect="failed")
    assert (state.error.code, state.usage.model_calls) == ("invalid_output", 2)
    assert any(
        "RAW" in line.text for line in [line async for line in world.run.logs() if line.kind == "call"]
    )


async def test_the_repair_can_go_to_a_stronger_model(world):
    world.model.on("", call("submit", output={"n": "three"}))
    world.model.on(
        lambda request: request.body["model"] == "claude-opus-5-6", call("submit", output={"n": 3})
    )
    await world.finish(counting(world, "escalate_to: claude-opus-5-6,"))
    assert '"three"' in world.model.requests[1].prompt and "$.n" in world.model.requests[1].prompt
