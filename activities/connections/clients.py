"""The SDKs' clients. They never retry: Temporal does."""

import os
from typing import Any

import anthropic
import httpx2

from towpath.activities.connections.keys import connection_of, personal_key, url_of, workers_key
from towpath.activities.runtime.settings import Connection, WorkerSettings
from towpath.contracts.errors import Refused
from towpath.contracts.text import preview

Client = Any
"""A client of the anthropic SDK, or of the optional openai SDK."""

# Reads are timed by the attempt's own clock, which stands still while the machine sleeps.
_TIMEOUT = httpx2.Timeout(None, connect=20)


class Clients:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._clients: dict[str, Client] = {}
        self.http = anthropic.DefaultAsyncHttpxClient(timeout=_TIMEOUT, follow_redirects=False)

    def get(self, name: str) -> Client:
        """Give the connection's client, with the worker's own key."""
        if name not in self._clients:
            try:
                self._clients[name] = self._connect(name, connection_of(self._settings, name), None)
            except (anthropic.AnthropicError, ValueError) as error:
                raise Refused(
                    f"the worker cannot use {name}: {preview(str(error), 300)}", "missing_key"
                ) from None
        return self._clients[name]

    async def paid_by(self, name: str, credential: str | None) -> Client:
        """Give the client that a run pays with. A client with a personal key is not cached, so no other run gets it."""
        if credential is None:
            return self.get(name)
        key = await personal_key(self._settings, credential, name)
        return self._connect(name, connection_of(self._settings, name), key)

    async def close(self) -> None:
        await self.http.aclose()

    def _connect(self, name: str, connection: Connection, key: str | None) -> Client:
        options: dict[str, Any] = {"max_retries": 0, "timeout": _TIMEOUT, "http_client": self.http}
        if connection.protocol == "bedrock":
            return anthropic.AsyncAnthropicBedrock(base_url=connection.url, **options)
        if connection.protocol == "vertex":
            return anthropic.AsyncAnthropicVertex(base_url=connection.url, **options)
        foreign = bool(key or connection.url)
        if connection.protocol == "openai":
            import openai

            key = key or workers_key(name, connection)
            if foreign:
                options["default_headers"] = _without_own(
                    "OPENAI", "authorization", f"Bearer {key}", openai.omit
                )
            client = openai.AsyncOpenAI(api_key=key, base_url=url_of(connection), **options)
            if foreign:
                client.organization = client.project = None
            return client
        if not key and name not in self._settings.connections:
            # The SDK has more ways to find the worker's own than a variable.
            own = anthropic.AsyncAnthropic(**options)
            if own.api_key or own.auth_token or own.credentials:
                return own
        key = key or workers_key(name, connection)
        if foreign:
            options["default_headers"] = _without_own("ANTHROPIC", "x-api-key", key, anthropic.omit)
        return anthropic.AsyncAnthropic(api_key=key, base_url=url_of(connection), **options)


def _without_own(provider: str, key_header: str, value: str, omit: object) -> dict[str, object]:
    """The SDKs add headers from the worker's environment, and those may hold the worker's own key."""
    names = [
        line.partition(":")[0].strip()
        for line in os.environ.get(f"{provider}_CUSTOM_HEADERS", "").splitlines()
    ]
    return {name: value if name.lower() == key_header else omit for name in filter(None, names)}
