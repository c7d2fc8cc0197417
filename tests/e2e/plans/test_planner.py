import json
import re

import pytest
from ruamel.yaml import YAML

from tests.support.plans import plan, planned, step, submit
from tests.support.world import Gate, until
from towpath.testing import Failure, call, git, make_repo, say

READ = call("read_file", path="a.txt")


def logged(world, event):
    lines = (world.stack.home / "stack/worker.log").read_text().splitlines()
    return [json.loads(line) for line in lines if event in line and world.run.id in line]


@pytest.mark.journey
async def test_a_goal_becomes_a_stored_plan_grounded_by_the_host(world):
    world.commit(
        {"a.txt": "one\n", "src/m.py": "", "AGENTS.md": "", "package.json": "{broken", "Makefile": "lint:\n"}
    )
    (world.repo / "a.txt").write_text("uncommitted")

    def cites(request):
        file, fact = (re.search(r"\[claim: (\S+)\]", result)[1] for result in request.results[:2])
        made = plan(step("one", claims=[file, fact[:-1] + "x", "m.py"])) | {"snapshot": "forged"}
        return call("submit_plan", plan=json.dumps(made))

    looks = (
        READ
        + call("lookup", query="instruction")
        + call("write_file", path="x", content="")
        + call("bash", command="ls")
    )
    state = await planned(world, looks, cites, notes=["SECRET NOTE"], constraints=["Keep the API."])
    brief, results = world.prompts()[0], world.model.requests[1].results
    for fact in (
        "repository: ready",
        "Python (1)",
        "AGENTS.md",
        "`make`: lint",
        "coder:",
        "Keep the API.",
        "package.json cannot be parsed",
    ):
        assert fact in brief
    assert results[0].endswith("1\tone") and "read-only" in results[2] and "no tool" in results[3]

    assert (
        state.outcome == "plan" and re.fullmatch("pln-[0-9a-f]{20}", state.plan_id) and state.deliveries == []
    )
    stored = await world.client.plans.get(state.plan_id)
    assert stored.snapshot == git(world.repo, "rev-parse", "HEAD")
    files = [f"{path}@{git(world.repo, 'rev-parse', f'HEAD:{path}')}" for path in ("a.txt", "src/m.py")]
    assert stored.plan.steps[0].claims == [files[0], results[1][8:20], files[1]]
    (started,) = logged(world, "planner started")
    assert started["sizes"]["notes"] == 11 and "SECRET NOTE" not in str(started)


async def test_rejections_come_back_whole_and_an_accepted_plan_ends_the_work(world):
    bad = submit(step("a", "b"), step("b", "a", "MODEL PROSE", template="bugfix"))
    lines = (
        bad,
        submit(step("b"), title="First") + call("report_blocker", reason="Never mind"),
        submit(step("b"), title="Last"),
        bad,
    )
    state = await planned(world, *lines)
    issues = json.loads(world.model.requests[1].results[0])["issues"]
    assert [(one["code"], sorted(one)) for one in issues] == [
        (code, ["code", "hint", "message", "path"]) for code in ("unknown_dependency", "cycle")
    ]
    stored = (await world.client.plans.get(state.plan_id)).plan
    assert (stored.title, stored.steps[0].template) == ("Last", "bugfix")

    (finished,) = logged(world, "planner finished")
    assert (finished["attempts"], finished["outcome"], finished["finish_reasons"]) == (3, "plan", ["done"])
    assert "MODEL PROSE" in str(finished.pop("prose")) and "MODEL PROSE" not in str(finished)


@pytest.mark.parametrize("later", ["error", "timeout", "no credit"])
async def test_an_accepted_plan_survives_whatever_follows(world, later):
    gate = Gate(say("late"))
    line = {
        "error": Failure(404, "not_found_error"),
        "timeout": gate,
        "no credit": Failure(402, "billing_error"),
    }[later]
    assert (await planned(world, submit(step("a")), line, timeout=6)).outcome == "plan"
    gate.open()


async def test_a_plan_of_a_megabyte_stays_whole(world):
    goal = "Ünï " * 160_000
    small = {"input_tokens": 10, "output_tokens": 10, "cache_creation_input_tokens": 0}
    state = await planned(world, submit(step("a", goal=goal)).but(usage=small))
    async with await world.stack.connect(database=False) as client:
        assert (await client.plans.get(state.plan_id)).plan.steps[0].goal == goal


async def test_a_clarification_waits_and_its_answer_continues_the_conversation(world):
    asks = call("request_clarification", question="TODO") + call(
        "request_clarification", question="Which API?"
    )
    state = await planned(world, asks, say("Asked."), submit(step("a")), expect="waiting")
    assert (state.outcome, state.waiting[0].summary) == ("clarification", "Which API?")
    assert "placeholder" in world.model.requests[1].results[0]
    await world.run.answer(state.waiting[0].id, "The new one")
    assert (await world.settled(world.run)).outcome == "plan"
    assert world.model.requests[2].turn == 3 and "The new one" in world.model.requests[2].said


