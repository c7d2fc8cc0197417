"""Delegates and panels: child attempts under the run's budget, recovery and cancellation."""

import asyncio

import pytest

import towpath
from tests.support.cast import EDIT, asked, bash, estimate, play, submit
from tests.support.world import Gate, running, unique_sleep, until
from towpath.testing import Failure, call, say

ASK = call("delegate", role="investigator", task="WHERE IS IT?")
ASKER = "access: write, delegates: [investigator, planner]"
MEMBERS = [
    {"framing": "SECURITY"},
    {"framing": "SPEED", "engine": "openai", "model": "gpt-5.6"},
    {"framing": "STYLE"},
]


@pytest.mark.journey
async def test_a_delegate_sees_the_present_files_changes_nothing_and_leaves_the_askers_jobs_alone(world):
    sleep = unique_sleep()
    play(world, "investigator", bash("cat b.txt; echo x > c.txt"), lambda it: say(f"FOUND {it.results[0]}"))
    job = call("bash", command=sleep, background=True)
    world.model.on(
        "THE ROLE",
        bash("echo NEW > b.txt") + job,
        ASK + call("delegate", role="coder", task="x"),
        call("read_job", job="job-1.2"),
        say("done"),
    )
    state = await world.finish(world.role(ASKER), task="THE TASK")
    *_, answer, refused, still = world.model.requests[-1].results
    assert answer.startswith("FOUND NEW") and "cannot ask" in refused and "is running" in still
    (child,) = asked(world, "investigator")
    assert "WHERE IS IT?" in child.prompt and "THE TASK" in child.prompt
    assert not {"ask_user", "write_file", "delegate"} & {tool["name"] for tool in child.body["tools"]}
    assert world.changed(state) == ["b.txt"] and state.usage.model_calls == 6
    assert "work@1/investigator@2" in {line.attempt async for line in world.run.logs()}
    assert await world.divergences(world.run) == []


async def test_the_planner_gives_a_checked_plan_and_a_failed_delegate_is_only_an_error_result(world):
    step = {"id": "first", "title": "THE STEP", "goal": "Go.", "acceptance_criteria": ["ok"]}
    plans = [
        {"title": "T", "summary": "S", "steps": [one]} for one in (step | {"depends_on": ["absent"]}, step)
    ]
    play(world, "planner", *(call("submit_plan", plan=plan) for plan in plans), say("done"))
    play(world, "investigator", call("report_blocker", reason="NO ACCESS"))
    world.model.on("THE ROLE", call("delegate", role="planner", task="Plan it") + ASK, say("done"))
    await world.finish(world.role(ASKER))
    plan, failure = world.model.requests[-1].results
    assert "first: THE STEP" in plan and "absent" not in plan and "NO ACCESS" in failure


async def test_a_delegate_that_meets_the_cap_makes_the_run_wait_and_pays_for_nothing_twice(world):
    costly = [
        call("read_file", path="a.txt", limit=n + 1).but(usage={"output_tokens": 10_000}) for n in range(3)
    ]
    play(world, "investigator", *costly, say("FOUND"))
    world.model.on("THE ROLE", ASK, say("done"))
    assert (await world.finish(world.role(ASKER), "waiting", max_cost=0.26)).waiting[0].kind == "budget"
    await world.run.resume(max_cost=5)
    assert (await world.settled(world.run)).usage.model_calls == 6
    assert world.model.requests[-1].results == ["FOUND"]


async def test_a_cancel_ends_a_delegates_command(world):
    sleep = unique_sleep()
    play(world, "investigator", bash(sleep))
    world.model.on("THE ROLE", ASK)
    run = await world.start(world.role(ASKER))
    await until(lambda: running(sleep))
    await run.cancel()
    await world.settled(run, "cancelled")
    assert running(sleep) == [] and len(world.model.requests) == 2
    assert await world.divergences(run) == []


async def test_a_delegate_goes_on_from_its_turn_after_a_kill(breakable):
    world = breakable
    play(world, "investigator", bash("true"), gate := Gate(say("FOUND")))
    world.model.on("THE ROLE", ASK, say("done"))
    run = await world.start(world.role(ASKER))
    await gate.arrival()
    await asyncio.to_thread(world.stack.kill, "worker")
    gate.open()
    await world.up()
    await world.settled(run)
    assert [one.turn for one in world.model.requests] == [1, 1, 2, 2, 2]


@pytest.mark.parametrize(("name", "said"), [("coder", "only reads"), ("investigatr", "did you mean")])
async def test_only_a_role_that_reads_can_be_a_delegate(world, name, said):
    with pytest.raises(towpath.InvalidInput, match=said):
        await world.start(world.role(f"delegates: [{name}]"))


async def test_a_panel_on_two_engines_stands_in_for_the_architect_and_the_reviewer_and_survives_a_failure(
    world,
):
    world.project(checks=["true"], roles={name: {"panel": MEMBERS} for name in ("architect", "reviewer")})
    verdicts = [{"criterion": "c", "met": True, "evidence": "seen"}]
    spec = call("write_file", path=".towpath/spec/spec.md", content="The spec")
    play(world, "architect", spec, submit(title="T", criteria=["c"]))
    play(world, "coder", *EDIT)
    play(
        world,
        "reviewer",
        submit(verdict="approve", rating=0.9, summary="fine", comments=[], criteria=verdicts),
    )
    for angle in ("SECURITY", "SPEED"):
        world.model.on(f"Your angle: {angle}", bash("cat a.txt"), say(f"VIEW OF {angle}"))
    world.model.on("Your angle: STYLE", Failure(404, "not_found_error", "NO SUCH MODEL"))
    state = await world.finish("implement")
    assert state.review.rating == 0.9 and "a.txt" in world.changed(state)
    for role in ("architect", "reviewer"):
        (chair,) = [one for one in asked(world, role) if "Your angle" not in one.system]
        assert all(text in chair.prompt for text in ("VIEW OF SECURITY", "VIEW OF SPEED", "NO SUCH MODEL"))
    assert {one.body["model"] for one in world.model.requests if "SPEED" in one.system} == {"gpt-5.6"}
    assert await world.divergences(world.run) == []


async def test_a_panel_with_no_result_fails_and_resume_asks_it_again(world):
    world.project(roles={"estimator": {"panel": MEMBERS[:1]}})
    play(world, "estimator", estimate(risk=0.7))
    world.model.on("Your angle", say("No.").but(stop_reason="refusal"))
    pipeline = world.pipeline("{id: guess, kind: component, use: estimate}")
    assert "no member" in (await world.finish(pipeline, "failed")).error.message
    world.model.on("Your angle", say("It is risky."))
    await world.run.resume()
    await world.settled(world.run)
    assert (await world.run.output("guess")).output["risk"] == 0.7
