"""The review page keeps up with runs, and says so when it cannot."""

import pytest
from playwright.async_api import expect

import towpath
from tests.support import review_page
from tests.support.browser import page
from tests.support.cast import bash
from tests.support.deliveries import chain_of
from tests.support.review_page import button, opened
from tests.support.world import Gate
from towpath.testing import Failure, in_turn, say

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)


async def test_a_message_sent_with_no_worker_up_arrives_once_even_after_a_reload(breakable):
    world = breakable
    world.model.on("", gate := Gate(bash("true")), say("done"))
    run = await world.start()
    await gate.arrival()
    async with review_page.opened_on_a_cluster(world) as (shown, link):
        await shown.goto(f"{link}runs/{run.id}")
        for part in ("keeper", "worker"):
            world.stack.kill(part)
        await shown.get_by_label("A message that the agent reads").fill("ONLY ONCE")
        await button(shown, "Send").click()
        await expect(shown.get_by_text("This page keeps asking")).to_be_visible(timeout=60_000)
        await shown.reload()
        await button(shown, "Send").click()
        await world.up()
        await expect(shown.get_by_label("A message that the agent reads")).to_have_value("", timeout=60_000)
    gate.open()
    assert (await world.settled(run)).steering.accepted == 1


async def test_a_log_that_was_scrolled_back_holds_still_and_an_expired_login_is_named(world):
    first, second = Gate(bash("echo LATER")), Gate(say("done"))
    world.model.on("", *(bash(f"seq {number} 20") for number in range(8)), first, second)
    run = await world.start()
    await first.arrival()
    viewers = [towpath.Viewer("ada", tenants=None)]

    async def identify(request):
        return viewers[-1]

    async with (
        review_page.serving(towpath.review_app(world.client, identify, hosts=["127.0.0.1"])) as url,
        page() as shown,
    ):
        await shown.goto(f"{url}/runs/{run.id}")
        log = shown.locator(".log")
        await log.evaluate("log => log.scrollTop = -100")
        first.open()
        await second.arrival()
        async with shown.expect_response("**/live?*"):
            pass
        await shown.wait_for_timeout(2000)
        assert await log.evaluate("log => log.scrollTop") == -100
        await log.evaluate("log => log.scrollTop = 0")
        await expect(log).to_contain_text("LATER")

        viewers.append(None)
        await expect(shown.get_by_role("status")).to_contain_text("Your login has expired")
    second.open()


async def test_a_list_refreshes_and_a_chain_shows_a_spec_that_was_resumed_by_itself(world):
    world.commit({"a.txt": ""})
    world.model.on("", bash("touch new"), gate := Gate(in_turn(Failure(404, "not_found_error"), say("done"))))
    chain = await chain_of(world, {"a": "task"}, {"pipeline": "agent:coder"})
    await gate.arrival()
    async with opened(world) as (shown, link):
        await shown.goto(f"{link}runs")
        row = shown.get_by_role("listitem").filter(has_text=f"{chain.id} · chain")
        await expect(row).to_contain_text("running")
        gate.open()
        await expect(row).to_contain_text("waiting")
        spec = world.client.get(f"{chain.id}-a")
        await spec.resume()
        await world.settled(spec)
        await shown.goto(f"{link}runs/{chain.id}")
        await expect(shown.get_by_role("listitem").filter(has_text="a · succeeded")).to_be_visible()
        await expect(shown.get_by_role("link", name="a: succeeded")).to_be_visible()
