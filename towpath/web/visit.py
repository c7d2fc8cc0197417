"""One request to the review page: who makes it, what they may see, and how pages link to each other."""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse

from towpath.client import Client, Run
from towpath.contracts.errors import Conflict, InvalidInput, NotFound, Unavailable
from towpath.contracts.state import State
from towpath.contracts.text import preview
from towpath.report.templating import render_template

T = TypeVar("T")

_PATIENCE = 5


@dataclass(frozen=True)
class Viewer:
    """A person who has logged in to your service."""

    name: str
    """Their decisions are recorded under this, and an approval's `approvers` are matched against it."""
    tenants: Sequence[str] | None
    """The tenants whose runs they may see and act on. None means every run, those with no tenant too."""
    may_start: bool = False
    """Whether they may start a run, on a repository and for a tenant of a run that they can see."""

    def may_see(self, state: State) -> bool:
        return self.tenants is None or state.tenant in self.tenant_list

    @property
    def tenant_list(self) -> list[str]:
        # One name given as text must not match its own parts.
        return [self.tenants] if isinstance(self.tenants, str) else list(self.tenants or ())


@dataclass
class Visit:
    """Templates know this as `live`."""

    request: Request
    client: Client
    viewer: Viewer
    temporal_ui: str | None
    nonce: str = field(default_factory=lambda: secrets.token_hex(12))
    """The request id of whatever this page's forms send, so that sending one twice acts once."""

    def url(self, *parts: str, **query: object) -> str:
        path = "/".join([self.request.scope.get("root_path", ""), *(quote(part, safe="") for part in parts)])
        given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
        return f"{path}?{given}" if given else path

    def temporal_url(self, run: str) -> str | None:
        if self.temporal_ui is None:
            return None
        return f"{self.temporal_ui}/namespaces/{quote(self.client.temporal.namespace)}/workflows/{quote(run)}"

    def given(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()

    def number(self, name: str) -> int:
        if not re.fullmatch("[0-9]{0,18}", self.given(name)):
            raise InvalidInput(f"{name} takes a whole number")
        return int(self.given(name) or 0)

    async def open_run(self, parameter: str = "id") -> tuple[Run, State]:
        """Every route comes to a run through this. Another tenant's run looks like one that does not exist."""
        id = self.request.path_params[parameter]
        try:
            run = await self.soon(self.client.find(id))
            state = await self.soon(run.state())
            if self.viewer.may_see(state):
                return run, state
        except (NotFound, Conflict):
            pass
        raise NotFound(f'there is no run "{preview(id)}"')

    async def soon(self, reading: Awaitable[T], seconds: float = _PATIENCE) -> T:
        """The SDK would wait out an outage, and a page must say that there is one."""
        try:
            return await asyncio.wait_for(reading, seconds)
        except TimeoutError:
            raise Unavailable(f"it has waited {seconds:g} s for {self.client.awaited}") from None

    async def render(self, template: str, status: int = 200, /, **values: object) -> HTMLResponse:
        return HTMLResponse(await asyncio.to_thread(render_template, template, live=self, **values), status)
