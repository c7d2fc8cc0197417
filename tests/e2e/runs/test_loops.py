import pytest

from tests.support.world import CODE, outcomes
from towpath.testing import call, say

GROW = call("bash", command="echo x >> a.txt"), say("done")


def check(command, more=""):
    return f"id: check\nkind: verify\nnext: {{fail: code}}\n{more}\ncommands:\n  - |\n    {command}"


@pytest.mark.journey
async def test_a_snapshot_that_already_failed_stops_the_loop(world):
    world.model.on("", say("looks fine to me"))
    state = await world.finish(world.pipeline(CODE, check("false")), expect="failed")
    assert state.error.code == "repeated_snapshot" and len(state.attempts) == 4


async def test_one_failure_three_times_stops_the_loop_whatever_its_paths_times_and_hashes(world):
    world.model.on("", *GROW)
    noisy = 'echo "$(date -Ins) $(mktemp) $(sha1sum < a.txt) took 0.${RANDOM}s: boom"; false'
    state = await world.finish(world.pipeline(CODE, check(noisy)), expect="failed")
    assert state.error.code == "repeated_failure" and state.attempts[-1].id == "check@3"


async def test_missing_credentials_wait_for_the_operator_and_start_no_round(world):
    world.model.on("", *GROW)
    command = "python3 -c 'import os; os.environ[\"STRIPE_API_KEY\"]'"
    (wait,) = (await world.finish(world.pipeline(CODE, check(command)), expect="waiting")).waiting
    assert wait.kind == "operator" and "STRIPE_API_KEY" in wait.summary

    await world.run.resume()
    (again,) = (await world.settled(world.run, "waiting")).waiting
    assert again.id != wait.id and len(world.prompts()) == 1

    await world.run.request_changes(again.id, "That test should not need a key.")
    await world.settled(world.run, "waiting")
    assert "should not need a key" in world.prompts()[1]


async def test_a_check_that_edits_files_certifies_nothing_and_says_which(world):
    pipeline = world.pipeline("{id: check, kind: verify, commands: ['echo two > a.txt']}")
    state = await world.finish(pipeline, expect="failed")
    assert "changed a.txt" in state.error.message and not state.evidence[0].passed
    assert await world.run.diff() == ""


async def test_files_that_a_check_leaves_are_never_delivered(world):
    world.model.on("", *GROW)
    checks = (
        "{id: check, kind: verify, commands: ['mkdir out; touch out/report a.txt', 'test -f out/report']}"
    )
    state = await world.finish(world.pipeline(checks, CODE))
    assert world.changed(state) == ["a.txt"]


@pytest.mark.parametrize(
    ("choice", "status", "rounds"),
    [("again", "waiting", 3), ("proceed", "succeeded", 2), ("stop", "failed", 2)],
)
async def test_at_a_loops_cap_a_person_chooses(world, choice, status, rounds):
    world.model.on("", *GROW)
    pipeline = world.pipeline(CODE, check("cat a.txt; false", "max_rounds: 1"))
    # Unattended changes nothing here: it never proceeds past a failed check.
    (wait,) = (await world.finish(pipeline, expect="waiting", unattended=True)).waiting
    assert (wait.kind, wait.options) == ("loop", ["again", "proceed", "stop"])
    await world.run.answer(wait.id, choice, by="ada")
    state = await world.settled(world.run, status)
    assert len(world.prompts()) == rounds
    assert any("ada proceeded past check@2" in notice for notice in state.notices) == (choice == "proceed")


def reviewed(outcome):
    review = f"""
        id: review
        kind: agent
        role: investigator
        prompt: REVIEW
        verdict: true
        outcomes: {{{outcome}: 'true'}}
        max_rounds: 1
        next: {{{outcome}: code}}
    """
    return CODE, review, "{id: gate, kind: approval}"


@pytest.mark.parametrize(("outcome", "waits_at"), [("rework", "gate"), ("blocker", "review")])
async def test_an_unattended_run_proceeds_at_the_cap_but_not_past_a_blocker_or_an_approval(
    world, outcome, waits_at
):
    world.model.on("", *GROW)
    world.model.on("REVIEW", say("not yet"))
    state = await world.finish(world.pipeline(*reviewed(outcome)), expect="waiting", unattended=True)
    assert state.waiting[0].step == waits_at
    assert any("unattended run proceeded" in notice for notice in state.notices) == (outcome == "rework")


async def test_a_reviewer_that_twice_rejects_the_same_snapshot_stops_the_loop(world):
    world.model.on("", say("I disagree"))
    state = await world.finish(world.pipeline(*reviewed("rework")), expect="failed")
    assert state.error.code == "repeated_rejection" and outcomes(state)[-1] == "review@2 rework"


async def test_an_unattended_run_does_not_slip_past_a_failed_check_at_another_steps_cap(world):
    world.model.on("", *GROW)
    steps = (
        "{id: check, kind: verify, commands: ['cat a.txt; false'], next: {ok: end, fail: code}}",
        "{id: code, kind: agent, role: coder, next: check, max_rounds: 1}",
    )
    state = await world.finish(world.pipeline(*steps, head=""), expect="waiting", unattended=True)
    assert state.waiting[0].attempt == "code@2"


async def test_a_check_whose_program_is_missing_waits_for_the_operator(world):
    world.model.on("", *GROW)
    state = await world.finish("fix", expect="waiting", checks=["pytset -q"])
    assert "pytset: command not found" in state.waiting[0].summary
