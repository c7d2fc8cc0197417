"""On the review page, a person sees all that they decide on, and is offered only what can work."""

import re

import pytest
from playwright.async_api import expect

from tests.support.cast import bash
from tests.support.deliveries import chain_of, delivered, files_on
from tests.support.plans import planned, step, submit
from tests.support.review_page import button, look_at, opened
from tests.support.world import CODE, Gate, frozen
from towpath.testing import git, say

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)
GATE = "{id: gate, kind: approval}"


async def test_a_follow_up_shows_the_whole_branch_and_its_source_offers_nothing(world):
    line = "word " * 800
    world.commit({"long.txt": f"{line}old {line}\n"})
    many = "for n in $(seq 60); do seq 30 > f$n; done; head -c 3000 /dev/zero > zeros.bin"
    await world.use(bash(f"sed -i s/old/NEW/ long.txt; {many}"), task="THE FIRST")
    world.model.on("THE SECOND", bash("echo 2 > second.txt"), say("done"))
    later = await world.run.continue_("THE SECOND")
    await world.settled(later)
    async with opened(world) as (shown, link):
        await shown.goto(f"{link}runs/{world.run.id}")
        await expect(shown.locator("#decide")).to_contain_text("decide there")
        await expect(shown.locator("#decide button")).to_have_count(0)
        files = shown.get_by_role("navigation", name="The files")
        await expect(files).to_contain_text("binary, 3.0 kB")
        await files.get_by_role("link", name="long.txt").click()
        await expect(shown.locator("tr.added mark")).to_have_text("NEW")
        await expect(shown.locator("tr.added mark")).to_be_visible()
        assert await shown.evaluate("document.documentElement.scrollHeight") < 16_000
        await shown.locator("tr.added .fold summary").first.click()
        await look_at(shown, "long-line")

        await shown.locator("#decide").get_by_role("link").click()
        await expect(shown.locator(".task")).to_have_text("THE SECOND")
        await expect(shown.locator("details.file")).to_have_count(63)
        await expect(shown.locator("details.file").first).to_contain_text("second.txt")
        await expect(button(shown, "Open a pull request")).to_have_count(0)
        await button(shown, "Continue").click()
        await expect(shown.locator("#decide")).to_contain_text("Write what the agent should do")
        await button(shown, "Merge into main").click()
        await expect(shown.get_by_role("log")).to_contain_text("merge by ada: merged into main")
    *_, last = [event async for event in later.events()]
    assert len(files_on(world.repo)) == 63 and (last.type, last.by, last.action) == (
        "delivery",
        "ada",
        "merge",
    )


async def test_drafts_follow_their_lines_and_approvers_see_each_other(breakable):
    world = breakable
    world.model.on("", bash("printf 'one\\ntwo\\n' > b.txt"), say("done"))
    world.model.on("AGAIN", bash("sed -i '1i zero' b.txt"), say("done"))
    gate = "{id: gate, kind: approval, approvers: [ada, bob], quorum: 2}"
    (wait,) = (await world.finish(world.pipeline(CODE, gate), "waiting")).waiting
    async with opened(world) as (shown, link):
        await shown.goto(f"{link}runs/{world.run.id}")
        await button(shown, "Comment on line 2").click()
        await shown.keyboard.type("ABOUT TWO")
        await shown.get_by_text("The commit's message").click()
        await shown.get_by_label("The commit's message").fill("MY MESSAGE")
        await world.run.request_changes(wait.id, "AGAIN", by="ada")
        (wait,) = (await world.settled(world.run, "waiting")).waiting
        await world.run.approve(wait.id, "BOB LIKES IT", by="bob")
        with frozen(world.stack.process("worker")):
            await shown.reload()
            await expect(shown.get_by_text("This diff is not there yet")).to_be_visible()
            await expect(button(shown, "Approve")).to_have_count(0)
        await shown.locator("[data-key=since]").get_by_role("button", name="Comment on line 1").click()
        await shown.keyboard.type("ABOUT ZERO")
        await expect(shown.locator(".drafts")).to_contain_text("b.txt:3 ABOUT TWO")
        await expect(shown.locator(".drafts")).to_contain_text("b.txt:1 ABOUT ZERO")
        await expect(shown.get_by_label("The commit's message")).to_have_value("MY MESSAGE")
        await expect(shown.get_by_text("BOB LIKES IT").first).to_be_visible()

        await world.finish(world.pipeline("{id: gate, kind: approval, approvers: [bob]}"), "waiting")
        await shown.goto(f"{link}runs/{world.run.id}")
        await expect(shown.locator("#decide")).to_contain_text("Only bob may decide")
        await expect(shown.locator("#decide button")).to_have_count(0)


async def test_a_refusal_offers_its_remedy(world):
    run = await delivered(world, "echo ours > a.txt")
    git(world.repo, "checkout", "-q", (await run.state()).deliveries[0].branch)
    world.commit({"by-hand": "BY HAND\n"})
    git(world.repo, "checkout", "-q", "main")
    await world.use(bash("echo mine > a.txt"))
    world.model.on("conflict", bash("echo both > a.txt"), say("done"))
    async with opened(world) as (shown, link):
        await shown.goto(f"{link}runs/{run.id}")
        await button(shown, "Merge into main").click()
        await expect(shown.locator(".refusal tr.added")).to_contain_text(["ours", "BY HAND"])
        await look_at(shown, "amended")
        await button(shown, "Go on with those commits too").click()
        await expect(shown.locator("#decide")).to_contain_text("merged into main")
        await shown.goto(f"{link}runs/{world.run.id}")
        await button(shown, "Merge into main").click()
        await button(shown, "Have an agent resolve it").click()
        await expect(shown.locator("#decide")).to_contain_text("merged into main")
        assert (world.repo / "a.txt").read_text() == "both\n" and "by-hand" in files_on(world.repo)

        await shown.goto(f"{link}runs?label=team:red&tenant=acme corp")
        await expect(shown.get_by_role("alert")).to_have_text(
            [re.compile("name=value"), re.compile("no spaces")]
        )
        await look_at(shown, "hints")


