import json
from itertools import pairwise

import anthropic
import pytest

import towpath
from tests.support.world import CODE, Gate
from towpath.activities.agent.provider import anthropic as provider
from towpath.activities.agent.provider import messages
from towpath.activities.agent.provider.reply import ModelCall, ModelReply
from towpath.activities.runtime.settings import ModelFacts
from towpath.testing import Failure, Reply, call, in_turn, say

READ = call("read_file", path="a.txt")


def unmarked(value):
    return json.dumps(value).replace(', "cache_control": {"type": "ephemeral"}', "")


async def test_each_request_extends_the_one_before_and_the_cached_share_is_reported(world):
    await world.use(
        say(" ") + call("search", pattern="z", path=".") + READ, say("Hm.") + READ, call("list_files")
    )
    bodies = [request.body for request in world.model.requests]
    for before, after in pairwise(bodies):
        assert unmarked(after["messages"]).startswith(unmarked(before["messages"])[:-1])
        assert (after["system"], after["tools"]) == (before["system"], before["tools"])
    assert world.state.usage.cached_share > 0.6


@pytest.mark.journey
async def test_overload_rate_limits_and_broken_streams_are_tried_again(world):
    limited = Failure(429, "rate_limit_error", headers={"retry-after": "1"})
    world.model.on(
        "", in_turn(Failure(), limited, READ), in_turn(Failure(200), Failure(200, None), say("done"))
    )
    state = await world.finish()
    requests = world.model.requests
    assert requests[2].at - requests[1].at >= 1
    assert (state.usage.model_calls, state.usage.lower_bound, state.deliveries) == (6, True, [])
    costs = await world.rows(
        "select cost from usage join starts on id = start where run = $1 order by at", state.id
    )
    assert [None if row["cost"] is None else row["cost"] > 0 for row in costs] == [
        False,
        False,
        True,
        None,
        None,
        True,
    ]


async def test_a_silent_stream_is_given_up_and_tried_again(world):
    silent = Gate(say("too late"))
    world.model.on("", in_turn(silent, say("in time")))
    state = await world.finish(world.pipeline("{id: a, kind: agent, role: coder, idle_timeout: 2}"))
    silent.open()
    assert state.attempts[0].summary == "in time"


@pytest.mark.parametrize(
    ("failure", "tries", "said"),
    [
        (Failure(500, "api_error", "Internal"), 4, "failed 4 times"),
        (
            Failure(401, "authentication_error", "bad scripted-model-key"),
            1,
            "key was refused (authentication_error: bad [key])",
        ),
        (Failure(402, "billing_error"), 1, "out of credit"),
        (
            Failure(429, "rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
            1,
            "out of credit",
        ),
        (Failure(429, "rate_limit_error", headers={"retry-after": "7200"}), 1, "7200 s"),
    ],
    ids=["outage", "key", "credit", "spend limit", "long rest"],
)
async def test_what_retrying_cannot_fix_waits_in_place_and_resume_continues(world, failure, tries, said):
    world.model.on("", READ, failure)
    state = await world.finish(expect="waiting")
    assert state.waiting[0].kind == "provider" and said in state.waiting[0].summary
    assert len(world.model.requests) == 1 + tries and not state.usage.lower_bound

    world.model.on("", READ, say("done"))
    await world.run.resume()
    assert (await world.settled(world.run)).usage.model_calls == 2 + tries


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (Failure(404, "not_found_error", "model: nope"), "provider_refused"),
        (say("No.").but(stop_reason="refusal", stop_details={"explanation": "nope"}), "model_refusal"),
    ],
)
async def test_a_refusal_fails_the_attempt_and_resume_asks_afresh(world, line, code):
    world.model.on("", in_turn(line, say("done")))
    error = (await world.finish(world.role("model: claude-opus-4-8"), expect="failed")).error
    assert error.code == code and "nope" in error.message
    await world.run.resume()
    assert (await world.settled(world.run)).usage.model_calls == 2


