"""What `init` learns from a project's files."""

import json

import pytest

from towpath.cli.init.declared import Declared
from towpath.cli.init.detect import toolchains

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
