"""Waiting out a server that is down or limits the rate. Temporal's retries do the waiting, so it takes no slot."""

import contextlib
import time
from datetime import timedelta
from email.utils import mktime_tz, parsedate_tz

import httpx2
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from towpath.contracts.errors import ForgeUnavailable

_TRIES = 16
"""With the pauses below, about ten minutes."""
_LONGEST_PAUSE = 60
_LONGEST_ASKED_FOR = 900


def try_again_in(seconds: float, reason: str, code: str) -> ApplicationError:
    """Give the failure with which an activity frees its slot, and has Temporal run it again later."""
    delay = timedelta(seconds=seconds)
    return ApplicationError(
        reason, type=code, next_retry_delay=delay, category=ApplicationErrorCategory.BENIGN
    )


def forge_failure(outage: ForgeUnavailable, attempt: int) -> ApplicationError:
    """Give the failure with which an activity asks for its next try at a forge, or gives up."""
    if attempt >= _TRIES or outage.seconds > _LONGEST_ASKED_FOR:
        message = f"{outage.message}; try again in {max(outage.seconds, _LONGEST_PAUSE):.0f} s"
        return ApplicationError(message, type=outage.code, non_retryable=True)
    backoff = min(0.25 * 2**attempt, _LONGEST_PAUSE)
    return try_again_in(max(outage.seconds, backoff), outage.message, outage.code)


def retry_after(headers: httpx2.Headers) -> float | None:
    """Read the seconds for which a server asks to be left alone. `Retry-After` may be a number or a date."""
    value = headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        if "retry-after-ms" in headers:
            return float(headers["retry-after-ms"]) / 1000
        return float(value)
    date = parsedate_tz(value)
    return mktime_tz(date) - time.time() if date else None
