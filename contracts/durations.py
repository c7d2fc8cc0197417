"""Durations as people write them."""

import re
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
