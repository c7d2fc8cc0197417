"""`init` and a first run on each checkout in the folder `REPOSITORIES`. `repositories.md` has the last results."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.cast import bash
from towpath.language.loading import load_project
from towpath.testing import LocalStack, ScriptedModel, git, make_repo, say

pytestmark = pytest.mark.timeout(3600)
FOLDER = os.environ.get("REPOSITORIES")


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    environment = {"TOWPATH_NETWORK": "packages"}
    with ScriptedModel() as model, LocalStack(tmp_path_factory.mktemp("stack"), model, environment) as stack:
        model.on("", bash("echo 'A note.' > note.txt"), say("Added."))
        yield stack


@pytest.mark.parametrize("name", sorted(os.listdir(FOLDER)) if FOLDER else [])
def test_the_untouched_file_works(stack, tmp_path, name):
    repo = tmp_path / "repo"
    subprocess.run(["git", "clone", "--quiet", Path(FOLDER, name), repo], check=True)
    commit, began = git(repo, "rev-parse", "--short", "HEAD"), time.monotonic()
    done = stack.cli("init", cwd=repo, timeout=3000)
    seconds = time.monotonic() - began
    assert done.returncode == 0, done.stderr + done.stdout
    text = (repo / "towpath.yaml").read_text()
    project = load_project(text.encode())
    make_repo(repo, {"towpath.yaml": text})
    began = time.monotonic()
    done = stack.cli("run", "fix", "--task", "Add a note", "--unattended", "--json", cwd=repo, timeout=3000)
    assert done.returncode == 0, text + done.stderr + done.stdout
    (evidence,) = json.loads(done.stdout)["evidence"]
    print(
        f"\n{name} {commit}: init {seconds:.0f} s, run {time.monotonic() - began:.0f} s, "
        f"toolchains {project.toolchains}, format {project.format}, {evidence['summary']}, "
        f"tests {evidence.get('tests')}"
    )
