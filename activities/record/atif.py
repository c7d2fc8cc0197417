"""A run in the Agent Trajectory Interchange Format: its agents' attempts in the order in which they began."""

import importlib.metadata
import json
from typing import Any

from towpath.activities.agent.provider import messages
from towpath.activities.context import WorkerContext
from towpath.activities.run.context import RunContext
from towpath.contracts.errors import Refused
from towpath.contracts.reading import ExportQuery
from towpath.contracts.run.attempt_ids import path_of
from towpath.contracts.run.journal import AgentReady, Finished
from towpath.store.facts import Message, result_text
from towpath.store.recording import RecordedTurn, turns_of

Step = dict[str, Any]


async def atif(worker: WorkerContext, request: ExportQuery) -> bytes:
    store = worker.store
    run = await RunContext.latest(worker, request.run, request.head)
    steps: list[Step] = []
    roots: list[Message] = []
    seen: set[str] = set()
    for entry in run.journal.standing():
        if isinstance(entry, AgentReady) and entry.attempt not in seen:
            seen.add(entry.attempt)
            root, *_, prompt = await store.facts.conversation(run.position.origin.family, entry.cursor.head)
            extra = {"extra": {"attempt": entry.attempt}}
            if root not in roots[-1:]:
                steps.append({"source": "system", "message": root["system"], **extra})
            roots.append(root)
            if not entry.cursor.turn:
                steps.append({"source": "user", "message": messages.text_in(prompt), **extra})
            for turn in await turns_of(store, run.journal, entry.attempt):
                if turn.key not in seen:
                    seen.add(turn.key)
                    steps += [
                        {"source": "user", "message": messages.text_in(one), **extra} for one in turn.heard
                    ]
                    steps.append(await _step(worker, turn, root["model"]))
        elif isinstance(entry, Finished) and path_of(entry.attempt) not in run.definition.agents:
            said = f"{entry.attempt}: {entry.result.outcome}: {entry.result.summary}"
            steps.append({"source": "system", "message": said, "extra": {"attempt": entry.attempt}})
    if not roots:
        raise Refused(f"no agent has worked in run {run.id}, so it has no trajectory")
    tools = {tool["name"]: tool for root in roots for tool in root["tools"]}
    trajectory = {
        "schema_version": "ATIF-v1.6",
        "session_id": run.id,
        "agent": {
            "name": "towpath",
            "version": importlib.metadata.version("towpath"),
            "model_name": roots[0]["model"],
            "tool_definitions": [_function(tool) for tool in tools.values()],
            "extra": {"pipeline": run.position.origin.pipeline},
        },
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": _totals(steps),
    }
    return json.dumps(trajectory, indent=1).encode()


async def _step(worker: WorkerContext, turn: RecordedTurn, model: str) -> Step:
    reply = turn.reply or {"content": []}
    calls = messages.calls_in(reply)
    answers = [result.message["content"][0] for result in turn.results]
    thoughts = [
        one.get("thinking") or one.get("text")
        for one in reply["content"]
        if one["type"] in ("thinking", "reasoning")
    ]
    results = [
        {"source_call_id": one["tool_use_id"], "content": result_text(one)}
        for one in answers
        if one["tool_use_id"] in [call["id"] for call in calls]
    ]
    optional = {
        "reasoning_content": "\n".join(filter(None, thoughts)),
        "tool_calls": [
            {"tool_call_id": call["id"], "function_name": call["name"], "arguments": call["input"]}
            for call in calls
        ],
        "observation": results and {"results": results},
        "metrics": await _metrics(worker, turn),
    }
    return {
        "source": "agent",
        "timestamp": turn.at.isoformat(),
        "model_name": model,
        "message": messages.text_in(reply),
        **{key: value for key, value in optional.items() if value},
        "extra": {"attempt": turn.attempt, "turn": turn.number, "run": turn.run},
    }


async def _metrics(worker: WorkerContext, turn: RecordedTurn) -> dict[str, Any]:
    usage = await worker.store.spending.of_effect(turn.key)
    if not usage.model_calls:
        return {}
    return {
        "prompt_tokens": usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens,
        "completion_tokens": usage.output_tokens,
        "cached_tokens": usage.cache_read_tokens,
        "cost_usd": usage.cost_usd,
    }


def _totals(steps: list[Step]) -> dict[str, Any]:
    names = ("prompt_tokens", "completion_tokens", "cached_tokens", "cost_usd")
    totals = {
        f"total_{name}": sum(step.get("metrics", {}).get(name) or 0 for step in steps) for name in names
    }
    return totals | {"total_steps": len(steps)}


def _function(tool: Message) -> dict[str, Any]:
    described = {
        "name": tool["name"],
        "description": tool.get("description", ""),
        "parameters": tool["input_schema"],
    }
    return {"type": "function", "function": described}
