import pytest

from tests.support.world import outcomes
from towpath.testing import call, in_turn, say

PROJECT = {
    "calc.py": "def double(n):\n    return n + 2\n",
    "test_calc.py": "import unittest, calc\nclass T(unittest.TestCase):\n"
    "    def test_two(self): assert calc.double(2) == 4\n",
    "towpath.yaml": "checks: [python3 -m unittest]\nroles: {reviewer: {model: claude-opus-5-6}}",
    ".gitignore": ".towpath/\n",
}
SPEC = call(
    "write_file",
    path=".towpath/spec/spec.md",
    content="# Double\n## Acceptance criteria\n1. double(3) is 6\n",
)
SUBMIT_SPEC = call("submit", output={"title": "Doubling", "criteria": ["double(3) is 6"]})
FIX = call("edit_file", path="calc.py", old="n + 2", new="n * 2"), say("fixed")
ARCHITECT, REVIEWER = "You turn a task into a spec", "You review a change"


def review(rating, *severities, met=True):
    comments = [{"severity": severity, "text": "NEEDS A DOCSTRING"} for severity in severities]
    criteria = [{"criterion": "double(3) is 6", "met": met, "evidence": "ran it"}]
    return call(
        "submit",
        output={
            "verdict": "approve",
            "rating": rating,
            "summary": "ok",
            "comments": comments,
            "criteria": criteria,
        },
    )


@pytest.fixture
def project(world):
    world.commit(PROJECT)
    world.model.on("", *FIX)
    world.model.on("<feedback>", call("bash", command="echo '# more' >> calc.py"), say("reworked"))
    world.model.on(ARCHITECT, SPEC, SUBMIT_SPEC)
    return world


@pytest.mark.journey
@pytest.mark.parametrize(
    "first", [review(0.95, "blocker"), review(0.79, "minor")], ids=["blocker", "low rating"]
)
async def test_implement_reworks_until_the_review_passes(project, first):
    project.model.on(REVIEWER, in_turn(first, review(0.8, "nit")))
    state = await project.finish("implement")

    assert [one.id for one in state.attempts] == [
        *(
            "architect@1",
            "develop@1",
            "verify@1",
            "review@1",
            "fix@1",
            "verify@2",
            "review@2",
            "approve@1",
            "archive@1",
        )
    ]
    assert project.changed(state) == ["calc.py"]
    assert (state.review.attempt, state.review.rating, state.review.passed, state.review.void) == (
        "review@2",
        0.8,
        True,
        False,
    )
    asked = next(request for request in project.model.requests if REVIEWER in request.system)
    assert "+    return n * 2" in asked.prompt and "1. double(3) is 6" in asked.prompt
    assert "write_file" not in [tool["name"] for tool in asked.body["tools"]]
    assert "NEEDS A DOCSTRING" in project.prompts()[3]
    assert "spec.md" not in await project.run.diff()


async def test_implement_reworks_three_times_at_most(project):
    project.model.on(REVIEWER, review(0.9, met=False))
    state = await project.finish("implement", expect="waiting")
    assert (state.waiting[0].kind, state.waiting[0].attempt) == ("loop", "review@4")


async def test_implement_can_ask_for_approval_before_it_archives(project):
    project.model.on(REVIEWER, review(1))
    state = await project.finish(
        "implement", expect="waiting", variables={"approval": True, "spec_path": "specs/double"}
    )
    assert [one.kind for one in state.waiting[0].checks] == ["check", "review"]
    await project.run.approve(state.waiting[0].id)
    assert "specs/double/spec.md" in project.changed(await project.settled(project.run))


@pytest.mark.parametrize(("last", "status"), [("stop", "succeeded"), ("blocked", "failed")])
async def test_freestyle_goes_on_until_its_decider_says_otherwise(project, last, status):
    decisions = (
        call("submit", output={"decision": word, "reason": "ADD A COMMENT"}) for word in ("continue", last)
    )
    project.model.on("You decide whether", in_turn(*decisions))
    state = await project.finish("freestyle", expect=status)
    assert outcomes(state)[2:4] == ["decide@1 continue", "write@2 ok"]
    assert "ADD A COMMENT" in project.prompts()[2]
    assert project.model.requests[-1].body["model"] == "claude-opus-5-6"


async def test_quick_spec_sends_a_missing_spec_back(project):
    project.model.on(
        lambda request: ARCHITECT in request.system and "<feedback>" not in request.prompt, SUBMIT_SPEC
    )
    state = await project.finish("quick-spec")
    assert outcomes(state) == [
        "spec@1 ok",
        "validate@1 fail",
        "spec@2 ok",
        "validate@2 ok",
        "apply@1 ok",
        "verify@1 ok",
        "archive@1 ok",
    ]
    assert project.changed(state) == ["calc.py"]


async def test_bugfix_wants_to_see_the_test_fail_first(project):
    def adds(test):
        return call("bash", command=f"echo '    def test_more(self): assert {test}' >> test_calc.py"), say(
            "added"
        )

    project.model.on("You prove that", *adds("True"))
    project.model.on("meant to fail", *adds("calc.double(3) == 6"))
    state = await project.finish("bugfix")
    assert outcomes(state) == [
        "baseline@1 ok",
        "reproduce@1 ok",
        "red@1 fail",
        "reproduce@2 ok",
        "red@2 ok",
        "fix@1 ok",
        "green@1 ok",
    ]
    assert "AssertionError" in project.prompts()[-1]


async def test_bugfix_refuses_checks_that_already_fail(project):
    state = await project.finish("bugfix", expect="failed", checks=["false"])
    assert "before any change" in state.error.message and project.model.requests == []