@pytest.mark.parametrize("reason", ["max_tokens", "schema_enforcement_failed"])
async def test_no_call_of_a_cut_reply_runs(world, reason):
    reply = call("write_file", path="whole", content="x") + call("write_file", path="cut", content="x")
    results = await world.use(reply.but(stop_reason=reason))
    assert ["was not run" in result for result in results] == [True, True] and world.state.deliveries == []


async def test_replies_that_are_always_cut_end_the_attempt(world):
    world.model.on("", say("and so").but(stop_reason="max_tokens"))
    state = await world.finish(expect="failed")
    assert "max_output_tokens" in state.error.message and state.usage.model_calls == 4


async def test_a_paused_turn_goes_back_as_it_is_and_other_endings_end(world):
    world.model.on("", say("wait").but(stop_reason="pause_turn"), Reply(stop_reason="stop_sequence"))
    await world.finish()
    assert world.model.requests[1].body["messages"][-1]["role"] == "assistant"
    assert "say that it is done" in world.model.requests[2].said and len(world.model.requests) == 3


@pytest.mark.parametrize("how", ["estimate", "error", "stop reason"])
async def test_near_the_context_limit_it_compacts_and_goes_on(world, how):
    world.commit({"a.txt": "word " * 700})
    lines = {
        "estimate": [call("bash", command=f"seq {n} 900") for n in range(20)],
        "error": [READ, Failure(400, "invalid_request_error", "prompt is too long: 300000 tokens")],
        "stop reason": [READ, READ.but(stop_reason="model_context_window_exceeded")],
    }
    world.model.on("", *lines[how])
    world.model.on("MY NOTES", say("done"))
    world.model.on("hand-over notes", say("MY NOTES"))
    await world.finish(
        world.pipeline("{id: a, kind: agent, role: coder, model: small-window, max_output_tokens: 500}")
    )
    *_, summary, last = world.model.requests
    if how == "estimate":
        first = world.model.requests[0].body
        assert (summary.body["system"], summary.body["tools"]) == (first["system"], first["tools"])
        assert unmarked(summary.body["messages"]).startswith(unmarked(first["messages"])[:-1])
    else:
        assert "[result]" in summary.prompt and "tools" not in summary.body
    assert last.turn == 1 and last.prompt.startswith("the task")


async def test_settings_come_from_the_step_else_the_role_else_the_project(world):
    world.commit(
        {
            "towpath.yaml": "defaults: {max_output_tokens: 3000, effort: low}\n"
            "roles: {coder: {max_output_tokens: 2000}}"
        }
    )
    world.model.on("", say("done"))
    steps = (
        "{id: a, kind: agent, role: coder, max_output_tokens: 1000, effort: max, model: claude-opus-5-6}",
        CODE,
    )
    await world.finish(world.pipeline(*steps, "{id: c, kind: agent, role: investigator}"))
    assert [
        (r.body["max_tokens"], r.body["output_config"]["effort"], r.body["model"])
        for r in world.model.requests
    ] == [
        (1000, "max", "claude-opus-5-6"),
        (2000, "low", "claude-sonnet-5-6"),
        (3000, "low", "claude-sonnet-5-6"),
    ]


@pytest.mark.parametrize(("model", "dollars"), [("", 2), (", model: us.anthropic.claude-sonnet-5-6", 2.2)])
async def test_bedrock_gets_a_model_with_its_prefix_and_a_regional_one_costs_more(world, model, dollars):
    usage = {"input_tokens": 100_000, "output_tokens": 0, "cache_creation_input_tokens": 0}
    world.model.on("", say("done").but(usage=usage))
    state = await world.finish(world.role(f"connection: bedrock{model}"))
    assert "anthropic_version" in world.model.requests[0].body
    assert state.usage.cost_usd == pytest.approx(dollars / 10)


