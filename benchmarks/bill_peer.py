"""The scripts of `bill.py` on pydantic-ai, with its caching on. It runs in the peers' environment."""

import json
import sys
import time
from pathlib import Path

from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.usage import UsageLimits

url, key, repo, plan = sys.argv[1:]
CACHING = dict.fromkeys(
    ("anthropic_cache_instructions", "anthropic_cache_tool_definitions", "anthropic_cache_messages"), True
)


def read_file(path: str) -> str:
    return Path(repo, path).read_text()


def edit_file(path: str, old: str, new: str) -> str:
    return "Edited."


def write_file(path: str, content: str) -> str:
    return "Written."


def submit(output: dict) -> str:
    raise Submitted


class Submitted(Exception):
    pass


async def stream(_, events):
    async for _ in events:
        pass


model = AnthropicModel("claude-sonnet-5-6", provider=AnthropicProvider(base_url=url, api_key=key))
histories = {}
for step in json.loads(plan):
    time.sleep(step["after"])
    agent = Agent(
        model,
        instructions=step["system"],
        tools=[read_file, edit_file, write_file, submit],
        model_settings=CACHING,
    )
    try:
        result = agent.run_sync(
            step["prompt"],
            message_history=histories.get(step["system"]),
            usage_limits=UsageLimits(request_limit=None),
            event_stream_handler=stream,
        )
        histories[step["system"]] = result.all_messages()
    except Submitted:
        pass
