"""The review page in a real browser."""

import base64
import json

import httpx2
import pytest
from playwright.async_api import expect

from examples.service.app import app
from tests.support import pictures, review_page
from tests.support.browser import page
from tests.support.review_page import button, look_at, opened
from tests.support.world import CODE, Gate, until
from towpath.testing import Failure, call, in_turn, say

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)

NASTY = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
BEFORE = 'def total(parts):\n    """Add up the parts."""\n    return parts[-1]\n'
REVIEW = "{id: review, kind: agent, role: reviewer, verdict: true, outcomes: {rework: 'false'}, next: {rework: code}}"
GATE = "{id: gate, kind: approval}"


async def test_a_person_reviews_comments_on_a_line_by_keyboard_approves_and_merges(world):
    world.project(
        {"sums.py": BEFORE, "tests/test_sums.py": "def test_it():\n    assert True\n"}, checks=["true"]
    )
    edit = call(
        "edit_file", path="sums.py", old="return parts[-1]", new=f"# {NASTY}\n    return sum(parts, 0)"
    )
    world.model.on("", edit, call("bash", command="rm tests/test_sums.py"), say(f"It adds them now. {NASTY}"))
    world.model.on(
        "No zero", call("edit_file", path="sums.py", old=", 0)", new=")"), say("The zero is gone.")
    )
    comment = {"path": "sums.py", "line": 4, "severity": "nit", "text": "A REMARK"}
    world.model.on("THE REVIEWER", call("submit", output={"comments": [comment]}), say("done"))
    head = "roles: {reviewer: {prompt: THE REVIEWER, output: {type: object}}}"
    pipeline = world.pipeline(CODE, "{id: test, kind: verify}", REVIEW, GATE, head=head)
    await world.finish(pipeline, "waiting", task="Add up the parts", tenant="reviewed")
    async with opened(world) as (shown, link):
        await until(lambda: world.client.inbox(tenant="reviewed"))
        await shown.goto(f"{link}?tenant=reviewed")
        await look_at(shown, "inbox")
        await shown.get_by_role("link", name="Add up the parts").click()
        await expect(shown.locator("tr[data-line='4'] + tr.remark")).to_contain_text("A REMARK")
        await expect(shown.locator(".warning", has_text="tests/test_sums.py").first).to_be_visible()
        await expect(shown.locator("tr.added .k")).to_have_text("return")
        await expect(shown.get_by_text(f"It adds them now. {NASTY}").first).to_be_visible()
        assert await shown.locator("main :is(img, script)").count() == 0

        await shown.locator("details[data-key='sums.py'] summary").focus()
        for key in ("Tab", *["ArrowDown"] * 4, "Enter"):
            await shown.keyboard.press(key)
        await shown.keyboard.type("No zero is needed")
        await shown.get_by_label("Your comment", exact=True).fill("Nearly.")
        await shown.reload()
        await look_at(shown, "review")
        await button(shown, "Request changes").dblclick()

        await expect(shown.get_by_role("heading", name="Since you sent it back")).to_be_visible()
        told = next(prompt for prompt in world.prompts() if "No zero" in prompt)
        assert "Nearly.\n\nsums.py:4, on the line `return sum(parts, 0)`:\nNo zero is needed" in told
        await expect(shown.locator("[data-key=since] tr.added")).to_have_count(1)
        await expect(shown.get_by_label("Your comment", exact=True)).to_be_empty()
        await look_at(shown, "second-round")
        await button(shown, "Approve").click()
        await expect(button(shown, "Merge into main")).to_be_visible()
        await look_at(shown, "succeeded")
        await button(shown, "Merge into main").click()
        await expect(shown.locator("#decide")).to_contain_text("merged")
        assert "sum(parts)" in (world.repo / "sums.py").read_text()
        decided = [(event.action, event.by) async for event in world.run.events() if event.type == "decided"]
        assert decided == [("request-changes", "ada"), ("approve", "ada")]

        await shown.locator("#change tr.added[data-line='4'] a").click()
        await expect(shown.get_by_role("heading", level=1)).to_contain_text("code@2")
        await expect(shown.locator(".turn[open] tr.added")).to_contain_text("sum(parts)")
        await look_at(shown, "attempt")
        await shown.locator(".turn[open]").get_by_role("button", name="Repeat from here").click()
        await expect(button(shown, "Approve")).to_be_visible()
        await shown.get_by_role("link", name="compare").click()
        await expect(shown.get_by_text("Their files are the same.")).to_be_visible()
        await look_at(shown, "compare")
        await shown.get_by_role("link", name="Runs", exact=True).click()
        await look_at(shown, "runs")

        await shown.goto(f"{link.rsplit('/', 2)[0]}/runs/{world.run.id}")
        temporal = await shown.get_by_role("link", name="Open in Temporal").get_attribute("href")
        await shown.goto(temporal)
        await shown.get_by_role("tab", name="User Metadata").click()
        back = shown.frame_locator("iframe").last.get_by_role("link", name="Open it on the review page")
        await expect(back).to_have_attribute("href", f"http://127.0.0.1:8234/runs/{world.run.id}")


