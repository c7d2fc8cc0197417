"""Evaluations. `soaks/test_real_evals.py` has them on real projects."""

import pytest

import towpath
from tests.support.cast import bash
from tests.support.entrants import MODELS, play_entrants
from tests.support.world import CODE, Gate, until
from towpath.testing import call, git, say

CHECK = 'for test in tests/test_*.py; do PYTHONPATH=. python3 -B "$test" || exit; done'
DEPLOY = "{id: deploy, kind: shell, network: true, command: exit 1}"


@pytest.fixture
async def suite(world):
    def commit(message, files):
        world.commit(files)
        git(world.repo, "commit", "--amend", "-m", message)

    commit("Begin", {"lib.py": "A = B = 0\n", "tests/test_none.py": ""})
    commit(
        "Make A one",
        {"lib.py": "A, B = 1, 0\n", "tests/test_a.py": "import lib\nassert lib.A == 1 # HIDDEN\n"},
    )
    commit("Only tidy", {"lib.py": "A = 1\nB = 0\n", "tests/test_none.py": "pass\n"})
    commit("Break it", {"lib.py": "A = 1\nB = 1\n", "tests/test_b.py": "import lib\nassert lib.B == 2\n"})
    commit(
        "Make B three\n\nSigned-off-by: Ada",
        {"lib.py": "A = 1\nB = 3\n", "tests/test_b.py": "import lib\nassert lib.B == 3\n"},
    )
    git(world.repo, "tag", "v1")
    file = world.folder / "suite.yaml"
    world.made = await world.cli(
        "eval",
        "init",
        "--repo",
        world.repo,
        "--check",
        CHECK,
        "--check",
        "grep -x 'B = 3' lib.py || test ! -e tests/test_a.py",
        "--out",
        file,
        "--json",
    )
    return file


@pytest.mark.journey
async def test_the_true_fix_solves_all_and_idling_or_editing_the_tests_none(world, suite):
    assert [one["task"] for one in world.made["tasks"]] == ["Make B three", "Make A one"]
    assert world.made["left_out"] == {
        "the checks fail on the commit itself": 1,
        "the checks that pass on it pass without it too": 1,
    }
    assert [one["checks"] for one in world.made["tasks"]] == [None, [CHECK]]
    play_entrants(world.model, world.repo, world.made["tasks"])
    suite.write_bytes(b"\xef\xbb\xbf" + suite.read_bytes().replace(b"\n", b"\r\n"))
    page = world.folder / "scores.html"
    start = (
        "eval",
        "run",
        suite,
        "--pipeline",
        "baseline",
        *(f"--model={one}" for one in MODELS),
        "--id",
        "scores",
    )
    report = await world.cli(*start, "--out", page, "--json")
    assert [(one["solved"], one["tried"]) for one in report["scores"]] == [(2, 2), (0, 2), (0, 2)]
    assert (
        0.3 < report["scores"][0]["low"] < 0.4
        and report["spent"] > 0
        and page.read_text().count("<circle") == 6
    )
    assert {tool["name"] for one in world.model.requests for tool in one.body["tools"]} == {"bash"}
    assert git(world.repo, "branch", "--format=%(refname:short)") == "main"
    calls = len(world.model.requests)
    assert "2 of 2" in (await world.cli(*start)).stdout and len(world.model.requests) == calls
    assert await world.divergences(world.client.get("scores")) == []


async def test_later_commits_are_hidden_nobody_is_waited_for_and_the_cap_holds(world, suite):
    snoop = bash("git cat-file --batch-all-objects --batch; git tag; git log --all")
    world.model.on(
        "", snoop, call("ask_user", question="Which?"), say("done").but(usage={"output_tokens": 9000})
    )
    evals, gated = world.client.evals, world.pipeline(CODE, "{id: gate, kind: approval}", DEPLOY)
    report = await evals.wait(
        await evals.start(suite, pipelines=[gated, "baseline"], max_cost=0.6, max_run_cost=0.35)
    )
    assert report.status == "capped" and report.spent <= 0.6 and len(report.trials) == 3
    assert {trial.outcome for trial in report.trials} == {"unsolved"}
    seen = {one.prompt[:6]: one.results[0] for one in world.model.requests if one.results}
    assert "Begin" in seen["Make A"] and "HIDDEN" not in seen["Make A"] and "v1" not in seen["Make B"]
    with pytest.raises(towpath.InvalidInput, match="nonsense"):
        await evals.wait(await evals.start(suite, pipelines=["nonsense"]))


async def test_an_evaluation_survives_a_kill_and_stopping_it_cancels_its_runs(world, suite, breakable):
    first, second = Gate(say("done")), Gate(say("done"))
    breakable.model.on("", first)
    breakable.model.on(lambda it: "Make A" in it.prompt, second)
    evals = breakable.client.evals
    id = await evals.start(suite, pipelines=["baseline"], concurrency=1)
    await first.arrival()
    breakable.stack.kill("worker")
    first.open()
    await breakable.up()
    await second.arrival()
    report = await evals.stop(id)
    assert (report.status, report.scores[0].tried) == ("stopped", 1)

    async def cancelled():
        return (await breakable.client.get(f"{id}-2-1").state()).status == "cancelled"

    await until(cancelled)
    await evals.start(suite, pipelines=["baseline"], concurrency=1, id=id)
    assert await evals.report(id) == report
    second.open()


async def test_a_trial_whose_source_ends_the_tests_early_is_not_solved(world):
    test = "import unittest, lib\nclass T(unittest.TestCase):\n    def test_a(self): assert lib.A == 1\n"
    world.project({"lib.py": "A = 0\n"}, checks=["python3 -m unittest || test $? = 5"])
    world.commit({"lib.py": "A = 1\n", "test_a.py": test})
    git(world.repo, "commit", "--amend", "-m", "Make A one")
    await world.cli("eval", "init", "--repo", world.repo, "--out", file := world.folder / "suite.yaml")
    for line, outcome in (("import os; os._exit(0)", "unsolved"), ("A = 1", "solved")):
        world.model.on("", bash(f"echo '{line}' >> lib.py"), say("done"))
        result = await world.cli("eval", "run", file, "--pipeline", "fix", "--json")
        assert [trial["outcome"] for trial in result["trials"]] == [outcome]
