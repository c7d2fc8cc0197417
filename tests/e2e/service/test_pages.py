"""What people see in a browser: Temporal's web UI, and the report."""

import pytest
from playwright.async_api import expect

from tests.support.browser import page
from tests.support.review_page import look_at
from tests.support.world import CODE
from towpath.testing import Failure, call, say

NASTY = '<img src=x onerror="document.title=1"> | `x` [link](http://example.test) \x1b[2J'
EDIT = call("bash", command="echo more >> a.txt")


@pytest.mark.browser
async def test_temporals_ui_tells_a_runs_story(world):
    world.model.on("", EDIT, say(NASTY))
    state = await world.finish(
        world.pipeline(CODE, "{id: gate, kind: approval}"), "waiting", labels={"team": "web"}
    )
    runs = f"{world.stack.endpoints.ui_url}/namespaces/default/workflows"
    async with page() as shown:
        await shown.goto(f"{runs}/{state.id}")
        await shown.get_by_role("tab", name="User Metadata").click()
        table = shown.frame_locator("iframe").last
        await expect(table.get_by_role("row").filter(has_text="code@1")).to_contain_text(
            "<img src=x", timeout=30_000
        )
        await expect(table.get_by_text(f"approve {state.id} --wait-id {state.waiting[0].id}")).to_be_visible()
        assert await table.locator("img, a").count() == 1, "only the link to the review page"

        await world.run.reject(state.waiting[0].id, "no")
        await world.settled(world.run, "failed")
        (child,) = [one.workflow_id for one in await world.histories(world.run) if "/" in one.workflow_id]
        await shown.goto(f"{runs}/{child.replace('/', '%2F')}")
        await expect(shown.get_by_text("code · turn 1 · bash: echo more >> a.txt").first).to_be_attached(
            timeout=30_000
        )
    query = "TowpathKind = 'pipeline' AND TowpathLabels = 'team=web' AND TowpathError = 'rejected'"
    assert state.id in [one.id async for one in world.client.temporal.list_workflows(query)]
    history = await world.client.temporal.get_workflow_handle(state.id).fetch_history()
    assert "Remedy: " in history.events[-1].workflow_execution_failed_event_attributes.failure.message


@pytest.mark.browser
async def test_the_report_shows_a_forks_turns_diffs_and_costs_with_the_models_text_as_text(world):
    world.model.on("", EDIT, lambda it: say(NASTY) if "AGAIN" in it.said else Failure(404, "not_found_error"))
    inner = "components: {part: {steps: [{id: work, kind: agent, role: coder, model: unpriced}]}}"
    pipeline = world.pipeline(
        "{id: box, kind: component, use: part}", "{id: check, kind: verify, next: {fail: box}}", head=inner
    )
    await world.finish(pipeline, "failed", checks=["echo CHECKED"], max_cost="unlimited", task=NASTY)
    fork = await world.settled(await world.run.fork(at="work", turn=1, message="AGAIN", start=True))
    path = (await world.cli("report", fork.id, "--json"))["path"]
    async with page() as shown:
        await shown.goto(f"file://{path}")
        assert await shown.locator("svg .way text").all_text_contents() == ["ok", "ok", "fail", "ok"]
        await expect(shown.locator("svg text", has_text="work")).to_be_hidden()
        await shown.get_by_text("Inside box").click()
        await shown.locator("svg text", has_text="work").click()
        await (attempt := shown.locator("h3:target + .attempt")).locator("summary").first.click()
        await attempt.get_by_text("Turn 1").first.click()
        await expect(attempt.locator(".turn[open] .good").last).to_have_text("+more")
        await expect(
            attempt.get_by_text(f"towpath fork {fork.id} --at box@1/work@1 --turn 1")
        ).to_be_visible()
        await expect(shown.locator(".numbers tr", has_text="box/work")).to_contain_text("unknown")
        text = await shown.locator("body").text_content()
        assert all(
            part in text for part in ("CHECKED", f"from {world.run.id}", NASTY.replace("\x1b", r"\x1b"))
        )
        assert await shown.locator("img, script, [src]").count() == 0

        await look_at(shown, "report")

        async def background(scheme):
            await shown.emulate_media(color_scheme=scheme)
            return await shown.evaluate("getComputedStyle(document.body).backgroundColor")

        assert await background("light") != await background("dark")


async def test_a_report_covers_chains_and_plans(world):
    steps = [{"id": "a", "title": "A", "goal": "Go.", "acceptance_criteria": ["ok"]}]
    steps.append(steps[0] | {"id": "b", "depends_on": ["a"]})
    world.model.on("", call("bash", command="echo x >> x"), say("done"))
    world.model.on(
        "## Goal",
        call("submit_plan", plan={"title": "T", "summary": "THE PLAN", "steps": steps}),
        say("done"),
    )
    planner = await world.client.plans.new("A goal", repo=world.commit({"towpath.yaml": "checks: [true]"}))
    plan = (await world.settled(planner)).plan_id
    assert "THE PLAN" in await planner.report()
    for run in (await world.client.plans.run(plan), await world.client.chains.start(plan, repo=world.repo)):
        await world.settled(run)
        html = await run.report()
        assert "needed by" in html and html.count(">Turn 1") == 4
