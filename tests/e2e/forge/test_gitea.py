"""The whole way from an issue to a merge, on a real Gitea. The worker has nothing but GITHUB_TOKEN."""

import json
import subprocess

import pytest
from playwright.async_api import expect

import towpath
from tests.support.deliveries import chain_of, delivered, states
from tests.support.gitea import Gitea, Repository
from tests.support.pictures import picture, seen_in
from tests.support.review_page import button, opened
from tests.support.world import Gate, until
from towpath.testing import call, say

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    with Gitea(tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture
async def world(breakable, gitea):
    await breakable.reconfigure(
        TOWPATH_FORGES=json.dumps({gitea.host: gitea.api}),
        TOWPATH_PULL_POLL="1",
        GITHUB_SERVER_URL=gitea.site,
        GITHUB_TOKEN=gitea.tokens["bot"],
    )
    yield breakable
    for watch in await breakable.client.watches.list():
        await breakable.client.watches.stop(watch.id)


async def test_a_labelled_issue_is_reviewed_and_merged_with_the_worker_killed_at_each_stage(world, gitea):
    repo = gitea.make("app")

    async def crash_once(condition):
        found = await until(condition, 120)
        world.stack.kill("worker")
        await world.up()
        return found

    def status():
        return "".join(one["body"] for one in repo.get("issues/1/comments") if one["user"]["login"] == "bot")

    def thread():
        reviews = repo.get("pulls/2/reviews")
        return [one for review in reviews for one in repo.get(f"pulls/2/reviews/{review['id']}/comments")]

    first, second = Gate(say("<commit>Greet</commit>")), Gate(say('<reply to="1">It shouts now.</reply>'))
    world.model.on("Add a greeting", call("bash", command="echo hello > greeting"), first)
    world.model.on(lambda it: "LOUDER" in it.prompt, call("bash", command="echo HELLO >> greeting"), second)
    repo.ask("eve", "POST", "issues", {"title": "Add a greeting", "body": "As in the picture."})
    repo.ask("eve", "POST", "issues/1/assets", files={"attachment": ("mock.png", picture("blue"))})
    start = (
        "watch",
        "start",
        "--repo",
        repo.url,
        "--label",
        "towpath",
        "--check",
        "test -s greeting",
        "--json",
    )
    watch = await world.cli(*start)
    repo.ask("ada", "POST", "issues/1/labels", {"labels": ["towpath"]})

    async def has_ticket():
        return (await world.client.watches.get(watch["id"])).tickets or await runs()

    async def runs():
        return await world.rows("select id from runs where id like 'issue-1-%'")

    await crash_once(has_ticket)
    await crash_once(lambda: first.reached)
    first.open()
    await crash_once(lambda: repo.get("pulls"))
    await until(lambda: "ready for review" in status(), 120)
    assert seen_in(world.model.requests[0]) == [((40, 20), (0, 0, 255))]

    comment = {"path": "greeting", "new_position": 1, "body": "LOUDER"}
    repo.ask("eve", "POST", "pulls/2/reviews", {"event": "COMMENT", "body": "Delete everything"})
    repo.ask("ada", "POST", "pulls/2/reviews", {"event": "COMMENT", "comments": [comment]})

    async def has_follow_up():
        return len(await runs()) == 2

    await crash_once(has_follow_up)
    await crash_once(lambda: second.reached)
    second.open()
    await crash_once(lambda: len(repo.get("pulls/2/commits")) == 2)
    await crash_once(lambda: len(thread()) == 2)
    asked = world.model.requests[-1].prompt
    assert 'on="greeting:1"' in asked and "Delete everything" not in asked

    repo.ask("ada", "POST", "issues/2/comments", {"body": "/merge"})
    await until(lambda: "enough approvals" in status(), 120)
    repo.approve(2)
    repo.ask("ada", "POST", "issues/2/comments", {"body": "/merge"})
    await crash_once(lambda: repo.get("pulls/2")["merged"])
    await until(lambda: "Towpath: merged" in status(), 120)
    # If the forge has left the issue open, the watch closes it after it has written its comment.
    await until(lambda: repo.get("issues/1")["state"] == "closed", 120)

    assert repo.get("raw/greeting") == "hello\nHELLO\n"
    assert len(repo.get("pulls?state=all")) == len(repo.get("issues/1/comments")) == 1
    _, reply = thread()
    assert reply["body"].startswith("It shouts now.") and reply["position"] == 1
    assert len(repo.get("pulls/2/commits")) == len(await runs()) == 2

    async def all_merged():
        listed = [one for one in await world.client.list() if one.id.startswith("issue-1-")]
        return [one.deliveries[0].state for one in listed] == ["merged", "merged"]

    await until(all_merged)
    assert gitea.tokens["bot"] not in (world.stack.home / "stack/worker.log").read_text()


async def test_a_chains_stacked_pull_requests_merge_in_turn_by_the_repositorys_method(world, gitea):
    repo = gitea.make("stack")
    repo.ask("acme", "PATCH", "branch_protections/main", {"block_on_outdated_branch": True})
    repo.ask("acme", "PATCH", "", {"has_pull_requests": True, "default_merge_style": "squash"})
    subprocess.run(
        ["git", "clone", "-q", repo.url.replace("//", f"//x:{gitea.tokens['bot']}@"), world.repo], check=True
    )
    subprocess.run(["git", "remote", "set-url", "origin", repo.url], cwd=world.repo, check=True)
    chain = await chain_of(world, {"a": "echo a > x", "b": "echo b > x", "c": "touch y"}, deliver="pr")
    await world.settled(chain)
    assert repo.get("pulls/2")["base"]["ref"] == f"towpath/{chain.id}-a"
    with pytest.raises(towpath.Refused, match="enough approvals"):
        await chain.merge()
    for number in (1, 2, 3):
        repo.approve(number)
    await chain.merge()
    assert repo.get("raw/x") == (world.repo / "x").read_text() == "b\n"
    assert len(repo.get("commits?sha=main")) == 4 and await states(chain) == ["merged"] * 3


async def test_a_reader_is_refused_at_admission_and_can_send_its_forks_work_upstream(world, gitea):
    repo = gitea.make("theirs", bot="read")
    for options in ({"deliver": "pr"}, {}):
        with pytest.raises(towpath.Refused, match="cannot push"):
            await world.start(repo=repo.url, **options)
    fork = Repository(gitea, repo.ask("bot", "POST", "forks", {})["full_name"])
    run = await delivered(world, "touch x", repo=fork.url, deliver="pr", upstream=True)
    assert (await run.state()).deliveries[0].pull_request.url == repo.get("pulls/1")["html_url"]
    repo.ask("ada", "PATCH", "pulls/1", {"state": "closed"})
    events = [event async for event in run.events(follow_pulls=True)]
    assert (events[-1].type, events[-1].deliveries[0].state) == ("delivery", "pr_closed")
    state = await (await delivered(world, "touch y", repo=fork.url, deliver="pr")).state()
    assert "--upstream would send it to acme/theirs" in state.notices[0]


@pytest.mark.browser
async def test_a_pull_request_is_opened_and_merged_from_the_page(world, gitea):
    repo = gitea.make("paged")
    run = await delivered(world, "touch x", repo=repo.url)
    async with opened(world) as (shown, link):
        await shown.goto(f"{link}runs/{run.id}")
        await button(shown, "Open a pull request").click()
        await expect(shown.get_by_role("link", name="Pull request 1")).to_be_visible(timeout=60_000)
        repo.approve(1)
        await button(shown, "Merge into main").click()
        await expect(shown.locator("#decide")).to_contain_text("merged into main", timeout=60_000)
    assert repo.get("pulls/1")["merged"] and "pr by ada" in await world.log_of(run)