async def test_the_page_follows_a_run_keeps_a_draft_and_a_stale_page_approves_nothing(world):
    first, second = Gate(call("write_file", path="b.txt", content="one\n")), Gate(say("done"))
    world.model.on("", first, second, say("done"))
    world.model.on("AGAIN", call("write_file", path="b.txt", content="two\n"), say("done"))
    run = await world.start(world.pipeline(CODE, GATE))
    async with opened(world) as (shown, link):
        await shown.goto(f"{link}runs/{run.id}")
        draft = shown.get_by_label("A message that the agent reads")
        await draft.fill("BE BRIEF")
        first.open()
        await expect(shown.get_by_role("log")).to_contain_text("write_file")
        await expect(shown.locator("svg rect.busy")).to_have_count(1)
        await expect(draft).to_be_focused()
        await look_at(shown, "running")
        await button(shown, "Send").click()
        await expect(shown.get_by_role("status")).to_contain_text("next turn")
        await draft.fill("NOT SENT")
        second.open()
        await expect(button(shown, "Approve")).to_be_visible()
        await expect(shown.locator("svg rect.good")).to_have_count(1)
        await expect(draft).to_have_value("NOT SENT")
        assert "BE BRIEF" in world.model.requests[-1].said

        await run.request_changes((await run.state()).waiting[0].id, "AGAIN")
        newer = await world.settled(run, "waiting")
        await expect(shown.get_by_role("status")).to_contain_text("moved on")
        await button(shown, "Approve").click()
        await expect(shown.locator("#decide").get_by_role("alert")).to_contain_text("Nothing was done")
        assert (await run.state()).waiting == newer.waiting
        await button(shown, "Cancel the run").click()
        await expect(shown.get_by_role("heading", level=1)).to_contain_text("cancelled")
        await shown.reload()
        await shown.get_by_label("Ask for more").fill("Go on")
        await button(shown, "Continue").click()
        await expect(shown.get_by_role("heading", level=1)).to_contain_text("-next-")


async def test_questions_budgets_loops_and_choices_are_closed_on_the_page(world):
    picture = base64.b64encode(pictures.picture(size=(120, 80))).decode()
    make = f"""
        id: make
        kind: component
        use: generate
        with:
          candidates: 2
          keep: one
          generators:
            art: 'cd "$TOWPATH_OUT"; echo {picture} | base64 -d > icon.png; echo A NOTE > note.html'
    """
    sort = "{id: sort, kind: choice, prompt: S, items: [a, b], verbs: [fix, answer], with_text: [answer], least: all}"
    loop = "{id: test, kind: verify, commands: ['false'], max_rounds: 0, next: {fail: code}}"
    steps = ("{id: ask, kind: question, prompt: Which, options: [Left, Right]}", sort, make, CODE, loop, GATE)
    world.model.on(
        "", call("ask_user", question="What name?"), in_turn(Failure(404, "not_found_error"), say("done"))
    )
    run = await world.start(world.pipeline(*steps), max_cost=0.001)
    async with opened(world) as (shown, link):
        await shown.goto(f"{link}runs/{run.id}")
        await button(shown, "Right").click()
        await shown.get_by_role("group", name="1. a").get_by_label("fix").check()
        await button(shown, "Choose").click()
        await expect(shown.locator("#decide").get_by_role("alert")).to_contain_text("item 2")
        await shown.get_by_role("group", name="2. b").get_by_role("radio", name="answer").check()
        await shown.get_by_role("group", name="2. b").get_by_role("textbox").fill("Because")
        await look_at(shown, "sorting")
        await button(shown, "Choose").click()

        second = shown.get_by_role("group", name="candidate 2")
        await expect(second.get_by_role("img")).to_have_js_property("naturalWidth", 120)
        await expect(second.locator("figure pre")).to_have_text("A NOTE")
        await look_at(shown, "candidates")
        await second.get_by_role("radio").check()
        await button(shown, "Choose").click()

        await shown.get_by_label("A new cap, in dollars").fill("$5")
        await look_at(shown, "budget")
        await button(shown, "Resume").click()
        await shown.get_by_label("Your answer").fill("Towpath")
        await button(shown, "Answer").click()
        await expect(shown.get_by_text("provider_refused").first).to_be_visible()
        await look_at(shown, "failed")
        await button(shown, "Resume").click()
        await button(shown, "Proceed regardless").click()
        await button(shown, "Reject").click()
        await expect(shown.get_by_role("heading", level=1)).to_contain_text("failed")
    assert (await run.output("ask")).output == {"answer": "Right", "by": "ada"}
    assert (await run.output("sort")).output["answer"][0]["text"] == "Because"
    assert (await run.state()).error.code == "rejected"


