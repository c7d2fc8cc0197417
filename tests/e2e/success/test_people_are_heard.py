"""What people and earlier agents said reaches every later agent."""

import pytest

from tests.support.cast import asked, bash, play, submit
from tests.support.plans import planned, step
from tests.support.plans import submit as submit_plan
from tests.support.world import CODE, Gate
from towpath.testing import Failure, call, in_turn, say

SAID = "also emit a warning: {{ 7 * 7 }} “exactly”"


def review(summary):
    criteria = [{"criterion": "c", "met": True, "evidence": "ran it"}]
    return submit(verdict="approve", rating=1, summary=summary, comments=[], criteria=criteria)


@pytest.mark.journey
async def test_a_request_for_changes_reaches_the_coder_and_the_reviewer_with_what_each_said_before(world):
    spec = call("write_file", path=".towpath/spec/spec.md", content="# Spec\n")
    play(world, "architect", spec, submit(title="T", criteria=["c"]))
    play(world, "coder", bash("echo more >> a.txt"), in_turn(say("FIRST ACCOUNT"), say("SECOND ACCOUNT")))
    play(world, "reviewer", in_turn(review("FIRST REVIEW"), review("second")))
    state = await world.finish("implement", "waiting", checks=["true"], variables={"approval": True})
    await world.run.request_changes(state.waiting[0].id, SAID, by="ada")
    await world.settled(world.run, "waiting")

    coder, reviewer = asked(world, "coder")[1], asked(world, "reviewer")[1]
    assert SAID in coder.prompt and "FIRST ACCOUNT" in str(coder.body["messages"][-2])
    assert f"ada asked for changes:\n{SAID}" in reviewer.prompt and "outranks" in reviewer.prompt
    assert "SECOND ACCOUNT" in reviewer.prompt and "FIRST REVIEW" in reviewer.prompt


async def test_an_answer_and_a_message_outlive_a_failed_check_and_a_fork(world):
    world.model.on("", call("ask_user", question="Tabs or spaces?"), bash("touch first"), say("done"))
    world.model.on("<people>", bash("touch second"), say("done"))
    pipeline = world.pipeline(
        CODE, "{id: check, kind: verify, commands: [test -f second], next: {fail: code}}"
    )
    (wait,) = (await world.finish(pipeline, "waiting")).waiting
    await world.run.steer(SAID)
    await world.run.answer(wait.id, "NEITHER")
    await world.settled(world.run)
    second = world.model.requests[-2]
    assert len(second.body["messages"]) == 1
    assert all(text in second.prompt for text in (SAID, "Tabs or spaces?", "NEITHER"))

    fork = await world.run.fork(at="code@1", message="IN THE FORK")
    world.model.on("", bash("echo more >> first"), say("done"))
    world.model.on("<feedback>", bash("touch second"), say("done"))
    await world.settled(fork, "waiting")
    await fork.resume()
    await world.settled(fork)
    assert "IN THE FORK" in world.prompts()[-1]


async def test_compaction_keeps_what_people_said_though_the_notes_do_not(world):
    too_long = Failure(400, "invalid_request_error", "prompt is too long: 300000 tokens")
    world.model.on("", call("ask_user", question="Which?"), call("read_file", path="a.txt"), too_long)
    world.model.on("MY NOTES", say("done"))
    world.model.on("hand-over notes", say("MY NOTES"))
    (wait,) = (await world.finish(expect="waiting")).waiting
    await world.run.steer(SAID)
    await world.run.answer(wait.id, "THE BLUE ONE")
    await world.settled(world.run)
    assert all(text in world.prompts()[-1] for text in ("MY NOTES", SAID, "THE BLUE ONE"))


async def test_a_message_after_the_last_writer_sends_the_run_back_to_it(world):
    world.model.on("", bash("touch first"), say("done"))
    world.model.on(lambda request: SAID in str(request.body["messages"]), bash("touch second"), say("done"))
    pipeline = world.pipeline(CODE, "{id: gate, kind: approval}")
    (wait,) = (await world.finish(pipeline, "waiting")).waiting
    await world.run.steer(SAID)
    await world.run.approve(wait.id)
    (wait,) = (await world.settled(world.run, "waiting")).waiting
    await world.run.approve(wait.id)
    assert world.changed(await world.settled(world.run)) == ["first", "second"]


async def test_files_that_were_sent_back_are_noticed_when_they_are_offered_again(world):
    world.model.on("", bash("touch new"), say("done"))
    (wait,) = (await world.finish(world.pipeline(CODE, "{id: gate, kind: approval}"), "waiting")).waiting
    await world.run.request_changes(wait.id, "no", by="ada")
    state = await world.settled(world.run, "waiting")
    assert "same files that ada sent back" in state.waiting[0].summary and "same files" in state.notices[0]


@pytest.mark.parametrize("as_chain", [False, True])
async def test_a_plans_steps_get_the_goal_the_constraints_and_their_dependencies_accounts(world, as_chain):
    world.commit({"towpath.yaml": "checks: ['true']"})
    plan_id = (await planned(world, submit_plan(step("a"), step("b", "a")), constraints=[SAID])).plan_id
    world.model.on("STEP a.", bash("touch a"), say("THE ACCOUNT OF A"))
    world.model.on("STEP b.", bash("touch b"), say("built"))
    if as_chain:
        run = await world.client.chains.start(plan_id, repo=world.repo)
    else:
        run = await world.client.plans.run(plan_id)
    await world.settled(run)
    coders, judges = asked(world, "coder"), asked(world, "acceptor")
    assert len(coders) == len(judges) == 2 and "THE ACCOUNT OF A" in coders[1].prompt
    assert all(SAID in request.prompt and "<goal>\nthe goal" in request.prompt for request in coders + judges)


async def test_a_late_message_does_not_lead_round_a_rejection(world):
    pipeline = world.pipeline("{id: gate, kind: approval, next: {rejected: end}}", CODE)
    (wait,) = (await world.finish(pipeline, "waiting")).waiting
    await world.run.steer(SAID)
    await world.run.reject(wait.id)
    (wait,) = (await world.settled(world.run, "waiting")).waiting
    assert "no agent that writes has heard" in wait.summary and world.model.requests == []


async def test_a_fork_at_a_turn_keeps_what_was_said_before_it_for_later_agents(world):
    held = Gate(bash("touch first"))
    play(world, "coder", call("ask_user", question="Which?"), held, bash("touch second"), say("done"))
    play(world, "reviewer", review("fine"))
    pipeline = world.pipeline(CODE, "{id: review, kind: agent, role: reviewer}")
    (wait,) = (await world.finish(pipeline, "waiting")).waiting
    await world.run.answer(wait.id, "THE BLUE ONE")
    await held.arrival()
    await world.run.steer(SAID)
    held.open()
    await world.settled(world.run)
    for turn, heard in ((1, [True, False]), (3, [True, True])):
        await world.settled(await world.run.fork(at="code", turn=turn, message="IN THE FORK", start=True))
        prompt = asked(world, "reviewer")[-1].prompt
        assert ["THE BLUE ONE" in prompt, SAID in prompt] == heard and "IN THE FORK" in prompt
