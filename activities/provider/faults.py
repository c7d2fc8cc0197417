"""What to do about a model call that failed."""

import contextlib
import email.utils
import time
from dataclasses import dataclass
from typing import Literal

import anthropic
import httpx2

from towpath.activities.provider.clients import Client
from towpath.contracts.text import preview

# An error in mid-stream comes with status 200, so its type stands in for the status it would have had.
_STATUS = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}
_NO_CREDIT = ("spend_limit_reached", "credit balance is too low", "API usage limits")
_TOO_LONG = ("prompt is too long", "exceed context limit", "Input is too long")


@dataclass(frozen=True)
class Fault:
    remedy: Literal["retry", "wait", "compact", "fail"]
    code: str
    text: str
    free: bool = False
    """The provider certainly did no work that it could bill."""
    retry_after: float | None = None


def classify(error: BaseException, client: Client) -> Fault:
    if isinstance(error, anthropic.APIStatusError):
        return _refusal(error, client)
    # The text of these may quote a header, and so a key; the type says enough.
    cause = error.__cause__ or error
    if isinstance(cause, httpx2.LocalProtocolError | UnicodeEncodeError):
        return Fault(
            "wait",
            "bad_key",
            "the key holds a space, a line break or another character that no key has",
            free=True,
        )
    if isinstance(
        error, anthropic.APIConnectionError | httpx2.TransportError | OSError | ValueError | KeyError
    ):
        never_sent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
        return Fault(
            "retry", "connection", f"the connection failed ({type(cause).__name__})", free=never_sent
        )
    return Fault(
        "wait", "client", f"the provider's client failed: {_hide(f'{type(error).__name__}: {error}', client)}"
    )


def _refusal(error: anthropic.APIStatusError, client: Client) -> Fault:
    inner = error.body.get("error") if isinstance(error.body, dict) else None
    detail = inner if isinstance(inner, dict) else {}
    free = error.status_code != 200
    status = error.status_code if free else _STATUS.get(detail.get("type", ""), 500)
    said = _hide(f"{detail.get('type', status)}: {detail.get('message', error.message)}", client)
    if status == 402 or any(sign in str(error.body) for sign in _NO_CREDIT):
        return Fault("wait", "no_credit", f"the account is out of credit ({said})", free)
    if status in (401, 403):
        return Fault("wait", "bad_key", f"the worker's key was refused ({said})", free)
    if status == 413 or (status == 400 and any(sign in said for sign in _TOO_LONG)):
        return Fault("compact", "context_overflow", said, free)
    if status in (408, 409, 429) or status >= 500:
        # A gateway that gave up on the call cannot say whether it went on behind it.
        return Fault(
            "retry",
            "overloaded",
            said,
            free and status not in (502, 504),
            _retry_after(error.response.headers),
        )
    return Fault("fail", "provider_refused", f"the provider refused the request ({said})", free)


def _hide(text: str, client: Client) -> str:
    for name in ("api_key", "auth_token", "access_token", "aws_secret_key"):
        if secret := getattr(client, name, None):
            text = text.replace(secret, "[key]")
    return preview(text, 400)


def _retry_after(headers: httpx2.Headers) -> float | None:
    value = headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        return float(headers["retry-after-ms"]) / 1000 if "retry-after-ms" in headers else float(value)
    date = email.utils.parsedate_tz(value)
    return email.utils.mktime_tz(date) - time.time() if date else None