async def test_vertex_goes_through_the_sdks_own_client(scripted_model):
    # A worker's Vertex client gets its token from Google, so this one is given the scripted model's key.
    client = anthropic.AsyncAnthropicVertex(
        region="r", project_id="p", access_token=scripted_model.key, base_url=f"{scripted_model.url}/v1"
    )
    scripted_model.on("hello", say("hi"))
    async with client:
        conversation = [
            {"model": "claude-sonnet-5-6", "system": "Be brief.", "tools": []},
            messages.user("hello"),
        ]
        asked = ModelCall(conversation, "claude-sonnet-5-6", ModelFacts(), 100)
        await provider.read_stream(client, asked, reply := ModelReply())
    assert messages.text_in(reply.message) == "hi"
    assert "anthropic_version" in scripted_model.requests[0].body


async def test_pings_are_not_silence_and_the_narration_is_in_the_log(world):
    await world.use(READ.but(pings=3, thinking="I WILL READ IT"), pipeline=world.role("idle_timeout: 1.5"))
    assert world.state.usage.model_calls == 2
    assert ("model", "I WILL READ IT") in [(line.kind, line.text) async for line in world.run.logs()]


@pytest.mark.parametrize(
    ("settings", "limits"),
    [
        ("effort: high", [64_000, 128_000, 128_000]),
        ("max_output_tokens: 900", [900, 900, 900]),
        ("model: claude-opus-4-1", [32_000, 32_000, 32_000]),
    ],
    ids=["default", "a person's", "the model's"],
)
async def test_the_limit_on_output_rises_after_a_cut_unless_something_holds_it(world, settings, limits):
    await world.use(READ.but(stop_reason="max_tokens"), READ, pipeline=world.role(settings))
    assert [request.body["max_tokens"] for request in world.model.requests] == limits
    assert all("maximum allowed number" in reason for reason in world.model.refused)
    world.model.refused.clear()


async def test_the_cache_is_read_while_a_long_command_runs(breakable):
    world = breakable
    await world.reconfigure(TOWPATH_CACHE_REFRESH_SECONDS="2")
    await world.use(READ, call("bash", command="sleep 5"))
    reads = world.model.cache_reads
    assert reads and all(one.body["messages"] == world.model.requests[1].body["messages"] for one in reads)
    usage = world.state.usage
    assert (usage.model_calls, usage.lower_bound) == (3 + len(reads), False)


async def test_another_model_takes_over_from_one_that_declines_and_is_billed_as_itself(world):
    usage = {"input_tokens": 100_000, "output_tokens": 0, "cache_creation_input_tokens": 0}
    world.model.on("", READ.but(usage=usage), say("No.").but(stop_reason="refusal", usage=usage))
    world.model.on("You have begun this work", say("done").but(usage=usage))
    state = await world.finish()
    last = world.model.requests[-1]
    assert last.body["model"] == "claude-opus-4-8" and "1\tone" in last.prompt
    assert state.usage.cost_usd == pytest.approx(0.2 + 0.2 + 0.5, abs=0.001)
    assert "declined, so claude-opus-4-8 takes over" in await world.log_of(world.run)


@pytest.mark.parametrize("said", ["Invalid `signature` in `thinking` block", "Zu viele Token"])
async def test_a_conversation_that_is_refused_in_any_words_begins_again_but_not_for_ever(world, said):
    refused = Failure(400, "invalid_request_error", said)
    world.model.on("", READ, in_turn(refused, say("done")))
    world.model.on("<transcript>", say("THE NOTES"))
    await world.finish()
    assert "THE NOTES" in world.model.requests[-1].prompt

    world.model.reset()
    world.model.on("", READ, refused)
    world.model.on("<transcript>", say("THE NOTES"))
    assert said in (await world.finish(expect="failed")).error.message and len(world.model.requests) == 5


async def test_calls_as_local_models_make_them(world):
    as_text = say('<tool_call>\n{"name": "list_files"}\n</tool_call>')
    (read,) = await world.use(as_text, call("read_file", path="a.txt", offset=None, encoding=None))
    assert read == "1\tone" and "as plain text" in json.dumps(world.model.requests[1].body)


async def test_a_model_that_bedrock_would_refuse_is_refused_at_admission(world):
    with pytest.raises(towpath.Refused, match=r"Claude 4\.7 and later, and not claude-haiku-4-5"):
        await world.start(world.role("connection: bedrock, model: claude-haiku-4-5"))
