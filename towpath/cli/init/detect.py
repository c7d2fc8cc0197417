"""Guessing a project's setup and checks from its files."""

import contextlib
import re
import shlex
import shutil
import tomllib
from pathlib import Path
from typing import Any

from towpath import catalog

_LISTS = ("setup", "setup_inputs", "checks", "cache", "deploy", "dispose")
_FOR_TESTS = ("test", "tests", "testing", "dev")


def detect(folder: Path) -> dict[str, Any]:
    """Fields of a project and of its recipe, side by side. Those that nothing tells are left out."""
    groups = catalog.table("toolchains")
    found = {
        name: entry
        for name, entries in groups.items()
        if (entry := next((e for e in entries if _fits(folder, e)), None))
    }
    alone = found.keys() <= {"otherwise", "environment"}
    entries = [entry for name, entry in found.items() if name != "otherwise" or alone]
    settings = {key: [line for entry in entries for line in entry.get(key, [])] for key in _LISTS}
    settings["setup"] = [
        line.replace("{python_requirements}", _python_requirements(folder)) for line in settings["setup"]
    ]
    return {key: lines for key, lines in settings.items() if lines}


def _fits(folder: Path, entry: dict[str, Any]) -> bool:
    files = [file for pattern in entry["files"] for file in folder.glob(pattern) if file.is_file()]
    holds = any(re.search(entry.get("holds", ""), file.read_text(errors="replace")) for file in files[:1])
    return holds and shutil.which(entry["program"]) is not None


def _python_requirements(folder: Path) -> str:
    manifest: dict[str, Any] = {}
    with contextlib.suppress(OSError, ValueError):
        manifest = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8-sig"))
    wanted = ["pytest"]
    if "project" in manifest or "build-system" in manifest or (folder / "setup.py").exists():
        extras = [
            name
            for name in _FOR_TESTS
            if name in manifest.get("project", {}).get("optional-dependencies", {})
        ]
        wanted += ["-e", f".[{extras[0]}]" if extras else "."]
    groups = manifest.get("dependency-groups", {})
    wanted += [
        one
        for one in next((groups[name] for name in _FOR_TESTS if name in groups), [])
        if isinstance(one, str)
    ]
    for file in sorted(folder.glob("requirements*.txt")):
        if re.fullmatch(r"requirements([-_.](tests?|dev))?\.txt", file.name):
            wanted += ["-r", file.name]
    return shlex.join(dict.fromkeys(wanted) if "-r" not in wanted else wanted)
