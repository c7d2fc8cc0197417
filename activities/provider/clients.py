"""The SDK's clients. They read their own variables, and never retry: Temporal does."""

import anthropic

from towpath.contracts.errors import Refused
from towpath.contracts.roles import Provider
from towpath.contracts.text import preview

Client = anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex

# Reads are timed by the attempt's own clock, which stands still while the machine sleeps.
_TIMEOUT = anthropic.Timeout(None, connect=20)


class Clients:
    def __init__(self) -> None:
        self._clients: dict[Provider, Client] = {}

    def get(self, provider: Provider) -> Client:
        if provider not in self._clients:
            try:
                self._clients[provider] = _connect(provider)
            except (anthropic.AnthropicError, ValueError) as error:
                raise Refused(
                    f"the worker cannot use {provider}: {preview(str(error), 300)}", "missing_key"
                ) from None
        return self._clients[provider]

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()


def _connect(provider: Provider) -> Client:
    if provider == "bedrock":
        return anthropic.AsyncAnthropicBedrock(max_retries=0, timeout=_TIMEOUT)
    if provider == "vertex":
        return anthropic.AsyncAnthropicVertex(max_retries=0, timeout=_TIMEOUT)
    client = anthropic.AsyncAnthropic(max_retries=0, timeout=_TIMEOUT)
    if not (client.api_key or client.auth_token or client.credentials):
        raise Refused(
            "the worker has no Anthropic key; export ANTHROPIC_API_KEY and run the command again "
            "(a worker that you started yourself needs a restart)",
            "missing_key",
        )
    return client
