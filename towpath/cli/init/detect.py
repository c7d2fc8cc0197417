"""Finding a project's toolchains, and its recipe for a deployment."""

import re
import shutil
from typing import Any

from towpath import catalog
from towpath.cli.init.declared import Declared
from towpath.cli.init.guesses import Toolchain, Way
from towpath.cli.init.node import node_toolchain
from towpath.cli.init.python import python_toolchain


def toolchains(project: Declared) -> list[Toolchain]:
    simple = [
        _toolchain(name, entry)
        for name, entry in catalog.table("toolchains")["simple"].items()
        if project.files(*entry["files"])
    ]
    return [one for one in (python_toolchain(project), node_toolchain(project), *simple) if one]


def last_resort(project: Declared) -> Toolchain | None:
    """A Makefile mostly wraps another toolchain, so it is used only when none of those works."""
    rules = catalog.table("toolchains")["otherwise"]
    tests = project.make_targets(rules["test_targets"])
    ways = [Way(tests=tests, others=project.make_targets(rules["other_targets"]))] if tests else []
    ways += [Way(tests=[entry["test"]]) for entry in rules["builds"] if project.files(*entry["files"])]
    return Toolchain("make", ways, program="make") if ways else None


def recipe(project: Declared) -> dict[str, list[str]]:
    for entry in catalog.table("toolchains")["environment"]:
        for name in project.files(*entry["files"])[:1]:
            if re.search(entry.get("holds", ""), project.text(name)) and shutil.which(entry["program"]):
                return {key: entry[key] for key in ("deploy", "dispose")}
    return {}


def _toolchain(name: str, entry: dict[str, Any]) -> Toolchain:
    ways = [Way(**way) for way in entry["ways"]]
    return Toolchain(
        name, ways, entry["setup_inputs"], entry["cache"], entry["program"], entry.get("uses_proxy", True)
    )
