"""Towpath, installed outside its checkout, fixes bugs planted in real packages. Their own tests judge it."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from towpath.testing import LocalStack, ScriptedModel, call, git, make_repo, say

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
PYTHON_BUG = ("inflection/__init__.py", "in (11, 12, 13)", "in (11, 12)")
NODE_BUG = ("index.js", "setArg(key, false, arg);", "setArg(key, null, arg);")


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def unpacked(folder):
    with tarfile.open(next(folder.glob("*gz"))) as archive:
        archive.extractall(folder / "unpacked", filter="data")
    (repo,) = (folder / "unpacked").iterdir()
    return make_repo(repo, {"PLANTED": ""})


def plant(repo, bug):
    path, right, wrong = bug
    source = (repo / path).read_text()
    assert source.count(right) == 1
    make_repo(repo, {path: source.replace(right, wrong)})


def fix(towpath, folder, repo, bug):
    path, right, wrong = bug
    with ScriptedModel() as model:
        # The first try changes nothing that matters, so it is the package's tests that send the agent back.
        model.on(
            "",
            call("search", pattern="ordinal"),
            call("write_file", path="NOTES", content="?"),
            say("Perhaps fixed."),
        )
        model.on(
            "<feedback>",
            call("edit_file", path=path, old=wrong, new=right),
            call("bash", command="rm NOTES"),
            say("Fixed."),
        )
        options = {"env": LocalStack(folder, model).environment, "cwd": repo}
        try:
            assert json.loads(run(towpath, "init", "--json", **options))["set_aside"] == []
            plant(repo, bug)
            state = json.loads(
                run(towpath, "run", "fix", "--task", "Fix the failing tests", "--json", **options)
            )
        finally:
            run(towpath, "down", **options)
    assert [one["outcome"] for one in state["attempts"]] == ["ok", "fail", "ok", "ok"]
    assert git(repo, "diff", "--name-only", "main", state["deliveries"][0]["branch"]) == path
    assert right in git(repo, "show", f"{state['deliveries'][0]['branch']}:{path}")
    print(f"\n{repo.name}: {state['evidence'][0]['summary']}")


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_towpath_fixes_a_python_package(tmp_path, source):
    run(BIN / "hatchling", "build", "-t", "wheel", "-d", tmp_path / "dist", cwd=ROOT)
    what = next(tmp_path.glob("dist/*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(os.environ.get("PYTHON", sys.executable), "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", what)
    run(
        tmp_path / "venv/bin/pip",
        "download",
        "--no-deps",
        "--no-binary",
        "inflection",
        "inflection==0.5.1",
        "-d",
        tmp_path,
    )
    fix(tmp_path / "venv/bin/towpath", tmp_path, unpacked(tmp_path), PYTHON_BUG)


@pytest.mark.timeout(900)
def test_towpath_fixes_a_node_package(tmp_path):
    run("npm", "pack", "minimist@1.2.5", cwd=tmp_path)
    fix(BIN / "towpath", tmp_path, unpacked(tmp_path), NODE_BUG)