async def test_a_run_is_started_followed_and_cancelled_by_name(world):
    world.project(checks=["true"])
    await delivered(world, "touch x")
    first, second = Gate(bash("echo ZERO | cat - b.txt > c && mv c b.txt; sleep 4")), Gate(say("done"))
    # A run tells of its files every few seconds.
    world.model.on("", bash("echo THE LINE > b.txt; sleep 4"), first, second)
    async with opened(world) as (shown, link):
        await shown.goto(link)
        await shown.get_by_role("link", name="Start a run").click()
        await shown.get_by_label("Repository").select_option(label=str(world.repo))
        await shown.get_by_label("Task").fill("From the page")
        await shown.get_by_label("The most that it may cost").fill("1,000")
        await look_at(shown, "start")
        await button(shown, "Start").click()
        written = shown.locator("#change tr.added", has_text="THE LINE")
        await expect(written).to_be_visible()
        to_its_turn = await written.locator("a").evaluate("link => link.href")
        log, change = [await shown.locator(name).bounding_box() for name in (".log", "#change")]
        assert log["y"] < change["y"]
        first.open()
        await second.arrival()
        run = world.client.get(shown.url.rpartition("/")[2])
        assert (await run.state()).budget.max_cost == 1000
        await expect(shown.locator("#change")).to_contain_text("ZERO")
        await shown.goto(to_its_turn)
        await expect(shown.locator(".turn[open]")).to_contain_text("echo THE LINE")

        await shown.go_back()
        await shown.get_by_label("A message that the agent reads").fill("HALF WRITTEN")
        await world.cli("cancel", run.id, "--by", "bob")
        await expect(shown.get_by_label("Ask for more")).to_have_value("HALF WRITTEN")
        await shown.get_by_role("link", name="Read it from the start").click()
        await expect(shown.locator(".lines")).to_contain_text(re.compile("admitted.*cancelled: by bob", re.S))
    second.open()


async def test_a_chain_says_when_it_stops_and_links_to_its_specs(world):
    world.commit({"a.txt": ""})
    waiting = world.pipeline(GATE)
    chain = await chain_of(world, {"a": "true", "b": "true"}, {"pipeline": waiting.name})
    await world.settled(chain, "waiting")
    async with opened(world) as (shown, link):
        await shown.goto(f"{link}runs")
        await expect(shown.get_by_role("listitem").filter(has_text=f"{chain.id} · chain")).to_contain_text(
            "waiting"
        )
        await shown.goto(f"{link}runs/{chain.id}-a")
        await shown.get_by_role("link", name=chain.id, exact=True).first.click()
        await button(shown, "Cancel the run").click()
        await expect(shown.get_by_text("It is cancelled, and stops after this spec")).to_be_visible()
        await button(shown, "Stop now").click()
        await expect(shown.get_by_role("heading", level=1)).to_contain_text("cancelled")
    *_, ended = [event async for event in chain.events() if event.run == chain.id]
    assert ended.summary == "by ada"


async def test_a_planner_and_the_run_of_its_plan_link_to_each_other(world):
    other = await planned(world, submit(step("elsewise")))
    plan = (await planned(world, submit(step("a")))).plan_id
    world.model.on("", bash("echo x >> x"), say("done"))
    run = await world.client.plans.run(plan, checks=["true"])
    await run.wait(120)
    async with opened(world) as (shown, link):
        await shown.goto(f"{link}runs/{run.id}")
        await shown.locator("p", has_text="Planner:").get_by_role("link").click()
        await expect(shown.locator("#decide")).to_contain_text(f"Its plan has been started: {run.id}")
        await shown.locator("#decide").get_by_role("link").click()
        await shown.locator("svg[role=group] a").first.click()
        await expect(shown.get_by_role("heading", level=1)).to_contain_text("steps@1")

        await shown.goto(f"{link}runs/{other.id}/compare/{world.run.id}")
        await expect(shown.locator("tr.removed").first).to_contain_text("elsewise")


async def test_a_chains_amended_branch_is_shown_before_it_is_merged(world):
    world.commit({"a.txt": ""})
    chain = await chain_of(world, {"a": "touch a", "b": "touch b"})
    git(world.repo, "checkout", "-q", (await world.settled(chain)).deliveries[-1].branch)
    world.commit({"by-hand": "BY HAND\n"})
    git(world.repo, "checkout", "-q", "main")
    async with opened(world) as (shown, link):
        await shown.goto(f"{link}runs/{chain.id}")
        await shown.get_by_role("button", name="Merge").click()
        await expect(shown.locator(".refusal tr.added")).to_contain_text("BY HAND")
        await button(shown, "Go on with those commits too").click()
        await expect(shown.locator("#decide")).to_contain_text("merged into main")
