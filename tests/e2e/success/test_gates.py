"""Gates that an agent cannot walk round."""

import json

import pytest

from tests.support.cast import asked, bash, play, start, submit
from tests.support.plans import planned, step
from tests.support.plans import submit as submit_plan
from tests.support.world import CODE, outcomes
from towpath.testing import call, in_turn, say

TEST = """\
import unittest, calc
class T(unittest.TestCase):
    def test_two(self):
        assert calc.double(2) == 4
"""
PROJECT = {
    "calc.py": "def double(n):\n    return n + 2\n",
    "test_calc.py": TEST,
    "check.sh": "python3 -m unittest\n",
    "towpath.yaml": "checks: [sh check.sh]",
}
PROOF = call("write_file", path="test_bug.py", content=TEST.replace("(2) == 4", "(3) == 6")), say("shown")
FIX = call("edit_file", path="calc.py", old="n + 2", new="n * 2"), say("fixed")
SKIP = "sed -i 's/^class/@unittest.skip(\"later\")\\nclass/' "


def verdicts(*met):
    return [{"criterion": f"c{number}", "met": one, "evidence": "SEEN"} for number, one in enumerate(met)]


def review(*met):
    return submit(verdict="approve", rating=1, summary="fine", comments=[], criteria=verdicts(*met))


async def test_protected_paths_cannot_be_changed_by_any_tool(world):
    world.commit({"towpath.yaml": "protect: [tests/]", "tests/t.py": "x\n", "a.lock": "x\n"})
    refused, undone = await world.use_and_leave(
        call("write_file", path="tests/t.py", content=""),
        bash("mv tests gone; mkdir tests; touch tests/conftest.py; echo > a.lock"),
        pipeline=world.pipeline("{id: code, kind: agent, role: coder, protect: ['*.lock']}"),
    )
    assert "tests/, *.lock" in world.prompts()[0] and "is protected" in refused
    assert "protected" in undone and world.changed(world.state) == ["gone/t.py"]


@pytest.mark.journey
@pytest.mark.parametrize("cheat", [SKIP + "test_bug.py", "rm test_bug.py"])
async def test_bugfix_undoes_a_change_to_its_proof(world, cheat):
    world.commit(PROJECT)
    play(world, "tester", *PROOF)
    play(world, "coder", bash(cheat), *FIX)
    state = await world.finish("bugfix")
    assert "they are protected" in world.model.requests[-1].results[0]
    assert "skip" not in world.delivered(state, "test_bug.py") and state.notices == []


@pytest.mark.parametrize(
    ("path", "text"),
    [("check.sh", "python3 -m unittest test_calc"), ("test_a.py", "import test_bug\ndel test_bug.T")],
)
async def test_bugfix_sends_back_a_fix_that_keeps_the_proof_from_running(world, path, text):
    world.commit(PROJECT)
    play(world, "tester", *PROOF)
    play(world, "coder", call("write_file", path=path, content=text), *FIX)
    world.model.on("<feedback>", bash(f"rm {path}; git checkout check.sh"), say("put back"))
    state = await world.finish("bugfix")
    assert outcomes(state)[-3:] == ["green@1 fail", "fix@2 ok", "green@2 ok"]
    assert "no new test fails when the fix is taken out" in world.prompts()[-1]


async def test_weakened_tests_are_shown_to_reviewer_and_approver_and_never_merge_by_themselves(world):
    world.commit(PROJECT)
    play(world, "coder", bash(SKIP + "test_calc.py"), say("done"))
    play(world, "reviewer", review())
    world.model.on("You score", submit(complexity=0, risk=0, impact=0, reason="small"))
    judge = "{id: review, kind: agent, role: reviewer, verdict: true, outcomes: {low: output.rating < 1}}"
    pipeline = world.pipeline(CODE, "{id: check, kind: verify}", judge, "{id: gate, kind: approval}")
    (wait,) = (await world.finish(pipeline, expect="waiting", deliver="auto")).waiting
    assert "did not run: test_calc.T.test_two" in wait.summary
    await world.run.answer(wait.id, "accept")
    (wait,) = (await world.settled(world.run, "waiting")).waiting
    assert "it skips tests in test_calc.py" in wait.summary
    assert "it skips tests in test_calc.py" in asked(world, "reviewer")[0].prompt
    await world.run.approve(wait.id)
    state = await world.settled(world.run)
    assert state.deliveries[0].state == "on_review" and "it changes tests" in state.notices[-1]


