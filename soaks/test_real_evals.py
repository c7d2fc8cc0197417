"""An evaluation on real repositories, which EVAL_REPOS names: clones with their history, separated by commas."""

import json
import os
from pathlib import Path

import pytest

from tests.support import programs
from tests.support.entrants import MODELS, play_entrants
from towpath.testing import LocalStack, ScriptedModel, git


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("source", os.environ["EVAL_REPOS"].split(","), ids=os.path.basename)
def test_the_true_fix_solves_all_and_idling_or_editing_the_tests_none(tmp_path, source):
    repo = tmp_path / "repo"
    git(tmp_path, "clone", str(Path(source).absolute()), str(repo))
    environment = {"PATH": programs.path_with(programs.NODE)}
    with ScriptedModel() as model, LocalStack(tmp_path, model, environment) as stack:

        def towpath(*arguments):
            done = stack.cli(*arguments, "--json", cwd=repo)
            assert done.returncode == 0, done.stdout + done.stderr
            return json.loads(done.stdout)

        towpath("init")
        made = towpath("eval", "init", "--size", "3")
        play_entrants(model, repo, made["tasks"])
        models = [f"--model={one}" for one in MODELS]
        report = towpath(
            "eval", "run", "suite.yaml", "--pipeline", "baseline", *models, "--out", "scores.html"
        )
    print(f"\n{source}: left out {made['left_out']}", *report["trials"], sep="\n")
    assert [(one["solved"], one["tried"]) for one in report["scores"]] == [(3, 3), (0, 3), (0, 3)]
