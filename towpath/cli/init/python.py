"""Guessing how a Python project is installed and checked: with uv, Poetry, pip or tox."""

import re
import shlex

from towpath import catalog
from towpath.cli.init.declared import Declared, is_plain
from towpath.cli.init.formatters import that_write
from towpath.cli.init.guesses import Toolchain, Way, is_installed
from towpath.cli.init.python_needs import PythonNeeds
from towpath.language.manifests import at, names

_VENV = "python3 -m venv .venv"


def python_toolchain(project: Declared) -> Toolchain | None:
    rules = catalog.table("toolchains")["python"]
    if not project.files(*rules["files"]):
        return None
    needs = PythonNeeds(project)
    setups: list[list[str]] = []
    name = "pip"
    if project.files("uv.lock"):
        name, setups = "uv", _with_uv(needs)
    elif project.files("poetry.lock") or needs.tool("poetry"):
        name, setups = "poetry", _with_poetry(needs)
    installs = dict.fromkeys(needs.for_pip(wide) for wide in (True, False))
    setups += [[_VENV, f".venv/bin/pip install --quiet {arguments}"] for arguments in installs]
    declared = _declared_commands(needs)
    tests = [one for one in declared if re.match(rules["test"], one)][:2]
    tests += [*rules["default_tests"], *project.make_targets(["test", "tests"])]
    linters = _linters(needs, declared)
    ways = [
        Way(setup, tests=_in_venv(tests), others=_in_venv(linters), formats=_in_venv(that_write(linters)))
        for setup in setups
    ]
    if project.files("tox.ini", "tox.toml") or needs.tool("tox"):
        ways.append(Way(rules["tox"]["setup"], tests=rules["tox"]["tests"]))
    # What is compiled when the package is installed must be compiled again when it changes.
    compiled = [pattern for pattern in rules["compiled"] if project.files(pattern)]
    inputs = [*project.files(*rules["setup_inputs"]), *needs.requirement_files(wide=True), *compiled]
    if needs.tool("uv", "workspace"):
        inputs.append("**/pyproject.toml")
    return Toolchain(name, ways, list(dict.fromkeys(inputs)), rules["cache"][name], "python3")


def _with_uv(needs: PythonNeeds) -> list[list[str]]:
    sync = ["uv", "sync", "--frozen", *(["--all-packages"] if needs.tool("uv", "workspace") else [])]
    sync += [f"--group={name}" for name in needs.groups(at(needs.manifest, "dependency-groups"), wide=True)]
    extras = [f"--extra={name}" for name in needs.extras(wide=True)]
    variants = [extras, *([["--all-extras"]] if len(extras) < len(needs.all_extras) else [])]
    if needs.project.files(".python-version"):
        # uv downloads that version from a host that is no registry.
        variants += [[*variant, "--python=python3"] for variant in variants]
    pytest = (
        [] if at(needs.manifest, "project") and _names_pytest(needs) else ["uv pip install --quiet pytest"]
    )
    return [[*_fetch("uv"), shlex.join([*sync, *variant]), *pytest] for variant in variants]


def _names_pytest(needs: PythonNeeds) -> bool:
    return bool(re.search(r"""["']pytest\b""", needs.project.text("pyproject.toml")))


def _with_poetry(needs: PythonNeeds) -> list[list[str]]:
    groups = needs.tool("poetry", "group")
    install = ["poetry", "install", "--no-interaction"]
    install += [f"--with={name}" for name in needs.groups(groups, wide=True) if at(groups, name, "optional")]
    extras = [f"--extras={name}" for name in needs.extras(wide=True)]
    variants = [extras, *([["--all-extras"]] if len(extras) < len(needs.all_extras) else [])]
    # Poetry uses a .venv that is there already.
    return [[*_fetch("poetry"), _VENV, shlex.join([*install, *variant])] for variant in variants]


def _fetch(program: str) -> list[str]:
    command = catalog.table("toolchains")["python"]["fetch"]
    return [] if is_installed(program) else [command.format(program=program)]


def _declared_commands(needs: PythonNeeds) -> list[str]:
    """List what CI and tox run, without the wrappers that only choose an environment."""
    rules = catalog.table("toolchains")["python"]
    in_tox = [one if isinstance(one, str) else shlex.join(names(one)) for one in needs.tox("commands")]
    commands = []
    for command in (*needs.project.ci_commands, *in_tox):
        for pattern, replacement in rules["rewrites"]:
            command = re.sub(pattern, replacement, command)
        commands.append(" ".join(command.split()))
    return [one for one in commands if is_plain(one)]


def _linters(needs: PythonNeeds, declared: list[str]) -> list[str]:
    chosen = []
    for linter in catalog.table("toolchains")["python"]["linters"]:
        in_ci = [one for one in declared if re.match(linter["declared"], one)]
        is_set_up = needs.tool(*linter["table"]) is not None or needs.project.files(*linter.get("files", []))
        chosen += in_ci[:1] or ([linter["default"]] if is_set_up else [])
    return chosen


def _in_venv(commands: list[str]) -> list[str]:
    """Tests often start the project's own programs, so the environment goes on the PATH."""
    return [f". .venv/bin/activate && {command}" for command in dict.fromkeys(commands)]
