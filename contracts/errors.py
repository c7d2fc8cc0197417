"""Errors as data, and as exceptions."""

from collections.abc import Sequence
from typing import ClassVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from towpath.contracts.base import Model
from towpath.contracts.error_codes import ERROR_CODES, describe_code
from towpath.contracts.text import clip, preview


class Error(Model):
    code: str
    message: str
    retryable: bool = False
    """Whether `resume` may get further with nothing else changed."""


def error_for(code: str, message: str) -> Error:
    return Error(code=code, message=clip(message, 8000), retryable=describe_code(code).retryable)


def _codes_raised_as(name: str) -> tuple[str, ...]:
    return tuple(code for code, known in ERROR_CODES.items() if known.raised_as == name)


class Problem(Model):
    """One mistake in a file."""

    code: str
    path: str
    message: str
    file: str = ""
    line: int | None = None
    suggestion: str = ""

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        advice = f"; {self.suggestion}" if self.suggestion else ""
        return f"{place}: {self.message}{advice}".removeprefix(": ")


class TowpathError(Exception):
    """The base of every exception that Towpath raises on purpose."""

    codes: ClassVar[tuple[str, ...]] = ("internal_error",)
    """The codes that are raised as this class. The first is the default."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.message = clip(message, 4000)
        self.code = code or self.codes[0]

    @property
    def error(self) -> Error:
        return error_for(self.code, self.message)


class Refused(TowpathError):
    """The request is well formed, but cannot be carried out as things stand."""

    codes = ("refused",)


class InvalidInput(TowpathError):
    codes = _codes_raised_as("InvalidInput")


class InvalidFile(InvalidInput):
    """A pipeline or project file, with all that is wrong in it."""

    def __init__(self, problems: Sequence[Problem], code: str = "invalid_pipeline") -> None:
        super().__init__("\n".join(map(str, problems)), code)
        self.problems = list(problems)


class Conflict(TowpathError):
    """An id was used before with other arguments."""

    codes = ("conflict",)


class NotFound(TowpathError):
    codes = ("not_found",)


class Unavailable(TowpathError):
    """A server or worker did not answer."""

    codes = ("unavailable",)


class Unconfirmed(Unavailable):
    """The request was sent, and may yet take effect. Repeating it with `request_id` is harmless."""

    codes = ("unconfirmed",)

    def __init__(self, request_id: str) -> None:
        super().__init__(
            f"unconfirmed: no worker has answered, so it may or may not take effect; once one is up, repeat it with "
            f"the request id {request_id}"
        )
        self.request_id = request_id


class WaitTimeout(TowpathError, TimeoutError):
    codes = ("wait_timeout",)


def exception_for(error: Error) -> TowpathError:
    for kind in (InvalidInput, Conflict, NotFound, Unavailable):
        if error.code in kind.codes:
            return kind(error.message, error.code)
    return Refused(error.message, error.code)


def reason_of(issue: ErrorDetails) -> str:
    if issue.get("ctx", {}).get("pattern") == r"\S":
        return "it is blank"
    reason = issue["msg"].removeprefix("Value error, ")
    return reason[0].lower() + reason[1:]


def explain(invalid: ValidationError) -> str:
    """Describe a validation error in one line. The input is never repeated, because it may hold a secret."""
    reasons: dict[str, str] = {}
    for issue in invalid.errors():
        # Without the labels that pydantic adds for the arms of a union.
        parts = [str(part) for part in issue["loc"] if part not in ("float", "str") and "[" not in str(part)]
        if issue["type"] in ("list_type", "string_type") and len(parts) < len(issue["loc"]):
            continue
        reasons.setdefault(preview(".".join(parts), 80), reason_of(issue))
    return (
        "; ".join(f"{place}: {reason}".removeprefix(": ") for place, reason in list(reasons.items())[:5])
        or "a value has the wrong type"
    )


class ForgeUnavailable(Refused):
    """A forge or a git server is down, or limits the rate."""

    codes = ("forge_unavailable",)

    def __init__(self, reason: str, seconds: float = 0) -> None:
        super().__init__(reason)
        self.seconds = max(seconds, 0)
        """How long the forge asked to be left alone."""
