"""The ids of waits. An id has one form for a wait that a person closes, and another for a timer."""

import re
from typing import Literal

from towpath.contracts.base import digest

FIRST_TIMER = "t-0"


def person_wait_id(*parts: object) -> str:
    return f"w-{digest(*parts)[:12]}"


def timer_id(earlier_waits: int) -> str:
    return f"t-{earlier_waits}"


def wait_id_kind(text: str) -> Literal["person", "timer"] | None:
    """Tell which kind of wait has this id. The result is None if the text is not an id."""
    if re.fullmatch("w-[0-9a-f]{12}", text):
        return "person"
    if re.fullmatch("t-[0-9]+", text):
        return "timer"
    return None
