"""The shapes in which servers that call themselves compatible with OpenAI really stream a reply."""

import json

import httpx2
import openai
import pytest

from towpath.activities.agent.provider import openai_chat
from towpath.activities.agent.provider.errors import classify
from towpath.activities.agent.provider.reply import ModelCall, ModelReply
from towpath.activities.runtime.settings import Connection, ModelFacts

USAGE = {"prompt_tokens": 7, "completion_tokens": 3}


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def piece(arguments, id=None):
    function = {"arguments": arguments, **({"name": "bash"} if id else {})}
    return delta(tool_calls=[{"index": 0, "id": id, "function": function}])


async def read(*chunks):
    body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    transport = httpx2.MockTransport(
        lambda _: httpx2.Response(200, text=body, headers={"content-type": "text/event-stream"})
    )
    client = openai.AsyncOpenAI(api_key="k", http_client=httpx2.AsyncClient(transport=transport))
    call = ModelCall([{"system": "s", "tools": []}], "m", ModelFacts(), 10)
    reply = ModelReply()
    await openai_chat.read_stream(client, Connection(protocol="openai"), call, reply)
    return reply


async def test_content_in_parts_is_reasoning_and_text():
    thinking = [{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]
    reply = await read(delta(content=thinking), delta(content=thinking), delta("stop", content="yes"))
    assert [block["text"] for block in reply.message["content"]] == ["hmhm", "yes"]


async def test_usage_ends_a_reply_that_has_no_finish_reason():
    assert not (await read(delta(content="4") | {"usage": USAGE})).complete
    reply = await read(delta(content="4"), {"choices": [], "usage": USAGE})
    assert (reply.complete, reply.tokens.total) == (True, 10)


async def test_usage_under_groqs_own_key_counts():
    assert (await read(delta("stop", content="4") | {"x_groq": {"usage": USAGE}})).tokens.total == 10


async def test_calls_that_share_an_index_are_told_apart_by_their_ids():
    reply = await read(
        piece('{"n":', "a"), piece("1}"), piece('{"n":', "b"), piece("2}"), delta("tool_calls")
    )
    assert [(one["id"], one["input"]) for one in reply.message["content"]] == [
        ("a", {"n": 1}),
        ("b", {"n": 2}),
    ]


async def test_a_call_that_the_server_rejects_is_for_the_model_to_correct():
    with pytest.raises(openai.APIError) as raised:
        await read(
            {"error": {"type": "invalid_request_error", "code": "tool_use_failed", "message": "no name"}}
        )
    fault = classify(raised.value, None)
    assert fault.remedy == "correct" and "no name" in fault.text
