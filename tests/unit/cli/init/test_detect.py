"""What `init` learns from a project's files."""

import json

import pytest

from towpath.cli.init.declared import Declared
from towpath.cli.init.detect import toolchains
from towpath.cli.init.formatters import pre_commit_toolchain
from towpath.cli.init.runtimes import runtimes_to_try

WORKFLOW = """
jobs:
  test:
    steps:
      - run: |
          pip install -e .[speedups] pytest-mock
          uv run --frozen pytest -vv --cov=app --cov-report xml tests/fast && mypy --strict app
      - run: ruff check ${{ inputs.where }}
      - {run: flake8, working-directory: docs}
"""


def detected(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return toolchains(Declared(folder))


def test_python_learns_its_installs_and_commands_from_ci_tox_and_groups(tmp_path):
    manifest = """
        project = {name = "app", optional-dependencies = {speedups = [], docs = [], tests = []}}
        dependency-groups = {test = ["freezegun", {include-group = "base"}], base = ["six"], docs = ["sphinx"]}
    """
    tox = "[testenv]\ndeps =\n  -r {toxinidir}/more.txt\n  py27: mock\n"
    (found,) = detected(
        tmp_path, {"pyproject.toml": manifest, "tox.ini": tox, ".github/workflows/ci.yml": WORKFLOW}
    )
    way = found.ways[0]
    assert way.setup[1].endswith("pytest '-e.[speedups,tests]' freezegun six -rmore.txt pytest-mock")
    assert way.tests[0].endswith("&& python -m pytest tests/fast")
    assert [one.partition("&& ")[2] for one in way.others] == ["mypy --strict app"]


def test_a_uv_workspace_installs_all_of_its_packages(tmp_path):
    (found,) = detected(tmp_path, {"pyproject.toml": "[tool.uv.workspace]\nmembers = ['a']", "uv.lock": ""})
    assert (
        "uv sync --frozen --all-packages" in found.ways[0].setup and "**/pyproject.toml" in found.setup_inputs
    )


@pytest.mark.parametrize(
    ("more", "files", "fetched", "install"),
    [
        (
            {"packageManager": "yarn@4.5.1+sha512.ab"},
            {"yarn.lock": ""},
            "@yarnpkg/cli-dist@4.5.1",
            "--immutable",
        ),
        ({}, {"yarn.lock": "# yarn lockfile v1"}, "yarn@1", "--frozen-lockfile"),
        ({}, {"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "pnpm@8", "--frozen-lockfile"),
    ],
)
def test_the_package_manager_is_the_one_that_the_project_declares(tmp_path, more, files, fetched, install):
    package = json.dumps({"scripts": {"test": "jest"}} | more)
    (found,) = detected(tmp_path, {"package.json": package.encode("utf-8-sig"), **files})
    fetch, installing = found.ways[0].setup
    assert fetch.endswith(fetched) and installing.endswith(install)


def test_a_workspace_with_no_scripts_of_its_own_uses_its_packages(tmp_path):
    files = {
        "package.json": "{}",
        "pnpm-lock.yaml": "",
        "pnpm-workspace.yaml": "packages: [packages/*]",
        "packages/a/package.json": json.dumps({"scripts": {"build": "tsc", "test": "vitest"}}),
    }
    way = detected(tmp_path, files)[0].ways[0]
    assert (way.builds, way.tests) == (["pnpm --recursive run build"], ["pnpm --recursive run test"])


@pytest.mark.parametrize(
    "junk", ["", "[", "[1]", '{"scripts": 3}', "project = 3\ntool = [1]", "a: &a [*a]", b"\xff\0"]
)
def test_files_of_any_other_shape_declare_nothing(tmp_path, junk):
    names = ("package.json", "pyproject.toml", "tox.ini", "tox.toml", "setup.cfg", ".gitlab-ci.yml")
    assert [one.name for one in detected(tmp_path, dict.fromkeys(names, junk))] == ["pip"]


@pytest.mark.parametrize(
    ("program", "name", "text", "printed", "tried"),
    [
        ("node", ".nvmrc", "v22.3.0\r\n", "v20.1.0", [["nodejs=22"], []]),
        ("node", "package.json", '{"engines": {"node": "^22.2 || ^24 || >=26"}}', None, [["nodejs=24"]]),
        ("node", ".nvmrc", "lts/iron", "v20.1.0", [[]]),
        ("node", ".nvmrc", "lts/*", None, [["nodejs=24"]]),
        (
            "node",
            "package.json",
            '{"engines": {"node": "^20.19.0 || >= 22.12"}}',
            "v20.1.0",
            [["nodejs=22"], []],
        ),
        ("node", "package.json", '{"engines": {"node": ">= 18"}}', "v20.1.0", [[], ["nodejs=24"]]),
        ("node", "package.json", '{"engines": {"node": "any"}}', "v24.1.0", [[]]),
        ("python3", ".python-version", "3.13.1", "Python 3.11.7", [["python=3.13"], []]),
        (
            "python3",
            "pyproject.toml",
            "project.requires-python = '>=3.8, <3.11'",
            "Python 3.11.7",
            [["python=3.10"], []],
        ),
        ("python3", "pyproject.toml", "project.requires-python = '~=3.9'", "Python 3.11.7", [[]]),
        ("python3", "pyproject.toml", "tool.poetry.dependencies.python = '^3.12'", None, [["python=3.12"]]),
        ("go", "go.mod", "module a\n\ngo 1.22.3\n", None, [["go>=1.22"]]),
        (
            "cargo",
            "rust-toolchain.toml",
            "toolchain.channel = '1.75.0'",
            "cargo 1.90.0 (a 2025-07-30)",
            [["rust=1.75"], []],
        ),
        ("java", "pom.xml", "<release>21</release>", "javac 1.8.0_392", [["openjdk=21"], []]),
        ("java", ".tool-versions", "java temurin-17.0.9+9", "javac 17.0.2", [[]]),
    ],
)
def test_a_runtime_is_fetched_only_where_the_workers_does_not_fit(
    tmp_path, program, name, text, printed, tried
):
    (tmp_path / name).write_text(text, encoding="utf-8-sig")
    assert runtimes_to_try(program, [Declared(tmp_path)], printed) == tried


def test_formatters_come_from_scripts_ci_and_hooks(tmp_path):
    hooks = """
        repos:
          - {repo: a, rev: v0.6.1, hooks: [{id: ruff, args: [--fix, --select=I]}, {id: ruff-format}]}
          - {repo: b, rev: v5.0.0, hooks: [{id: check-yaml}, {id: "x; rm"}]}
    """
    files = {
        "package.json": json.dumps({"scripts": {"test": "jest", "lint": "eslint . && prettier -c src"}}),
        "setup.py": "",
        ".github/workflows/ci.yml": "jobs: {a: {steps: [run: uv run black --check --diff src]}}",
        ".pre-commit-config.yaml": hooks,
    }
    python, node = detected(tmp_path, files)
    assert python.ways[0].formats == [". .venv/bin/activate && black src"]
    assert node.ways[0].formats == ["npx --no -- prettier --write src"]
    with_hooks, without = pre_commit_toolchain(Declared(tmp_path)).ways
    assert [one.split()[-2] for one in with_hooks.formats] == ["ruff", "ruff-format"]
    assert without.setup[0].endswith(" ruff==0.6.1") and without.formats[0].endswith("/ruff format .")
    assert without.others[0].endswith("/ruff check --no-fix --select=I .")


def test_a_wrapper_that_is_not_there_is_not_tried(tmp_path):
    assert [way.tests[0].split()[0] for way in detected(tmp_path, {"pom.xml": ""})[0].ways] == ["mvn"]
