"""Requests to GitHub's REST API: paging, rate limits and refusals."""

import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import httpx2
from temporalio import activity
from temporalio.exceptions import ApplicationError

from towpath.activities.runtime.ownership import confirm_ownership
from towpath.contracts.errors import Refused
from towpath.contracts.text import preview

_TRIES = 6
_LONGEST_DELAY = 120
_PAGES = 100


@dataclass(frozen=True)
class GitHubApi:
    url: str
    """The API's URL for one repository."""
    token: str = field(repr=False)

    async def listed(
        self, path: str, under: str = "", optional: bool = False, **query: str
    ) -> AsyncIterator[Any]:
        """Give the items of every page, found at the key `under` if there is one.

        An `optional` list is one that a forge may not have at all.
        """
        url = str(httpx2.URL(f"{self.url}/{path}", params={**query, "per_page": 100}))
        for _ in range(_PAGES):
            reply = await self.request("GET", url, expected=(404, 405) if optional else ())
            if not reply.is_success:
                return
            items = reply.json()[under] if under else reply.json()
            for item in items or []:
                yield item
            url = reply.links.get("next", {}).get("url", "")
            # The token must not follow a link to another host.
            if not url or httpx2.URL(url).netloc != httpx2.URL(self.url).netloc:
                return

    async def request(
        self, method: str, url: str, json: Any = None, expected: tuple[int, ...] = ()
    ) -> httpx2.Response:
        headers = {
            "authorization": f"Bearer {self.token}",
            "accept": "application/vnd.github+json",
            "user-agent": "towpath",
        }
        await confirm_ownership()
        try:
            async with httpx2.AsyncClient(timeout=30, follow_redirects=method == "GET") as client:
                result = await client.request(
                    method, url, json=json, headers=headers | {"x-github-api-version": "2022-11-28"}
                )
        except httpx2.HTTPError as error:
            raise _retry_later(f"the forge did not answer ({type(error).__name__})", 1) from None
        if result.is_success or result.status_code in expected:
            return result
        if result.status_code in (403, 429) and "retry-after" in result.headers:
            raise _retry_later("the forge limits the rate", float(result.headers["retry-after"]))
        if result.status_code in (403, 429) and result.headers.get("x-ratelimit-remaining") == "0":
            raise _retry_later(
                "the forge limits the rate", float(result.headers["x-ratelimit-reset"]) - time.time()
            )
        raise (
            _retry_later(f"the forge failed with {result.status_code}", 1)
            if result.is_server_error
            else self.refusal(result)
        )

    def refusal(self, result: httpx2.Response) -> Refused:
        said = preview(result.text.replace(self.token, "[token]"), 300)
        return Refused(f"the forge refused with {result.status_code}: {said}", "forge_refused")


def _retry_later(reason: str, seconds: float) -> Exception:
    if seconds > _LONGEST_DELAY or not activity.in_activity() or activity.info().attempt >= _TRIES:
        return Refused(f"{reason}; try again in {max(seconds, 60):.0f} s", "forge_unavailable")
    return ApplicationError(
        reason, type="forge_unavailable", next_retry_delay=timedelta(seconds=max(seconds, 0.5))
    )
