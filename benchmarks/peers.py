"""One peer, in the peers' own environment: `peers.py NAME FOLDER DATABASE_URL TEMPORAL_ADDRESS`.

Each line of stdin is a JSON list of prompts, which are run at once. It answers with a line when all have ended.
"""

import asyncio
import contextlib
import json
import os
import sys
import uuid
from datetime import timedelta
from pathlib import Path

NAME, FOLDER, DATABASE, TEMPORAL = sys.argv[1:]
MODEL = "claude-sonnet-5-6"


def read_file(path: str) -> str:
    """Read a file."""
    return Path(FOLDER, path).read_text()


def bare_turn():
    """Give a function that takes one turn of a conversation, and says whether another follows."""
    import anthropic

    client = anthropic.AsyncAnthropic()
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    tools = [{"name": "read_file", "description": "Read a file.", "input_schema": schema}]
    conversations = {}

    async def turn(prompt: str) -> bool:
        messages = conversations.setdefault(prompt, [{"role": "user", "content": prompt}])
        reply = await client.messages.create(model=MODEL, max_tokens=1000, tools=tools, messages=messages)
        if reply.stop_reason != "tool_use":
            del conversations[prompt]
            return False
        asked = reply.content[0]
        result = {"type": "tool_result", "tool_use_id": asked.id, "content": read_file(**asked.input)}
        messages += [
            {"role": "assistant", "content": [asked.to_dict()]},
            {"role": "user", "content": [result]},
        ]
        return True

    return turn


@contextlib.asynccontextmanager
async def bare():
    turn = bare_turn()

    async def run(prompt):
        while await turn(prompt):
            pass

    yield run


@contextlib.asynccontextmanager
async def on_temporal(work, client, **options):
    """Run `work` as a workflow, once for each prompt."""
    from temporalio import workflow
    from temporalio.worker import UnsandboxedWorkflowRunner, Worker

    work.__name__, work.__qualname__ = "run", "Reader.run"
    reader = workflow.defn(type("Reader", (), {"run": workflow.run(work)}))
    runner = UnsandboxedWorkflowRunner()
    async with Worker(client, task_queue=NAME, workflows=[reader], workflow_runner=runner, **options):
        yield lambda prompt: client.execute_workflow(
            "Reader", prompt, id=uuid.uuid4().hex, task_queue=NAME, execution_timeout=timedelta(minutes=3)
        )


@contextlib.asynccontextmanager
async def floor():
    """What an activity for each turn costs by itself. The conversation is only in memory, so it is not durable."""
    from temporalio import activity, workflow
    from temporalio.client import Client

    async def work(self, prompt: str) -> None:
        while await workflow.execute_activity("turn", prompt, start_to_close_timeout=timedelta(minutes=1)):
            pass

    turn = activity.defn(name="turn")(bare_turn())
    async with on_temporal(work, await Client.connect(TEMPORAL), activities=[turn]) as run:
        yield run


def pydantic_agent(tool, durability):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.usage import UsageLimits

    # By name, the model and its HTTP client would be made anew for each request.
    return Agent(AnthropicModel(MODEL), name="reader", tools=[tool], capabilities=[durability]), UsageLimits(
        request_limit=None
    )


@contextlib.asynccontextmanager
async def dbos():
    from dbos import DBOS
    from pydantic_ai.durable_exec.dbos import DBOSDurability

    DBOS(
        config={
            "name": "bench",
            "system_database_url": DATABASE,
            "run_admin_server": False,
            "log_level": "ERROR",
        }
    )
    agent, limits = pydantic_agent(DBOS.step()(read_file), DBOSDurability())

    @DBOS.workflow()
    async def run(prompt):
        await agent.run(prompt, usage_limits=limits)

    DBOS.launch()
    yield run
    DBOS.destroy()


@contextlib.asynccontextmanager
async def temporal():
    from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin, TemporalDurability
    from temporalio.client import Client

    agent, limits = pydantic_agent(read_file, TemporalDurability())

    async def work(self, prompt: str) -> None:
        await agent.run(prompt, usage_limits=limits)

    client = await Client.connect(TEMPORAL, plugins=[PydanticAIPlugin()])
    async with on_temporal(work, client, plugins=[AgentPlugin(agent)]) as run:
        yield run


@contextlib.asynccontextmanager
async def langgraph():
    from langchain_anthropic import ChatAnthropic
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
    from psycopg_pool import AsyncConnectionPool

    model = ChatAnthropic(model=MODEL, max_tokens=1000).bind_tools([read_file])

    async def agent(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node(agent).add_node("tools", ToolNode([read_file]))
    graph.add_edge(START, "agent").add_conditional_edges("agent", tools_condition).add_edge("tools", "agent")
    async with AsyncConnectionPool(DATABASE, max_size=8, kwargs={"autocommit": True}, open=False) as pool:
        await (saver := AsyncPostgresSaver(pool)).setup()
        compiled = graph.compile(checkpointer=saver)
        yield lambda prompt: compiled.ainvoke(
            {"messages": [("user", prompt)]},
            {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 10_000},
            durability="sync",
        )


async def main():
    peers = {"bare": bare, "floor": floor, "dbos": dbos, "temporal": temporal, "langgraph": langgraph}
    async with peers[NAME]() as run:
        while line := await asyncio.to_thread(sys.stdin.readline):
            endings = await asyncio.gather(*map(run, json.loads(line)), return_exceptions=True)
            failures = [repr(one.__cause__ or one)[:200] for one in endings if isinstance(one, Exception)]
            # In one write, because Temporal's core logs to stdout too.
            os.write(1, f"\nRESULT {json.dumps(failures[:1])}\n".encode())


asyncio.run(main())