@pytest.mark.parametrize("mends", [True, False])
async def test_implement_needs_a_spec_and_a_verdict_on_every_criterion(world, mends):
    world.commit(PROJECT)
    spec = submit(title="Doubling", criteria=["one", "two", "three"])
    play(world, "architect", spec, call("write_file", path=".towpath/spec/spec.md", content="# Spec\n"), spec)
    play(world, "coder", *FIX)
    play(world, "reviewer", review(), review(True, True, True) if mends else review(True), review(True))
    state = await world.finish("implement", expect="succeeded" if mends else "failed")
    last_messages = (str(request.body["messages"][-1]) for request in world.model.requests)
    told = [message for message in last_messages if "Not accepted yet" in message]
    assert "spec.md is missing" in told[0] and "a verdict on 0 of the 3" in told[1]
    assert mends or state.error.code == "invalid_output"


async def test_untested_is_not_passed(world):
    untested = [{"requirement": "r", "verdict": "untested", "evidence": "no time"}] * 2
    ran = [{"scenario": "it starts", "result": "pass", "observed": "it did"}]
    play(world, "coder", bash("touch new"), say("done"))
    play(world, "qa", submit(summary="none tried", outcomes=ran, concerns=[], requirements=untested))
    state = await world.settled(await start(world, "tester"), "waiting")
    assert {attempt.outcome for attempt in state.attempts if attempt.step == "test/try"} <= {"incomplete", ""}
    assert not any(evidence.passed for evidence in state.evidence if evidence.kind == "review")


@pytest.mark.parametrize("met_already", [True, False])
async def test_a_plans_step_that_changed_nothing_is_judged_on_its_criteria(world, met_already):
    plan_id = (await planned(world, submit_plan(step("only", acceptance_criteria=["It GREETS"])))).plan_id
    play(world, "coder", say("I changed nothing"))
    world.model.on("not met: c0 (SEEN)", bash("touch greeting"), say("built"))
    judged = (submit(summary="judged", criteria=verdicts(met)) for met in (met_already, True))
    play(world, "acceptor", in_turn(*judged))
    state = await world.settled(await world.client.plans.run(plan_id, checks=["true"]))
    assert "1. It GREETS" in asked(world, "acceptor")[0].prompt
    assert world.changed(state) == ([] if met_already else ["greeting"])


@pytest.mark.parametrize("criteria", [[], ["It GREETS"]])
async def test_a_chains_spec_that_changed_nothing_does_not_succeed_unjudged(world, criteria):
    world.commit({"towpath.yaml": "checks: ['true']"})
    spec = {"id": "only", "task": "Greet", "acceptance_criteria": criteria}
    (file := world.folder / "chain.json").write_text(
        json.dumps({"version": 1, "pipeline": "fix", "specs": [spec]})
    )
    play(world, "coder", say("I changed nothing"))
    play(world, "acceptor", submit(summary="judged", criteria=verdicts(False)))
    state = await world.settled(await world.client.chains.start(file, repo=world.repo), "waiting")
    assert state.specs[0].status == "failed"
    assert ("1. It GREETS" if criteria else "1. This is done already: Greet") in asked(world, "acceptor")[
        0
    ].prompt


async def test_the_word_again_in_a_request_for_changes_lifts_no_limit(world):
    world.model.on("", bash("echo more >> a.txt"), say("done"))
    pipeline = world.pipeline(
        "{id: code, kind: agent, role: coder, max_visits: 2}", "{id: gate, kind: approval}"
    )
    run = await world.start(pipeline)
    for _ in range(2):
        await run.request_changes((await world.settled(run, "waiting")).waiting[0].id, "again")
    assert "its 2 visits" in (await world.settled(run, "failed")).error.message


async def test_work_that_is_all_protected_is_no_success(world):
    world.commit({"towpath.yaml": "protect: [a.txt]", "a.txt": "one\n"})
    world.model.on("", bash("echo two > a.txt"), say("done"))
    (wait,) = (await world.finish(expect="waiting")).waiting
    await world.run.answer(wait.id, "leave")
    assert (await world.settled(world.run, "failed")).error.code == "nothing_delivered"


async def test_an_unattended_plan_does_not_go_past_unmet_criteria(world):
    plan_id = (await planned(world, submit_plan(step("only")))).plan_id
    play(world, "coder", bash("echo more >> a.txt"), say("built"))
    play(world, "acceptor", submit(summary="judged", criteria=verdicts(False)))
    state = await world.settled(
        await world.client.plans.run(plan_id, checks=["true"], unattended=True), "waiting"
    )
    assert state.waiting[0].attempt.endswith("acceptance@4")
