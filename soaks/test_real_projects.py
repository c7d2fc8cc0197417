"""`init` and a run on real projects, from their source releases, with `setup` held to the registries."""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from datetime import datetime

import pytest

from tests.support import programs
from tests.support.cast import bash
from towpath.testing import LocalStack, ScriptedModel, git, make_repo, say
from towpath.workers.settings import Settings
from towpath.workers.stack.binaries import Program, obtain

pytestmark = pytest.mark.timeout(1200)
MISE = Program("mise", "mise", "==2026.4.3", r"(\d+)\.", (2025,))
# For each release, how its coder adds a package, and the files that this must change.
PROJECTS = {
    "itsdangerous==2.2.0": (
        ".venv/bin/pip install six && echo six >> requirements/tests.txt",
        {"requirements/tests.txt"},
    ),
    "cachetools==5.5.0": (".venv/bin/pip install six && echo six > requirements.txt", {"requirements.txt"}),
    "markupsafe==3.0.3": ("uv add six", {"pyproject.toml", "uv.lock"}),
    "minimist@1.2.5": ("npm install --no-package-lock is-number", {"package.json"}),
}


def release(folder, name):
    if "@" in name:
        subprocess.run(["npm", "pack", "--silent", name], cwd=folder, check=True)
    else:
        fetch = ["download", "--quiet", "--no-deps", "--no-binary", name.partition("=")[0], name]
        subprocess.run([sys.executable, "-m", "pip", *fetch], cwd=folder, check=True)
    with tarfile.open(next(folder.glob("*gz"))) as archive:
        archive.extractall(folder / "unpacked", filter="data")
    (repo,) = (folder / "unpacked").iterdir()
    # A release has build products that the project's repository ignores.
    for built in list(repo.rglob("*.egg-info")):
        shutil.rmtree(built)
        (repo / ".gitignore").write_text("*.egg-info/\n")
    return make_repo(repo, {"NOTES": ""})


def towpath(stack, repo, *arguments):
    done = stack.cli(*arguments, "--json", cwd=repo)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def clone_and_check(repo, branch, project, environment):
    """Give the seconds that a person's own clone, install and test take."""
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as clone:
        git(repo, "clone", "--quiet", "--branch", branch, ".", clone)
        path = f"{clone}/.venv/bin:{clone}/node_modules/.bin:{environment['HOME']}/.local/bin:{environment['PATH']}"
        for command in (*project["setup"], *project["checks"]):
            subprocess.run(
                ["bash", "-c", command],
                cwd=clone,
                env=environment | {"PATH": path},
                capture_output=True,
                check=True,
            )
        return time.monotonic() - began


@pytest.mark.parametrize("name", PROJECTS)
def test_init_works_untouched_and_the_coder_adds_a_package(tmp_path, name):
    repo, (add, changed) = release(tmp_path, name), PROJECTS[name]
    environment = {"TOWPATH_NETWORK": "packages", "PATH": programs.path_with(programs.NODE)}
    with ScriptedModel() as model, LocalStack(tmp_path, model, environment) as stack:
        project = towpath(stack, repo, "init")
        make_repo(repo, {"NOTES": "set up"})
        model.on("", bash(add), say("Added."))
        waits = []
        for _ in range(2):
            model.requests.clear()
            began = time.monotonic()
            state = towpath(stack, repo, "run", "fix", "--task", "Add a package")
            waits.append(round(model.requests[0].at - began, 1))
            assert (
                set(git(repo, "diff", "--name-only", "main", state["deliveries"][0]["branch"]).split())
                == changed
            )
        lines = towpath(stack, repo, "logs", state["id"])["lines"]
        times = [datetime.fromisoformat(line["at"]) for line in lines if line["attempt"] == "verify@1"]
        branch = state["deliveries"][0]["branch"]
        # The first fills the person's download caches.
        by_hand = [clone_and_check(repo, branch, project, stack.environment) for _ in range(2)][-1]
    print(f"\n{name}: seconds to the first model call, in the first run and the second: {waits}")
    print(f"A round of checks: {(max(times) - min(times)).total_seconds():.1f} s; by hand: {by_hand:.1f} s")


def test_a_toolchain_from_mise_is_the_one_that_the_project_names(tmp_path):
    mise, node = (obtain(one, Settings().downloads) for one in (MISE, programs.NODE))
    repo = make_repo(tmp_path / "repo", {"mise.toml": '[tools]\nnode = "99.0.0"\n'})
    with ScriptedModel() as model:
        stack = LocalStack(tmp_path, model)
        installed = tmp_path / "home/.local/share/mise/installs/node/99.0.0/bin/node"
        installed.parent.mkdir(parents=True)
        installed.write_text(f'#!/bin/sh\necho from mise; exec {node} "$@"\n')
        installed.chmod(0o755)
        subprocess.run(
            [mise, "reshim"], env=stack.environment | {"MISE_OFFLINE": "1"}, cwd=tmp_path, check=True
        )
        stack.environment["PATH"] = f"{installed.parents[4]}/shims:{programs.path_with(programs.NODE)}"
        with stack:
            model.on("", bash("node -p '6 * 7'"), say("Done."))
            towpath(stack, repo, "run", "agent:coder", "--task", "Look")
    assert model.requests[-1].results[0].endswith("from mise\n42\n[exit code 0]")
