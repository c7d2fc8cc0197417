"""Guessing a project's formatters from the commands that check its format, and from pre-commit's hooks."""

import re
import shlex
from typing import Any

from towpath import catalog
from towpath.cli.init.declared import Declared, is_plain
from towpath.cli.init.guesses import Toolchain, Way
from towpath.language.manifests import at, names


def that_write(commands: list[str]) -> list[str]:
    """For each formatter that one of the commands runs as a check, give the command that formats."""
    found = []
    for rule in catalog.table("toolchains")["formatters"]:
        checks = [one for one in commands if re.match(rule["checks"], one) and is_plain(one)]
        found += [re.sub(rule["replace"], rule["by"], one) for one in checks[:1]]
    return found


def pre_commit_toolchain(project: Declared) -> Toolchain | None:
    rules = catalog.table("toolchains")["pre_commit"]
    # `autoupdate --freeze` names a commit, and keeps its version in a comment.
    frozen = dict(re.findall(r"([0-9a-f]{40})\W*# *frozen: *(\S+)", project.text(rules["file"])))
    hooks = [
        {**hook, "rev": frozen.get(str(repo.get("rev")), str(repo.get("rev")))}
        for repo in _mappings(at(project.parsed(rules["file"]), "repos"))
        for hook in _mappings(repo.get("hooks"))
        if re.fullmatch(r"\w[\w.-]*", str(hook.get("id")))
    ]
    if not hooks:
        return None
    writing = dict.fromkeys(
        hook["id"]
        for hook in hooks
        if re.fullmatch(rules["formatters"], hook["id"]) or "--fix" in names(hook.get("args"))
    )
    formats = [rules["format"].format(hook) for hook in writing]
    ways = [Way(rules["setup"], others=[rules["check"]], formats=formats), *_without_hooks(hooks, rules)]
    return Toolchain("pre-commit", ways, [rules["file"]], rules["cache"], "python3")


def _without_hooks(hooks: list[dict[str, Any]], rules: dict[str, Any]) -> list[Way]:
    """Hooks are cloned from their repositories. Where those cannot be reached, PyPI has the best-known ones."""
    way = Way()
    packages = {}
    for hook in hooks:
        tool = rules["on_pypi"].get(hook["id"])
        version = re.fullmatch(r"v?(\d[\d.]*)", hook["rev"])
        if tool and version:
            packages[tool["package"]] = f"{tool['package']}=={version[1]}"
            arguments = [one for one in names(hook.get("args")) if not re.match(rules["fixing"], one)]
            command = rules["programs"] + shlex.join([*tool["run"].split(), *arguments, "."])
            (way.formats if tool["writes"] else way.others).append(command)
    way.setup = [rules["install"].format(" ".join(packages.values()))]
    return [way] if packages else []


def _mappings(value: object) -> list[dict[str, Any]]:
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []
