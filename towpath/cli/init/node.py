"""Guessing how a JavaScript project is installed and checked: with npm, pnpm, Yarn or Bun."""

import re
import shlex
from typing import Any

from towpath import catalog
from towpath.cli.init.declared import Declared, is_plain
from towpath.cli.init.formatters import that_write
from towpath.cli.init.guesses import Toolchain, Way, is_installed
from towpath.language.manifests import at, names


def node_toolchain(project: Declared) -> Toolchain | None:
    rules = catalog.table("toolchains")["node"]
    package = project.parsed("package.json")
    scripts = {name: str(package["scripts"][name]) for name in _script_names(package)}
    name, version = _manager(project, package)
    manager = rules["managers"][name]
    in_ci = re.findall(rules["run_in_ci"], "\n".join(project.ci_commands))

    def running(kind: str) -> list[str]:
        """List the commands for the scripts of a kind, with those that CI runs first."""
        found = [one for pattern in rules[kind] for one in scripts if re.fullmatch(pattern, one)]
        usable = [one for one in dict.fromkeys(found) if not re.search(rules["unusable"], scripts[one])]
        usable.sort(key=lambda one: one not in in_ci)
        return [manager["run"].format(shlex.quote(one)) for one in usable]

    tests, builds = running("tests")[:3], running("build")[:1]
    has_packages = bool(at(package, "workspaces") or at(project.parsed("pnpm-workspace.yaml"), "packages"))
    if has_packages:
        members = map(project.parsed, project.files("*/package.json", "*/*/package.json"))
        theirs = {one for member in members for one in _script_names(member)}
        tests += [manager["in_each"].format("test")] if "test" in theirs else []
        builds = builds or ([manager["in_each"].format("build")] if "build" in theirs else [])
    if not tests:
        return None
    if "test" in scripts and "alone" in manager and {"pretest", "posttest"} & set(scripts):
        tests.insert(1, manager["alone"].format("test"))
    # A test script may also run a linter that fails, or that needs the network.
    parts = [part.strip() for one in scripts if one.startswith("test") for part in scripts[one].split("&&")]
    runners = [part for part in parts if re.match(rules["runner"], part) and is_plain(part)]
    tests += [manager["exec"].format(part) for part in runners if part not in scripts.values()][:1]
    others = [command for kind in ("lint", "types", "format") for command in running(kind)[:1]]
    all_parts = [part.strip() for script in scripts.values() for part in script.split("&&")]
    in_ci_alone = [re.sub(rules["executing"], "", one) for one in project.ci_commands]
    formats = [manager["exec"].format(one) for one in that_write([*all_parts, *in_ci_alone])]
    writing = [one for one in scripts if re.fullmatch(rules["formats"], one)]
    formats = formats or [manager["run"].format(one) for one in writing[:1]]
    fetch = _fetch(manager, version)
    installs = manager["locked"] if project.files(*manager["locks"]) else manager["unlocked"]
    ways = [Way([*fetch, install], builds, tests, others, formats=formats) for install in installs]
    inputs = ["**/package.json", *project.files(*manager["locks"], *rules["setup_inputs"])]
    cache = [*manager["cache"], *(["~/.local"] if fetch else [])]
    return Toolchain(name, ways, inputs, cache, "node")


def _script_names(package: object) -> list[str]:
    scripts = at(package, "scripts")
    return names(scripts) if isinstance(scripts, dict) else []


def _manager(project: Declared, package: object) -> tuple[str, str]:
    """Give the package manager, and the version that the project asks for or its lock file was made with."""
    managers = catalog.table("toolchains")["node"]["managers"]
    pinned = re.match(r"(npm|pnpm|yarn|bun)@(\d[\w.-]*)", str(at(package, "packageManager")))
    if pinned:
        name, version = pinned.groups()
        return ("yarn 2+" if name == "yarn" and not version.startswith("1.") else name), version
    for name, manager in managers.items():
        for lock in project.files(*manager["locks"]):
            start = project.text(lock)[:500]
            versions = manager.get("versions", {"": ""})
            for sign, version in versions.items():
                if re.search(sign, start):
                    return name, version
    return "npm", ""


def _fetch(manager: dict[str, Any], version: str) -> list[str]:
    """Another major version would refuse the lock file or rewrite it, so a known version is always installed."""
    if "package" not in manager or (not version and is_installed(manager["package"])):
        return []
    wanted = f"{manager['package']}@{version or 'latest'}"
    return [f"npm install --global --prefix ~/.local --no-audit --no-fund {wanted}"]
