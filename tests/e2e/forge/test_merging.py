"""Merging through the forge, and hearing of what happens there."""

import json

import pytest

import towpath
from tests.support.cast import estimate, play
from tests.support.deliveries import chain_file, delivered, edits, files_on, states
from tests.support.plans import planned, step, submit
from tests.support.world import until
from towpath.testing import call, git, say


@pytest.mark.journey
async def test_a_merge_obeys_the_forges_rules_and_checks_against_its_tip(world, github):
    pipeline = edits(world, "{id: check, kind: verify}")
    await world.finish(pipeline, task="touch x", checks=["test ! -e poison"], deliver="pr")
    github.protected, github.settings = True, {"allow_merge_commit": False}
    with pytest.raises(towpath.Refused, match="approving review") as refusal:
        await world.run.merge()
    assert refusal.value.code == "merge_blocked" and files_on(world.repo) == ["a.txt"]

    github.review(1, "ada", "APPROVED")
    github.push({"poison": ""})
    with pytest.raises(towpath.Refused, match="fail a check"):
        await world.run.merge()
    git(github.bare, "update-ref", "refs/heads/main", "main^")
    github.push({"theirs": ""})
    state = await world.cli("delivery", "merge", world.run.id, "--json")
    assert state["deliveries"][0]["landed"] == git(github.bare, "rev-parse", "main")
    assert github.pulls[0]["method"] == "squash" and files_on(world.repo) == ["a.txt", "theirs", "x"]


async def test_what_was_taken_off_the_target_does_not_come_back_through_the_forge(world, github):
    github.push({"regret": ""})
    run = await delivered(world, "touch x", repo=github.repo, deliver="pr")
    git(github.bare, "update-ref", "refs/heads/main", "main^")
    await run.merge()
    assert files_on(github.bare) == ["a.txt", "x"]


async def test_auto_on_a_protected_branch_opens_a_pull_request_and_merges_once_it_is_approved(world, github):
    github.protected = github.strict = True
    play(world, "scorer", estimate(complexity=0.1, risk=0.1, impact=0.1))
    pipeline = edits(world, "{id: check, kind: verify}")
    state = await world.finish(pipeline, task="touch x", checks=["true"], repo=github.repo, deliver="auto")
    assert "once the forge lets it" in state.summary and "approving review" in state.notices[-1]
    github.push({"b": ""})
    github.review(1, "ada", "APPROVED")
    events = [event async for event in world.run.events(follow_pulls=True)]
    assert [event.type for event in events[-2:]] == ["ended", "delivery"]
    assert files_on(github.bare) == ["a.txt", "b", "x"]
    assert sum(method == "PUT" for method, *_ in github.traffic) <= 4


async def test_a_merge_on_the_forge_is_one_event_and_shows_in_the_list(world, github):
    run = await delivered(world, "touch x", deliver="pr", labels={"case": "listed"})
    *_, ended = [event async for event in run.events()]
    commit = github.merge(github.pulls[0])
    (event,) = [event async for event in run.events(after=ended.cursor, follow_pulls=True)]
    assert (event.type, event.deliveries[0].landed) == ("delivery", commit)
    assert " merged " in (await world.cli("list", "--label", "case=listed")).stdout
    assert (await run.merge()).summary == "merged into main"
    assert [one async for one in run.events(after=ended.cursor)] == [event]


async def test_a_pull_request_is_brought_up_to_date_by_hand(world, github):
    run = await delivered(world, "echo ours > a.txt", deliver="pr")
    github.push({"b": ""})
    (delivery,) = (await world.cli("delivery", "update", run.id, "--json"))["deliveries"]
    assert git(github.bare, "rev-parse", delivery["branch"]) == delivery["commit"]
    assert files_on(world.repo, delivery["branch"]) == ["a.txt", "b"] and not delivery.get("amended")
    assert (await run.update_pull_request()).deliveries[0].commit == delivery["commit"]
    github.push({"a.txt": "theirs\n"})
    with pytest.raises(towpath.Refused, match="conflicts with main in a.txt; --resolve"):
        await run.update_pull_request()


async def test_a_chain_of_issues_is_stacked_and_each_merge_closes_its_own(world, github):
    first, second = github.open_issue("FIRST"), github.open_issue("SECOND")
    world.model.on("FIRST", call("bash", command="echo 1 > x"), say("done"))
    world.model.on("SECOND", call("bash", command="echo 2 > x"), say("done"))
    file = chain_file(world, {}, pipeline="agent:coder")
    specs = [{"id": "a", "issue": first}, {"id": "b", "issue": f"#{second}", "task": "AND THIS"}]
    file.write_text(json.dumps(json.loads(file.read_text()) | {"specs": specs}))
    state = await world.cli("chain", "start", file, "--repo", world.repo, "--deliver", "pr", "--json")
    chain = world.client.chains.get(state["id"])
    assert [pull["base"]["ref"] for pull in github.pulls] == ["main", f"towpath/{chain.id}-a"]
    assert "AND THIS" in world.model.requests[-1].prompt

    github.merge(github.pulls[0], "squash")
    await until(lambda: github.pulls[1]["base"]["ref"] == "main")
    assert [one["state"] for one in github.issues.values()] == ["closed", "open"]
    await chain.merge()
    assert git(github.bare, "show", "main:x") == "2" and github.issues[second]["state"] == "closed"
    assert await states(chain) == ["merged", "merged"]


async def test_a_plan_is_delivered_as_a_pull_request(world, github):
    world.model.on("STEP a", call("bash", command="touch x"), say("done"))
    plan = (await planned(world, submit(step("a")))).plan_id
    state = await world.cli("plan", "run", plan, "--check", "true", "--deliver", "pr", "--json")
    assert state["deliveries"][0]["pull_request"]["url"] == github.pulls[0]["html_url"]


async def test_a_merge_queue_is_joined_and_followed_to_its_end(world, github):
    github.queue = [99]
    run = await delivered(world, "touch x", deliver="pr")

    async def stands(words):
        return words in (await world.cli("show", run.id)).stdout

    assert (await run.merge()).summary == "in the merge queue, at place 2"
    github.queue.remove(99)
    await until(lambda: stands("in the merge queue, at place 1"))
    github.queue.clear()
    await until(lambda: stands("removed from the merge queue"))
    await run.merge()
    await run.merge()
    assert github.queue == [1] and files_on(github.bare) == ["a.txt"]
    with github.lock:
        github.merge(github.pulls[0])
        github.queue.clear()
    await until(lambda: stands("merged into main"))


async def test_auto_tries_again_when_a_draft_is_ready_and_waits_out_a_modified_base(world, github):
    github.protected = True
    github.on_pull = lambda: (github.pulls[0].update(draft=True), github.review(1, "ada", "APPROVED"))
    play(world, "scorer", estimate(complexity=0.1, risk=0.1, impact=0.1))
    pipeline = edits(world, "{id: check, kind: verify}")
    state = await world.finish(pipeline, task="touch x", checks=["true"], repo=github.repo, deliver="auto")
    assert "still a draft" in state.notices[-1]
    refusals = [(405, {"message": "Base branch was modified. Review and try the merge again."})] * 3
    github.answer_first = lambda method, _: refusals.pop() if method == "PUT" and refusals else None
    github.pulls[0]["draft"] = False
    await until(lambda: files_on(github.bare) == ["a.txt", "x"], 120)
