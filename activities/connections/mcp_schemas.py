"""Making an MCP tool's schema one that the providers accept. The server still checks each call against its own."""

import json
import re
from typing import Any

from jsonschema import Draft202012Validator, SchemaError

from towpath.contracts.errors import Refused
from towpath.contracts.text import clip, preview

Schema = dict[str, Any]
_COMBINED = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_TOP = (*_COMBINED, "not", "enum", "const", "$ref", "$schema")
_DEPTH = 8


def mended(tool: str, schema: Schema) -> Schema:
    flat = _flattened(schema, schema, _DEPTH)
    result = {key: value for key, value in flat.items() if key not in _NOT_AT_THE_TOP} | {"type": "object"}
    try:
        Draft202012Validator.check_schema(result)
    except SchemaError as error:
        raise _refused(tool, f"{error.json_path}: {preview(error.message)}") from None
    for name in result["properties"]:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name):
            raise _refused(tool, f'"{preview(name)}" is no plain name for an argument')
    return result


def lost_rules(schema: Schema) -> str:
    """Give the rules that `mended` takes out, as text for the tool's description."""
    rules = {key: schema[key] for key in ("anyOf", "oneOf", "not") if key in schema}
    return f"\n\nIts arguments must also fit this schema: {clip(json.dumps(rules), 4000)}" if rules else ""


def _refused(tool: str, why: str) -> Refused:
    return Refused(
        f"the model's API would refuse the schema of the MCP tool {tool} ({why}); "
        "name the server's other tools as SERVER/TOOL",
        "mcp_unavailable",
    )


def _flattened(schema: object, root: Schema, depth: int) -> Schema:
    """Put the arguments of every alternative into one object, which requires only what all of them require."""
    if not isinstance(schema, dict) or not depth:
        return {"properties": {}, "required": []}
    groups = {key: schema[key] for key in _COMBINED if isinstance(schema.get(key), list) and schema[key]}
    if "$ref" in schema:
        groups["allOf"] = [*groups.get("allOf", []), _followed(root, str(schema["$ref"]))]
    options = {name: [value] for name, value in (schema.get("properties") or {}).items()}
    required = list(schema.get("required") or [])
    for key, group in groups.items():
        parts = [_flattened(part, root, depth - 1) for part in group]
        for name, value in (pair for part in parts for pair in part["properties"].items()):
            if value not in options.setdefault(name, []):
                options[name].append(value)
        for name in (name for part in parts for name in part["required"]):
            if key == "allOf" or all(name in part["required"] for part in parts):
                required.append(name)
    properties = {name: some[0] if len(some) == 1 else {"anyOf": some} for name, some in options.items()}
    return schema | {"properties": properties, "required": list(dict.fromkeys(required))}


def _followed(root: Schema, reference: str) -> object:
    found: object = root
    for key in reference.split("/")[1:]:
        found = found.get(key) if isinstance(found, dict) else None
    return found
