"""What a Python project's tests and linters need installed, as its manifests, tox and its CI say."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from towpath import catalog
from towpath.cli.init.declared import Declared
from towpath.language.manifests import at, names

_FACTOR = re.compile(r"[\w!{},.-]+\s*:\s")
"""It begins a line of tox.ini that holds for some environments only."""


@dataclass
class PythonNeeds:
    project: Declared

    @cached_property
    def manifest(self) -> Any:
        return self.project.parsed("pyproject.toml")

    def tool(self, *keys: str) -> Any:
        return at(self.manifest, "tool", *keys)

    def tox(self, key: str) -> list[Any]:
        """Give a setting of tox's test environment."""
        tables = (self.project.parsed("tox.toml"), self.tool("tox"))
        for table in tables:
            if isinstance(at(table, "env_run_base", key), list):
                return list(at(table, "env_run_base", key))
        text = at(self.project.parsed("tox.ini"), "testenv", key) or ""
        lines = (line.split(" #")[0].strip() for line in text.replace("\\\n", " ").splitlines())
        return [line.replace("{toxinidir}/", "") for line in lines if line and not _FACTOR.match(line)]

    @cached_property
    def is_package(self) -> bool:
        declared = at(self.manifest, "project") or at(self.manifest, "build-system")
        return bool(declared or self.project.files("setup.py"))

    @cached_property
    def all_extras(self) -> list[str]:
        declared = [
            *names(at(self.manifest, "project", "optional-dependencies")),
            *names(self.tool("poetry", "extras")),
            *names(at(self.project.parsed("setup.cfg"), "options.extras_require")),
        ]
        in_code = self.project.text("setup.py").partition("extras_require")[2]
        return declared + re.findall(r"""["'](tests?|testing|dev)["']\s*:""", in_code)

    def extras(self, wide: bool) -> list[str]:
        """With `wide`, linters count too, and so does all that CI installs."""
        wanted = [word for line in names(self.tox("extras")) for word in re.findall(r"[\w.-]+", line)]
        if wide:
            wanted += self._in_ci(r"\.\[([\w,. -]+)\]|(?:--extras?|-E)[ =]([\w,-]+)")
            if any("--all-extras" in command for command in self.project.ci_commands):
                wanted += self.all_extras
        return _chosen(self.all_extras, wanted, wide)

    def groups(self, declared: object, wide: bool) -> list[str]:
        wanted = names(self.tox("dependency_groups"))
        wanted += self._in_ci(r"--(?:group|with)[ =]([\w,-]+)") if wide else []
        return _chosen(names(declared), wanted, wide)

    def for_pip(self, wide: bool) -> str:
        extras = ",".join(self.extras(wide))
        wanted = ["pytest", *([f"-e.[{extras}]" if extras else "-e."] if self.is_package else [])]
        for group in self.groups(at(self.manifest, "dependency-groups"), wide):
            wanted += self._group(group, seen=())
        for table in (self.tool("pdm", "dev-dependencies"), self.tool("hatch", "envs")):
            for name in _chosen(names(table), ["default", "hatch-test"], wide):
                lists = (table[name], at(table[name], "dependencies"), at(table[name], "extra-dependencies"))
                wanted += [one for found in lists if isinstance(found, list) for one in names(found)]
        poetry = self.tool("poetry", "group")
        for group in self.groups(poetry, wide):
            wanted += names(at(poetry, group, "dependencies"))
        wanted += names(self.tool("poetry", "dev-dependencies")) + names(self.tool("uv", "dev-dependencies"))
        wanted += [re.sub(r"^-([rce])\s+", r"-\1", one) for one in names(self.tox("deps"))]
        wanted += [f"-r{name}" for name in self.requirement_files(wide)]
        wanted += self._installed_in_ci() if wide else []
        return shlex.join(dict.fromkeys(one for one in wanted if "{" not in one))

    def requirement_files(self, wide: bool) -> list[str]:
        rules = catalog.table("toolchains")["python"]
        found = self.project.files("*.txt", "requirements/*.txt", "test*/*requirements*.txt")
        chosen = [name for name in found if re.fullmatch(rules["requirement_files"], name)]
        in_ci = self._in_ci(r"pip3? install .*?-r ?([\w./-]+)") if wide else []
        return chosen + [name for name in in_ci if "doc" not in name and self.project.text(name)]

    def _group(self, name: str, seen: tuple[str, ...]) -> list[str]:
        members = at(self.manifest, "dependency-groups", name)
        if name in seen or not isinstance(members, list):
            return []
        included = names([at(one, "include-group") for one in members])
        return names(members) + [one for other in included for one in self._group(other, (*seen, name))]

    def _in_ci(self, pattern: str) -> list[str]:
        matches = re.finditer(pattern, "\n".join(self.project.ci_commands))
        return [word.strip() for match in matches for word in match[match.lastindex or 0].split(",")]

    def _installed_in_ci(self) -> list[str]:
        """Pick the test plugins and linters that CI installs by name."""
        pattern = catalog.table("toolchains")["python"]["installed_in_ci"]
        words = " ".join(one for one in self.project.ci_commands if re.search(r"pip3? install", one)).split()
        return [word for word in words if re.fullmatch(pattern, word)]


def _chosen(declared: list[str], wanted: list[str], wide: bool) -> list[str]:
    rules = catalog.table("toolchains")["python"]
    for_tests = [name for name in declared if name in wanted or re.fullmatch(rules["for_tests"], name)]
    for_linters = [name for name in declared if wide and re.fullmatch(rules["for_linters"], name)]
    general = ["dev"] if "dev" in declared and (wide or not for_tests) else []
    return list(dict.fromkeys([*for_tests, *for_linters, *general]))
