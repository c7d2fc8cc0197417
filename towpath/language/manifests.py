"""Reading a project's manifests, such as `package.json` and `pyproject.toml`."""

import configparser
import contextlib
import json
import tomllib
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError


def parse_manifest(name: str, text: str) -> Any:
    """Parse a file as its name says. A file that cannot be parsed gives None."""
    with contextlib.suppress(ValueError, YAMLError, configparser.Error, RecursionError):
        if name.endswith(".toml"):
            return tomllib.loads(text)
        if name.endswith(".json"):
            return json.loads(text)
        if name.endswith((".yml", ".yaml")):
            return YAML(typ="safe").load(text)
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        parser.read_string(text)
        return {section: dict(parser[section]) for section in parser.sections()}
    return None


def at(value: object, *keys: str) -> Any:
    """Look up nested keys, and give None where the file has another shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def names(value: object) -> list[str]:
    """Give the strings of a list, or the keys of a table."""
    return [one for one in value if isinstance(one, str)] if isinstance(value, list | dict) else []
