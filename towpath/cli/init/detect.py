"""Finding a project's toolchains, and its recipe for a deployment."""

import posixpath
import re
import shutil
from typing import Any

from towpath import catalog
from towpath.cli.init.declared import Declared
from towpath.cli.init.guesses import Toolchain, Way, is_installed
from towpath.cli.init.node import node_toolchain
from towpath.cli.init.python import python_toolchain
from towpath.contracts import limits


def toolchains(project: Declared) -> list[Toolchain]:
    simple = [
        _toolchain(project, name, entry)
        for name, entry in catalog.table("toolchains")["simple"].items()
        if project.files(*entry["files"])
    ]
    return [one for one in (python_toolchain(project), node_toolchain(project), *simple) if one]


def in_subfolders(project: Declared) -> list[Toolchain]:
    """Find the projects that are one or two folders down, apart from the parts of another and from examples."""
    rules = catalog.table("toolchains")["subfolders"]
    manifests = project.files(*(depth + name for depth in ("*/", "*/*/") for name in rules["manifests"]))
    found: list[Toolchain] = []
    for folder in dict.fromkeys(map(posixpath.dirname, manifests)):
        if re.search(rules["unless_named"], folder) or (project.folder / folder).is_symlink():
            continue
        above = {one.program for one in found if folder.startswith(f"{one.folder}/")}
        theirs = toolchains(Declared(project.folder / folder))
        found += [one.moved_to(folder) for one in theirs if one.program not in above]
    return found[: limits.INIT_SUBPROJECTS]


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


def _toolchain(project: Declared, name: str, entry: dict[str, Any]) -> Toolchain:
    ways = []
    for way in (Way(**one) for one in entry["ways"]):
        program = way.tests[0].split()[0]
        if program in entry.get("packages", {}) and not is_installed(program):
            way.packages = [entry["packages"][program]]
        if not program.startswith("./") or project.files(program):
            ways.append(way)
    return Toolchain(name, ways, entry["setup_inputs"], entry["cache"], entry["program"])
