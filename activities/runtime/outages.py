"""Waiting out a forge that is down or limits the rate. Temporal's retries do the waiting."""

from datetime import timedelta

from temporalio.exceptions import ApplicationError

from towpath.contracts.errors import Refused

_TRIES = 16
"""With the pauses below, about ten minutes."""
_LONGEST_PAUSE = 60
_LONGEST_ASKED_FOR = 900


class ForgeUnavailable(Refused):
    codes = ("forge_unavailable",)

    def __init__(self, reason: str, seconds: float = 0) -> None:
        super().__init__(reason)
        self.seconds = max(seconds, 0)
        """How long the forge asked to be left alone."""

    def as_failure(self, attempt: int) -> ApplicationError:
        """Give the failure with which an activity asks for its next try, or gives up."""
        if attempt >= _TRIES or self.seconds > _LONGEST_ASKED_FOR:
            message = f"{self.message}; try again in {max(self.seconds, _LONGEST_PAUSE):.0f} s"
            return ApplicationError(message, type=self.code, non_retryable=True)
        pause = max(self.seconds, min(0.25 * 2**attempt, _LONGEST_PAUSE))
        return ApplicationError(self.message, type=self.code, next_retry_delay=timedelta(seconds=pause))
