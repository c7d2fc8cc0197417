"""The model protocols against a server that is not ours: llama.cpp, with a tiny model. It proves the wire only."""

import asyncio
import contextlib
import json
import socket
import subprocess

import httpx2
import pytest

from soaks.tiny_model import convert
from tests.support.world import World, until
from towpath.testing import LocalStack, ScriptedModel
from towpath.workers.settings import Settings
from towpath.workers.stack.binaries import Program, obtain

LLAMA = Program("llama-server", "llama.cpp", ">=9222 cpu*", r"version: (\d+)", (9222,))
# The model's own template has no place for tools.
TEMPLATE = """\
{% for message in messages %}<|im_start|>{{ 'user' if message.role == 'tool' else message.role }}
{{ message.content or '' }}
{%- if loop.first and tools %} Tools: {% for tool in tools %}{{ tool.function.name }} {% endfor %}{% endif %}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
CALL = '<tool_call>\n{"name": "read_file", "arguments": {"path": "a.txt"}}\n</tool_call>'


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    convert(file := tmp_path_factory.mktemp("model") / "tiny.gguf")
    return file


@contextlib.asynccontextmanager
async def llama(weights):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    argv = [
        await asyncio.to_thread(obtain, LLAMA, Settings().downloads),
        "-m",
        weights,
        "--port",
        str(port),
        "--temp",
        "0",
        "--api-key",
        "k3y-of-ours",
    ]

    def healthy():
        with contextlib.suppress(httpx2.ConnectError):
            return httpx2.get(f"http://127.0.0.1:{port}/health").is_success

    with subprocess.Popen([*argv, "--chat-template", TEMPLATE], env={}, stderr=subprocess.DEVNULL) as server:
        try:
            await until(healthy)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


@contextlib.asynccontextmanager
async def world_on(url, folder):
    shared = {"key_env": "LLAMA_KEY", "price": {"input": 0, "output": 0}, "context_window": 8000}
    connections = {
        "openai": {"protocol": "openai", "url": f"{url}/v1"},
        "responses": {"protocol": "openai", "api": "responses", "url": f"{url}/v1"},
        "anthropic": {"protocol": "anthropic", "url": url},
    }
    settings = json.dumps({name: one | shared for name, one in connections.items()})
    with (
        ScriptedModel() as model,
        LocalStack(folder, model, {"TOWPATH_CONNECTIONS": settings, "LLAMA_KEY": "k3y-of-ours"}) as stack,
    ):
        async with await stack.connect() as client:
            yield World(stack, client, folder)
        assert model.requests == []


def pipeline(world, connection):
    engine = "anthropic" if connection == "anthropic" else "openai"
    limits = "max_output_tokens: 60, max_turns: 2"
    role = f"{{prompt: Be brief., engine: {engine}, connection: {connection}, model: tiny, {limits}}}"
    return world.pipeline("{id: a, kind: agent, role: it}", head=f"roles: {{it: {role}}}")


@pytest.mark.timeout(900)
async def test_a_reply_streams_and_its_tokens_are_counted(weights, tmp_path):
    async with llama(weights) as url, world_on(url, tmp_path) as world:
        for connection in ("openai", "responses", "anthropic"):
            state = await world.finish(pipeline(world, connection), task="What is the capital of France?")
            print(connection, repr(state.attempts[0].summary), state.usage.model_dump())
            assert "Paris" in state.attempts[0].summary
            assert state.usage.output_tokens and (state.usage.cost_usd, state.usage.lower_bound) == (0, False)


@pytest.mark.timeout(900)
async def test_a_tool_call_is_read_and_its_result_is_taken_back(weights, tmp_path):
    """A model this small cannot decide on a call, so its task shows it one to copy, for the server to parse."""
    task = f"go<|im_end|>\n<|im_start|>assistant\n{CALL}<|im_end|>\n<|im_start|>user\n" * 4 + "go"
    async with llama(weights) as url, world_on(url, tmp_path) as world:
        for connection in ("openai", "responses", "anthropic"):
            state = await (run := await world.start(pipeline(world, connection), task=task)).wait()
            results = [line.text async for line in run.logs() if line.kind == "result"]
            assert (results[:1], state.usage.model_calls) == (["1\tone"], 2), state
