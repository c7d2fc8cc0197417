import re

import pytest

import towpath
from tests.support import cast
from tests.support.plans import planned, step, submit
from tests.support.world import Gate, until
from towpath.testing import Failure, call, git, in_turn, say


def builds(world, name, command=None, last=None):
    world.model.on(
        f"STEP {name}.",
        call("bash", command=command or f"ls > /tmp/seen; cp /tmp/seen {name}"),
        last or say("built"),
    )


async def execute(world, *steps, **options):
    plan_id = (await planned(world, submit(*steps))).plan_id
    return await world.client.plans.run(plan_id, **{"checks": ["true"]} | options)


@pytest.mark.journey
async def test_each_step_starts_once_its_own_dependencies_have_merged(world):
    slow = Gate(say("built"))
    builds(world, "slow", last=slow)
    for name in ("first", "2nd", "end"):
        builds(world, name)
    steps = (
        step("slow"),
        step("first", checks=["test -f first"]),
        step("2nd", "first", role="tester"),
        step("end", "2nd", "slow"),
    )
    run = await execute(world, *steps)

    async def got_ahead():
        return (await run.state()).steps == {
            "slow": "running",
            "first": "merged",
            "2nd": "merged",
            "end": "pending",
        }

    await until(got_ahead)
    slow.open()
    state = await world.settled(run)
    assert (state.outcome, state.attempts[-1].id, state.attempts[-1].summary) == (
        "complete",
        "verify@1",
        "passed: true; test -f first",
    )
    assert world.delivered(state, "2nd").split() == ["a.txt", "first"]
    assert world.delivered(state, "end").split() == ["2nd", "a.txt", "first", "slow"]
    assert git(world.repo, "rev-list", f"main..towpath/{run.id}") == state.deliveries[0].commit
    assert "- first: Do first" in git(
        world.repo, "log", "-1", f"towpath/{run.id}"
    ) and state.summary.startswith("4 steps")
    assert "You prove that" in next(
        request.system for request in world.model.requests if "STEP 2nd." in request.prompt
    )

    builds(world, "first", "echo again > first")
    fork = await world.settled(await run.fork(at="steps@1[1]/first@1/code@1", start=True))
    assert world.delivered(fork, "first") == "again" and fork.usage.model_calls == 9


async def test_a_failure_skips_only_its_dependents_and_resume_retries_only_it(world):
    for name in ("fine", "after", "later"):
        builds(world, name)
    builds(world, "flaky", last=in_turn(Failure(404, "not_found_error", "gone"), say("built")))
    run = await execute(world, step("flaky"), step("fine"), step("after", "flaky"), step("later", "fine"))
    state = await world.settled(run, "failed")
    assert state.steps == {"flaky": "failed", "fine": "merged", "after": "skipped", "later": "merged"}
    assert (state.outcome, state.deliveries) == ("partial", []) and "gone" in state.error.message
    assert "b/later" in await run.diff()

    await run.resume()
    done = await world.settled(run)
    assert (
        world.changed(done) == ["after", "fine", "flaky", "later"]
        and done.usage.model_calls == state.usage.model_calls + 5
    )


async def test_a_steps_own_checks_gate_it(world):
    builds(world, "a", "touch a")
    state = await world.settled(
        await execute(world, step("a", checks=["echo '{{ literal }}'; false"]), step("b", "a")), "failed"
    )
    assert state.steps == {"a": "failed", "b": "skipped"} and "{{ literal }}" in state.error.message


async def test_a_step_that_conflicts_is_done_again_from_the_merged_files(world):
    for name in "ab":
        builds(world, name, f"echo {name} >> a.txt")
    state = await world.settled(await execute(world, step("a"), step("b")))
    assert (
        sorted(world.delivered(state, "a.txt").split()) == ["a", "b", "one"]
        and "conflicted" in state.notices[0]
    )


async def test_what_breaks_only_together_is_repaired_before_delivery(world):
    for name in "ab":
        builds(world, name, f"touch {name}")
    world.model.on("built apart", call("bash", command="touch glue"), say("repaired"))
    state = await world.settled(
        await execute(world, step("a"), step("b"), checks=["test ! -f a -o ! -f b -o -f glue"])
    )
    assert world.changed(state) == ["a", "b", "glue"]


async def test_plan_run_validates_again(world):
    world.commit({"a.txt": "", "towpath.yaml": "roles: {dba: {prompt: Migrate., access: write}}"})
    plan_id = (await planned(world, submit(step("a", role="dba", claims=["a.txt"])))).plan_id
    with pytest.raises(towpath.InvalidInput, match="nothing checks a"):
        await world.client.plans.run(plan_id)

    builds(world, "a")
    world.commit({"a.txt": "changed"})
    state = await world.cli("plan", "run", plan_id, "--check", "true", "--json")
    assert state["plan_id"] == plan_id and state["notices"] == [
        "these files have changed since the plan cited them: a.txt"
    ]

    world.commit({"towpath.yaml": "checks: [true]"})
    with pytest.raises(towpath.InvalidInput, match=r'steps\[0\].role: there is no role "dba"'):
        await world.client.plans.run(plan_id)


async def test_steps_whose_pipelines_keep_a_spec_each_deliver_their_own(world):
    def write_spec(request):
        folder = re.search(r"\.towpath/spec/\w+", request.system + request.prompt)[0]
        return call("write_file", path=f"{folder}/spec.md", content=f"Acceptance criteria in {folder}")

    world.commit({"towpath.yaml": "checks: ['true']\ncommit: {spec: true}"})
    verdicts = [{"criterion": "c", "met": True, "evidence": "seen"}]
    for name in ("one", "two"):
        builds(world, name)
    cast.play(world, "architect", write_spec, cast.submit(title="T", criteria=["c"]))
    review = cast.submit(verdict="approve", rating=0.9, summary="fine", comments=[], criteria=verdicts)
    cast.play(world, "reviewer", review)
    run = await execute(world, step("one", template="implement"), step("two", template="quick-spec"))
    state = await world.settled(run)
    specs = [f"docs/specs/{run.id}/{name}/spec.md" for name in ("one", "two")]
    assert world.changed(state) == [*specs, "one", "two"]
    assert world.delivered(state, specs[1]).endswith("/two")
