"""Reading what a project declares. A file that cannot be parsed declares nothing."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from towpath import catalog
from towpath.language.encoding import text_of
from towpath.language.manifests import at, names, parse_manifest

_LARGEST = 1 << 20
"""Only this much of a file is read. Of a lock file, only the start matters."""
_MOST_NODES = 20_000


@dataclass
class Declared:
    folder: Path

    def files(self, *patterns: str) -> list[str]:
        found = (file for pattern in patterns for file in sorted(self.folder.glob(pattern)) if file.is_file())
        return [str(file.relative_to(self.folder)) for file in found]

    def text(self, name: str) -> str:
        with contextlib.suppress(OSError), open(self.folder / name, "rb") as file:
            return text_of(file.read(_LARGEST))
        return ""

    def parsed(self, name: str) -> Any:
        return parse_manifest(name, self.text(name))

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
