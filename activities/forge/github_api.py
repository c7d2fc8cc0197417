"""Requests to GitHub's REST API: paging, ETags, redirects, rate limits and refusals."""

import contextlib
import functools
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

import httpx2
from cachetools import LRUCache

from towpath.activities.runtime.outages import retry_after
from towpath.activities.runtime.ownership import confirm_ownership
from towpath.contracts import limits
from towpath.contracts.base import digest
from towpath.contracts.errors import ForgeUnavailable, Refused
from towpath.contracts.text import preview

PAGES = 100
_PAGE = 100
_MOVED = (301, 307, 308)
_UNSTATED_PAUSE = 60

_tagged: LRUCache[str, httpx2.Response] = LRUCache(64 * limits.MIB, lambda reply: len(reply.content) + 2000)
"""Replies that have an ETag. Asking whether one has changed costs no quota."""
_certificates = functools.cache(httpx2.create_ssl_context)


class Declined(Refused):
    codes = ("forge_refused",)

    def __init__(self, status: int, said: str) -> None:
        super().__init__(f"the forge refused with {status}: {said}")
        self.status = status
        self.said = said


@dataclass(frozen=True)
class GitHubApi:
    root: str
    repository: str
    """As OWNER/NAME."""
    token: str = field(repr=False)

    def url(self, path: str, **query: str | int) -> str:
        """A path is within the repository, unless it starts with a slash."""
        whole = path if path.startswith("/") else f"/repos/{self.repository}/{path}".rstrip("/")
        return str(httpx2.URL(f"{self.root}{whole}", params=query or None))

    async def get(self, path: str) -> Any:
        return (await self.request("GET", path)).json()

    async def find(self, path: str) -> Any:
        """Like `get`, but what does not exist is None."""
        reply = await self.request("GET", path, expected=(404, 410))
        return reply.json() if reply.is_success else None

    async def listed(self, path: str, under: str = "", **query: str) -> AsyncIterator[Any]:
        """Give the items of every page, found at the key `under` if there is one."""
        url = self.url(path, **query, per_page=_PAGE)
        for page in range(1, PAGES + 1):
            reply = await self._exchange("GET", url)
            items = (reply.json()[under] if under else reply.json()) or []
            for item in items:
                yield item
            # A full page is unchanged by one more item, so its ETag would hide the link to the next.
            following = self.url(path, **query, per_page=_PAGE, page=page + 1) if len(items) == _PAGE else ""
            url = reply.links.get("next", {}).get("url", following)
            if not url or not self._is_ours(url):
                return

    async def request(
        self, method: str, path: str, json: Any = None, expected: tuple[int, ...] = ()
    ) -> httpx2.Response:
        return await self._exchange(method, self.url(path), json, expected)

    async def graphql(self, query: str, **variables: str | int) -> Any:
        """Merge queues, and the time of an edit, are not in the REST API."""
        url = f"{self.root.removesuffix('/v3')}/graphql"
        answer = (await self._exchange("POST", url, {"query": query, "variables": variables})).json()
        errors = answer.get("errors") or []
        if any(error.get("type") == "RATE_LIMITED" for error in errors):
            raise ForgeUnavailable("the forge limits the rate", _UNSTATED_PAUSE)
        if errors:
            raise Declined(422, preview(errors[0]["message"], 300))
        return answer["data"]

    async def fields_of(self, kind: str, number: int, fields: str) -> Any:
        """Read fields of an `issue` or a `pullRequest` through GraphQL."""
        owner, _, name = self.repository.partition("/")
        query = (
            "query($owner: String!, $name: String!, $number: Int!) "
            f"{{ repository(owner: $owner, name: $name) {{ {kind}(number: $number) {{ {fields} }} }} }}"
        )
        return (await self.graphql(query, owner=owner, name=name, number=number))["repository"][kind]

    async def download(self, url: str) -> AsyncIterator[bytes]:
        """Give a file in parts. If that redirects to another host, the token stays behind."""
        async with self._client() as client, client.stream("GET", url, follow_redirects=True) as reply:
            if not reply.is_success:
                await reply.aread()
                raise self._failure(reply)
            async for part in reply.aiter_bytes():
                yield part

    def refusal(self, reply: httpx2.Response) -> Declined:
        said = reply.text
        with contextlib.suppress(ValueError, KeyError, TypeError):
            said = f"{reply.json()['message']} {reply.json().get('errors') or ''}"
        # A fine-grained or App token is told here which permission it lacks.
        if reply.status_code == 403 and "x-accepted-github-permissions" in reply.headers:
            said += f" (the token needs {reply.headers['x-accepted-github-permissions']})"
        return Declined(reply.status_code, preview(said.replace(self.token, "[token]"), 300))

    async def _exchange(
        self, method: str, url: str, json: Any = None, expected: tuple[int, ...] = ()
    ) -> httpx2.Response:
        key = digest(self.token, method, url)
        known = _tagged.get(key)
        headers = {"if-none-match": known.headers["etag"]} if known else {}
        await confirm_ownership()
        async with self._client() as client:
            reply = await client.request(method, url, json=json, headers=headers)
            # A renamed repository. A client's own redirects would turn a POST into a GET.
            moved = str(reply.url.join(reply.headers.get("location", "")))
            if reply.status_code in _MOVED and self._is_ours(moved):
                reply = await client.request(method, moved, json=json, headers=headers)
        if known and reply.status_code == 304:
            return known
        if method == "GET" and reply.status_code == 200 and "etag" in reply.headers:
            _tagged[key] = reply
        if reply.is_success or (reply.status_code in expected and _pause_asked_by(reply) is None):
            return reply
        raise self._failure(reply)

    @contextlib.asynccontextmanager
    async def _client(self) -> AsyncIterator[httpx2.AsyncClient]:
        headers = {
            "authorization": f"Bearer {self.token}",
            "accept": "application/vnd.github+json",
            "user-agent": "towpath",
            "x-github-api-version": "2022-11-28",
        }
        try:
            async with httpx2.AsyncClient(timeout=30, headers=headers, verify=_certificates()) as client:
                yield client
        except httpx2.HTTPError as error:
            raise ForgeUnavailable(f"the forge did not answer ({type(error).__name__})") from None

    def _failure(self, reply: httpx2.Response) -> Refused:
        pause = _pause_asked_by(reply)
        if pause is not None:
            return ForgeUnavailable("the forge limits the rate", pause)
        if reply.is_server_error:
            return ForgeUnavailable(f"the forge failed with {reply.status_code}")
        return self.refusal(reply)

    def _is_ours(self, url: str) -> bool:
        """The token must not follow a link to another host."""
        there, here = httpx2.URL(url), httpx2.URL(self.root)
        return (there.scheme, there.netloc) == (here.scheme, here.netloc)


def _pause_asked_by(reply: httpx2.Response) -> float | None:
    """Give the seconds until a rate limit is over, or None if the reply is about something else."""
    if reply.status_code not in (403, 429):
        return None
    asked = retry_after(reply.headers)
    if asked is not None:
        return asked
    if reply.headers.get("x-ratelimit-remaining") == "0" and "x-ratelimit-reset" in reply.headers:
        return float(reply.headers["x-ratelimit-reset"]) - time.time()
    return _UNSTATED_PAUSE if reply.status_code == 429 or "rate limit" in reply.text.lower() else None
