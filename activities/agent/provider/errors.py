"""What to do about a model call that failed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import httpx2

from towpath.activities.connections.clients import Client
from towpath.activities.connections.keys import NO_KEY
from towpath.activities.runtime.outages import retry_after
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
    "rate_limit_exceeded": 429,
}
_NEVER_TAKEN = re.compile("context_length|invalid_prompt|image|policy|data_residency")
"""The codes with which the Responses API fails a request that it would fail again."""
_NO_CREDIT = ("spend_limit_reached", "credit balance is too low", "API usage limits", "insufficient_quota")
_TOO_LONG = (
    "prompt is too long",
    "exceed context limit",
    "Input is too long",
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "exceeds the maximum number of tokens",
    "max_tokens_exceeded",
)
"""Only a short cut. A conversation that is refused in other words is compacted too, as `suspects_conversation` says."""
_LONGEST_REPLY = re.compile(r"max_tokens: \d+ > (\d+)|supports at most (\d+) (?:completion|output) tokens")


class StreamError(Exception):
    """An error that came as an event of a stream, and for which the SDK raises nothing."""

    def __init__(self, body: dict[str, object]) -> None:
        self.body = body


@dataclass(frozen=True)
class ProviderError:
    remedy: Literal["retry", "wait", "compact", "correct", "fail"]
    code: str
    text: str
    free: bool = False
    """The provider certainly did no work that it could bill."""
    retry_after: float | None = None
    longest_reply: int | None = None
    """The model's own limit on output, if the request was refused for passing it."""
    rate_limited: bool = False
    suspects_conversation: bool = False
    """What the conversation holds may be the cause: its length, say, or a thinking block whose signature is refused."""


def classify(error: BaseException, client: Client) -> ProviderError:
    """Classify an error of either SDK. Their exceptions have the same shape, but no common base class."""
    keys = [
        getattr(client, name, None) for name in ("api_key", "auth_token", "access_token", "aws_secret_key")
    ]
    response = getattr(error, "response", None)
    if isinstance(response, httpx2.Response):
        return refusal(response.status_code, getattr(error, "body", None), response.headers, keys)
    body = getattr(error, "body", None)
    if isinstance(body, dict):
        return refusal(200, body, httpx2.Headers(), keys)
    # The text of these may quote a header, and so a key; the type says enough.
    cause = error.__cause__ or error
    if isinstance(cause, httpx2.LocalProtocolError | UnicodeEncodeError):
        return ProviderError(
            "wait",
            "bad_key",
            "the key holds a space, a line break or another character that no key has",
            free=True,
        )
    if isinstance(cause, httpx2.TransportError | OSError | ValueError | KeyError):
        never_sent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
        return ProviderError(
            "retry", "connection", f"the connection failed ({type(cause).__name__})", free=never_sent
        )
    return ProviderError(
        "wait", "client", f"the provider's client failed: {_hide(f'{type(error).__name__}: {error}', keys)}"
    )


def refusal(status: int, body: object, headers: httpx2.Headers, keys: Sequence[str | None]) -> ProviderError:
    inner = body.get("error", body) if isinstance(body, dict) else None
    detail = inner if isinstance(inner, dict) else {}
    free = status != 200
    if not free:
        if isinstance(detail.get("code"), int):
            status = detail["code"]
        elif _NEVER_TAKEN.search(str(detail.get("code"))):
            status = 400
        else:
            status = _STATUS.get(detail.get("type", "")) or _STATUS.get(str(detail.get("code")), 500)
    said = _hide(f"{detail.get('type') or status}: {detail.get('message', inner or body)}", keys)
    if detail.get("code") == "tool_use_failed":
        # Groq checks the model's tool calls itself, after the work is done.
        return ProviderError("correct", "provider_refused", said)
    if status == 402 or any(sign in str(body) for sign in _NO_CREDIT):
        return ProviderError("wait", "no_credit", f"the account is out of credit ({said})", free)
    if status in (401, 403):
        return ProviderError("wait", "bad_key", f"the key was refused ({said})", free)
    if status == 413 or (status == 400 and any(sign in str(body) for sign in _TOO_LONG)):
        return ProviderError("compact", "context_overflow", said, free)
    if status in (408, 409, 429) or status >= 500:
        # A gateway that gave up on the call cannot say whether it went on behind it.
        return ProviderError(
            "retry",
            "overloaded",
            said,
            free and status not in (502, 504),
            retry_after(headers),
            rate_limited=status == 429,
        )
    stated = _LONGEST_REPLY.search(said)
    return ProviderError(
        "fail",
        "provider_refused",
        f"the provider refused the request ({said})",
        free,
        longest_reply=int(stated[1] or stated[2]) if stated else None,
        suspects_conversation=status in (400, 422) and not stated,
    )


def _hide(text: str, keys: Sequence[str | None]) -> str:
    for key in keys:
        text = text.replace(key, "[key]") if isinstance(key, str) and len(key) > len(NO_KEY) else text
    return preview(text, 400)
