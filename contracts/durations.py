"""Durations as people write them."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, WithJsonSchema

_PATTERN = r"^(\d+(?:\.\d+)?) ?([smhd]?)$"
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(value: object) -> object:
    if isinstance(value, str) and (found := re.match(_PATTERN, value)):
        return float(found[1]) * _UNITS[found[2]]
    if isinstance(value, str | bool):
        raise ValueError('a duration is a number of seconds, or such as "90s", "10m" or "2h"')
    return value


Seconds = Annotated[
    float,
    Field(ge=0, le=30 * 86400),
    BeforeValidator(_seconds),
    WithJsonSchema({"anyOf": [{"type": "number", "minimum": 0}, {"type": "string", "pattern": _PATTERN}]}),
]