async def test_each_way_to_fail_is_a_distinct_outcome(world):
    blockers = call("report_blocker", reason="Test suite cannot run") + call(
        "report_blocker", reason="Also this"
    )
    state = await planned(world, blockers, expect="failed")
    assert state.outcome == "blocker" and state.error.message.endswith("Test suite cannot run")
    assert (await planned(world, Failure(404, "not_found_error"), expect="failed")).outcome == "loop_error"

    gate = Gate(submit(step("a")))
    assert (await planned(world, gate, expect="failed", timeout=1)).outcome == "timeout"
    run = await world.client.plans.new("the goal", repo=world.repo)
    await run.cancel()
    assert (await world.settled(run, "cancelled")).outcome == "cancelled"
    gate.open()


async def test_six_refusals_end_the_search_and_a_nudge_buys_three_requests(world):
    state = await planned(world, *[READ] * 20, expect="failed")
    requests = world.model.requests
    assert (state.outcome, len(requests)) == ("no_outcome", 2 + 6 + 3)
    assert [result[:8] for result in requests[-1].results] == ["[claim: "] * 2 + ["Refused."] * 8
    assert "3 more requests" in requests[8].said and "search is over" in requests[9].results[-1]
    assert all(
        request.body["tools"] == requests[0].body["tools"] and "tool_choice" not in request.body
        for request in requests
    )


async def test_at_the_request_limit_the_nudge_can_still_get_a_plan(world):
    state = await planned(world, READ, call("list_files"), submit(step("a")), max_turns=2)
    assert state.outcome == "plan" and "more requests" in world.model.requests[2].said


async def test_a_failed_save_hides_the_databases_words_and_resume_keeps_one_plan(world):
    await world.rows(f"alter table plans add constraint secret_rule check (project <> '{world.repo}')")
    try:
        state = await planned(world, submit(step("a")), expect="failed")
    finally:
        await world.rows("alter table plans drop constraint secret_rule")
    assert state.outcome == "save_failed" and "secret_rule" not in state.model_dump_json()
    assert "secret_rule" in str(logged(world, "plan not saved"))
    await world.run.resume()
    assert (await world.settled(world.run)).usage.model_calls == 1
    assert len(await world.rows("select from plans where project = $1", str(world.repo))) == 1


async def test_a_revision_sees_its_parent_whole_and_plan_show_compares_them(world):
    first = await planned(world, submit(step("a", goal="x" * 50_000, template="bugfix")))
    world.model.on(
        "Parent plan", submit(step("a", goal="x" * 50_000), step("b", "a", title='Say "hi" <b>')), say("done")
    )
    second = await world.cli("plan", "new", "More", "--repo", world.repo, "--parent", first.plan_id, "--json")
    assert "x" * 50_000 in world.prompts()[1]

    shown = await world.cli("plan", "show", second["plan_id"], "--diff", "--json")
    assert (shown["parent"], shown["steps"][0]["template"]) == (first.plan_id, "bugfix")
    assert "+b: Say" in shown["diff"] and "\n-" not in shown["diff"]
    graph = (await world.cli("plan", "show", second["plan_id"], "--mermaid")).stdout
    assert "s0 --> s1" in graph and "<b>" not in graph
    chain = YAML(typ="safe").load((await world.cli("plan", "show", second["plan_id"], "--chain")).stdout)
    assert [(spec["id"], spec["needs"]) for spec in chain["specs"]] == [("a", []), ("b", ["a"])]

    asked, other = len(world.model.requests), make_repo(world.folder / "other", {"b": ""})
    for options in ({"parent": "pln-missing"}, {"parent": first.plan_id, "repo": other}):
        assert (await planned(world, expect="failed", **options)).outcome == "invalid_parent"
    assert len(world.model.requests) == asked


async def test_a_profile_that_is_not_ready_never_blocks_and_the_brief_says_which(breakable):
    world = breakable

    async def status():
        await planned(world, submit(step("a")))
        return re.search(r"repository: (\w+)", world.prompts()[-1])[1]

    world.stack.environment |= {"TOWPATH_PROFILE_WAIT": "0", "TOWPATH_LOG_PROSE": "false"}
    await world.up()
    assert await status() == "pending"
    await until(
        lambda: world.rows("select from profiles where project = $1 and status = 'ready'", str(world.repo))
    )
    assert await status() == "ready"
    world.commit({"b": ""})
    assert await status() == "provisional"
    assert "prose" not in logged(world, "planner finished")[0]
