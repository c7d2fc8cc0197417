"""Choosing a runtime from conda-forge, where the worker's is not the one that a project declares."""

import contextlib
import re
from typing import Any

from packaging.specifiers import SpecifierSet
from semantic_version import NpmSpec, Version

from towpath import catalog
from towpath.cli.init.declared import Declared
from towpath.language.manifests import at

Numbers = tuple[int, ...]
_LATEST = 999
"""Stands for the last release of a series, which is the one that conda-forge gives."""


def version_command(program: str) -> str | None:
    rules = catalog.table("toolchains")["runtimes"].get(program)
    return rules and str(rules["version"])


def runtimes_to_try(program: str, projects: list[Declared], printed: str | None) -> list[list[str]]:
    """List the values of `toolchains` to try, the likeliest first. An empty one means the worker's own.

    `printed` is what the worker's own said of its version, if it has one that runs.
    """
    rules = catalog.table("toolchains")["runtimes"][program]
    wanted = next(filter(None, (_declared(project, rules) for project in projects)), "")
    own = next(iter(_versions_in(re.sub(rules.get("not_a_version", "^$"), "", printed or ""))), None)
    if own and _fits(own, wanted):
        newer = (rules.get("newer", 0),)
        # Packages that a project does not pin come to need a newer runtime than it declares.
        has_newer = own[:1] < newer and _fits((*newer, _LATEST), wanted)
        return [[], *([[f"{rules['package']}={newer[0]}"]] if has_newer else [])]
    return [[rules["package"] + _conda_version(wanted, rules)], *([[]] if own else [])]


def _declared(project: Declared, rules: dict[str, Any]) -> str:
    """Give the versions that the project asks for, as a range of npm's or Python's."""
    for place in rules["declared"]:
        if "at" in place:
            text = str(at(project.parsed(place["file"]), *place["at"]) or "")
        else:
            text = project.text(place["file"])
        for name, version in rules.get("names", {}).items():
            text = text.replace(name, version)
        found = re.search(place.get("pattern", r"(.*\d.*)"), text, re.MULTILINE)
        if found:
            return str(place.get("as", "") + found[1].strip())[:200]
    return ""


def _versions_in(text: str) -> list[Numbers]:
    return [tuple(map(int, one.split("."))) for one in re.findall(r"\d{1,9}(?:\.\d{1,9}){0,2}", text)]


def _fits(version: Numbers, wanted: str) -> bool:
    text = ".".join(map(str, (*version, _LATEST, _LATEST)[:3]))
    with contextlib.suppress(ValueError):
        return text in SpecifierSet(wanted)
    with contextlib.suppress(ValueError):
        return Version(text) in NpmSpec(
            re.sub(r"(?<=[<>=~^]) +", "", " ".join(wanted.replace(",", " ").split()))
        )
    return True


def _conda_version(wanted: str, rules: dict[str, Any]) -> str:
    """Pick the newest series that the range names, or the one just under a limit. A later one may be too new."""
    named = [one[: rules["parts"]] for one in _versions_in(wanted)]
    under = [(*one[:-1], one[-1] - 1) for one in named if one[-1]]
    fitting = [one for one in (*named, *under) if _fits(one, wanted)]
    proven = [one for one in fitting if one[0] <= rules.get("newer", one[0])]
    series = max(proven, default=None) or min(fitting, default=None)
    if series is None:
        return f"={rules['newer']}" if "newer" in rules else ""
    sign = ">=" if rules.get("stays_compatible") and wanted.startswith(">=") else "="
    return sign + ".".join(map(str, series))
