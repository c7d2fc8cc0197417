"""Durations as people write them."""

import re
from datetime import UTC, datetime
from typing import Annotated

from pydantic import BeforeValidator, Field, WithJsonSchema

_PATTERN = r"^(\d+(?:\.\d+)?) ?([smhd]?)$"
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def parse(text: str) -> float:
    found = re.match(_PATTERN, text)
    if not found:
        raise ValueError('a duration is a number of seconds, or such as "90s", "10m" or "2h"')
    return float(found[1]) * _UNITS[found[2]]


def as_seconds(value: object) -> object:
    return parse(str(value)) if isinstance(value, str | bool) else value


Seconds = Annotated[
    float,
    Field(ge=0, le=30 * 86400),
    BeforeValidator(as_seconds),
    WithJsonSchema({"anyOf": [{"type": "number", "minimum": 0}, {"type": "string", "pattern": _PATTERN}]}),
]


def age(since: datetime | None) -> str:
    seconds = max((datetime.now(UTC) - since).total_seconds(), 0) if since else 0
    unit, name = next((u for u in ((86400, "d"), (3600, "h"), (60, "m")) if seconds >= u[0]), (1, "s"))
    return f"{seconds // unit:.0f}{name}"
