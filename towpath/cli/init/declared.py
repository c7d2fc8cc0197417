"""Reading what a project declares. A file that cannot be parsed declares nothing."""

import configparser
import contextlib
import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from towpath import catalog
from towpath.language.encoding import encoding_of

_LARGEST = 1 << 20
"""Only this much of a file is read. Of a lock file, only the start matters."""
_MOST_NODES = 20_000


def at(value: object, *keys: str) -> Any:
    """Look up nested keys, and give None where the file has another shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def names(value: object) -> list[str]:
    """Give the strings of a list, or the keys of a table."""
    return [one for one in value if isinstance(one, str)] if isinstance(value, list | dict) else []


@dataclass
class Declared:
    folder: Path

    def files(self, *patterns: str) -> list[str]:
        found = (file for pattern in patterns for file in sorted(self.folder.glob(pattern)) if file.is_file())
        return [str(file.relative_to(self.folder)) for file in found]

    def text(self, name: str) -> str:
        with contextlib.suppress(OSError), open(self.folder / name, "rb") as file:
            data = file.read(_LARGEST)
            return data.decode(encoding_of(data), errors="replace").replace("\r\n", "\n")
        return ""

    def parsed(self, name: str) -> Any:
        text = self.text(name)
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

    @cached_property
    def ci_commands(self) -> list[str]:
        """List the simple commands that its CI runs at the repository's root, each once."""
        rules = catalog.table("toolchains")["ci"]
        files = [name for name in self.files(*rules["files"]) if not re.search(rules["unless_named"], name)]
        scripts = "\n".join(script for name in files for script in _scripts(self.parsed(name)))
        commands = re.split(r"\n|&&", scripts.replace("\\\n", " "))
        return list(dict.fromkeys(" ".join(one.split()) for one in commands if one.strip()))

    def make_targets(self, wanted: list[str]) -> list[str]:
        text = "".join(map(self.text, self.files("GNUmakefile", "Makefile", "makefile")))
        return [f"make {name}" for name in wanted if re.search(rf"(?m)^(\S+ +)*{name}( +\S+)* *:(?!=)", text)]


def _scripts(workflow: object) -> Iterator[str]:
    pending = [workflow]
    # Aliases can make a small file a huge tree.
    for _ in range(_MOST_NODES):
        if not pending:
            return
        node = pending.pop()
        if isinstance(node, list):
            pending += reversed(node)
        elif isinstance(node, dict) and "working-directory" not in node:
            for script in (node.get("run"), at(node, "run", "command"), node.get("script")):
                yield from [script] if isinstance(script, str) else names(script)
            pending += reversed(node.values())


def is_plain(command: str) -> bool:
    """Tell whether a command means the same outside of its CI job."""
    return len(command) < 300 and not re.search(r"[$`|<>;{}#]", command)
