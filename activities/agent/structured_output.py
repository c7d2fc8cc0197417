"""An agent's structured result."""

import json
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator
from pydantic import JsonValue

from towpath.contracts.run.agent import Cursor, Stop
from towpath.contracts.run.journal import Detail
from towpath.contracts.text import preview, unfenced
from towpath.store.facts import Facts

Issue = dict[str, str]


def submitted(arguments: dict[str, Any]) -> Any:
    """Take the result out of `submit`'s arguments. Models sometimes leave out the `output` wrapper."""
    return arguments["output"] if arguments.keys() == {"output"} else arguments


def accept(value: Any, schema: dict[str, JsonValue]) -> tuple[JsonValue, list[Issue]]:
    """The value, taken out of a string or a fence if need be, and what is wrong with it."""
    validator = Draft202012Validator(schema)
    if isinstance(value, str) and not validator.is_valid(value):
        value = unfenced(value)
    errors = islice(validator.iter_errors(value), 30)
    return value, [
        {"path": e.json_path, "code": str(e.validator), "message": preview(e.message, 300)} for e in errors
    ]


def done(value: JsonValue, facts: Facts) -> Stop:
    said = (value.get(key) for key in ("summary", "reason", "title")) if isinstance(value, dict) else ()
    summary = next((text for text in said if isinstance(text, str)), None) or json.dumps(
        value, ensure_ascii=False
    )
    return Stop(kind="done", text=preview(summary), output=facts.blob(Detail(output=value)))


def repair(cursor: Cursor, issues: list[Issue]) -> tuple[Cursor, Stop | None]:
    if cursor.repairs == 0:
        return cursor.but(repairs=1), None
    found = "; ".join(f"{issue['path']}: {issue['message']}" for issue in issues[:3])
    text = f"the result was still invalid after one repair ({found}); `towpath logs` has the raw reply"
    return cursor, Stop(kind="failed", code="invalid_output", text=text)