async def test_a_plan_shows_its_graph_and_a_chain_its_specs(world):
    steps = [{"id": "a", "title": "A", "goal": "Go.", "acceptance_criteria": ["ok"]}]
    steps.append(steps[0] | {"id": "b", "depends_on": ["a"]})
    world.model.on("", call("bash", command="echo x >> x"), say("done"))
    world.model.on(
        "## Goal", call("submit_plan", plan={"title": "T", "summary": "S", "steps": steps}), say("done")
    )
    planner = await world.client.plans.new("A goal", repo=world.commit({"towpath.yaml": "checks: [true]"}))
    plan = (await world.settled(planner)).plan_id
    chain = await world.client.chains.start(plan, repo=world.repo, checkpoints=True)
    async with opened(world) as (shown, link):
        await shown.goto(f"{link}runs/{planner.id}")
        await expect(shown.locator("svg text", has_text="needed by")).to_be_visible()
        await look_at(shown, "plan")
        await shown.goto(f"{link}runs/{chain.id}")
        await expect(button(shown, "Resume")).to_be_visible()
        await look_at(shown, "chain")
        await button(shown, "Resume").click()
        await button(shown, "Merge into main").click()
        await expect(shown.locator("#decide")).to_contain_text("merged")
        await shown.get_by_role("listitem").get_by_role("link", name="b", exact=True).click()
        await expect(shown.get_by_role("heading", level=1)).to_contain_text(f"{chain.id}-b")


async def test_a_large_diff_opens_with_its_first_files_and_fetches_the_others(world):
    world.model.on(
        "", call("bash", command='for n in $(seq 100 399); do seq 40 > "f $n é.py"; done'), say("done")
    )
    await world.finish(world.pipeline(CODE, GATE), "waiting")
    async with opened(world) as (shown, link):
        await shown.goto(f"{link}runs/{world.run.id}")
        await expect(shown.locator("#change details.file")).to_have_count(300)
        last = shown.locator("#change details.file").last
        await expect(last.locator("tr")).to_have_count(0)
        await last.get_by_text("f 399 é.py").click()
        await last.get_by_role("button", name="Comment on line 40").click()
        await shown.keyboard.type("Too many")
        await expect(shown.locator("#decide")).to_contain_text("f 399 é.py:40 Too many")


async def test_it_says_when_the_workers_or_temporal_are_down(breakable):
    world = breakable
    world.model.on("", gate := Gate(say("done")))
    run = await world.start()
    await gate.arrival()
    async with review_page.opened_on_a_cluster(world) as (shown, link):
        await shown.goto(f"{link}runs/{run.id}")
        for part in ("keeper", "worker"):
            world.stack.kill(part)
        await expect(shown.get_by_text("No worker is up")).to_be_visible()
        world.stack.kill("temporal")
        await expect(shown.get_by_role("status")).to_contain_text("do not answer")
        await shown.goto(link)
        await expect(shown.get_by_role("heading", level=1)).to_contain_text("do not answer")
        await look_at(shown, "outage")
        gate.open()
        await world.up()
        await shown.goto(f"{link}runs/{run.id}")
        await expect(shown.get_by_role("heading", level=1)).to_contain_text("succeeded")


