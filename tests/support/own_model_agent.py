"""An Agent Client Protocol program that uses no connection, as one with a model of its own would."""

import asyncio

import acp


class Agent:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        return acp.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, **_):
        return acp.NewSessionResponse(session_id="s")

    async def prompt(self, session_id, prompt, **_):
        if "SAY NOTHING" not in prompt[0].text:
            content = acp.schema.TextContentBlock(type="text", text="I thought it over.")
            await self.client.session_update(session_id, acp.schema.AgentMessageChunk(content=content))
        return acp.PromptResponse(stop_reason="end_turn")


asyncio.run(acp.run_agent(Agent()))