async def test_the_example_service_shows_a_tickets_diff_and_approves_under_the_login(world, monkeypatch):
    users = {
        name: {"password": "pw", "tenant": tenant} for name, tenant in (("grace", "acme"), ("eve", "other"))
    }
    monkeypatch.setenv("TOWPATH_HOME", str(world.stack.home))
    monkeypatch.setenv("USERS", json.dumps(users))
    monkeypatch.setenv("REPO", str(world.commit({"towpath.yaml": "checks: [true]"})))
    world.model.on("", call("bash", command="echo more >> a.txt"), say("done"))
    login = {"username": "grace", "password": "pw"}
    async with (
        review_page.serving(app) as url,
        httpx2.AsyncClient(timeout=60) as http,
        page(http_credentials=login) as shown,
    ):
        put = [
            await http.put(f"{url}/tickets/42", json={"text": text}, auth=("grace", "pw")) for text in "AAB"
        ]
        assert [reply.status_code for reply in put] == [200, 200, 409]
        assert (await http.get(f"{url}/review/runs/acme-ticket-42", auth=("eve", "pw"))).status_code == 404
        await shown.goto(f"{url}/tickets/42")
        await expect(shown.locator("tr.added")).to_contain_text("more")
        await button(shown, "Approve").click(timeout=60_000)
        await expect(shown.get_by_role("heading", level=1)).to_contain_text("succeeded")
    assert (await world.client.get("acme-ticket-42").output("gate")).output["by"] == "grace"


async def test_each_branch_of_a_map_has_its_own_account_history_and_drafts(world):
    for name in "xy":
        world.model.on(
            f"BRANCH {name}", call("bash", command=f"echo 1 > {name}$'\\351'"), say(f"MADE {name}")
        )
    world.model.on("X IS WRONG", call("write_file", path="x", content="2"), say("MENDED x"))
    code = "{id: code, kind: agent, role: coder, prompt: 'BRANCH {{ item }}'}"
    run = await world.start(world.pipeline(f"{{id: fan, kind: map, over: [x, y], steps: [{code}, {GATE}]}}"))

    async def waits_but(closed=None):
        waits = (await run.state()).waiting
        return len(waits) == 2 and closed not in waits and sorted(waits, key=lambda wait: wait.attempt)

    first, _ = await until(waits_but)
    await run.request_changes(first.id, "X IS WRONG", by="ada")
    x, y = await until(lambda: waits_but(first))
    async with opened(world) as (shown, link):
        review = shown.locator("[data-region=review]")
        await shown.goto(f"{link}runs/{run.id}?wait={x.id}")
        await expect(review).to_contain_text("Since you sent it back")
        await shown.get_by_label("Your comment", exact=True).fill("ABOUT X")
        await shown.locator("#change tr.added").first.hover()
        await shown.get_by_label("Comment on line 1").first.click()
        await shown.keyboard.type("A LINE OF X")

        await shown.goto(f"{link}runs/{run.id}?wait={y.id}")
        await expect(review).to_contain_text("MADE y")
        text = await review.inner_text()
        assert not any(word in text for word in ("sent it back", "MENDED x", "MADE x", "A LINE OF X", "[0]"))
        await expect(shown.get_by_label("Your comment", exact=True)).to_have_value("")
        assert await review.locator("tr.added a").count() == 0

        await shown.goto(f"{link}runs/{run.id}?wait={first.id}")
        await expect(review).to_contain_text("The wait that the link names has closed")
        assert (await shown.goto(f"{link}runs?cursor=AAAA")).status == 400
    await run.cancel()


async def test_what_is_written_beside_an_option_reaches_the_agent(world):
    world.model.on("", call("ask_user", question="Which?", options=["Left", "Right"]), say("done"))
    await world.finish(expect="waiting")
    async with opened(world) as (shown, link):
        await shown.goto(f"{link}runs/{world.run.id}")
        await shown.get_by_label("Your answer").fill("But slowly")
        await button(shown, "Left").click()
        await until(lambda: len(world.model.requests) == 2)
    assert "Left\n\nBut slowly" in world.model.requests[1].results[0]
