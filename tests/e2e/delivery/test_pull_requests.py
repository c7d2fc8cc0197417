import time

import pytest

import towpath
from tests.support.deliveries import delivered, files_on, states
from tests.support.world import until
from towpath.testing import git


@pytest.mark.journey
async def test_a_run_opens_a_pull_request_a_follow_up_adds_to_it_and_both_follow_it_to_merged(world, github):
    first = await delivered(world, "touch x", deliver="pr")
    (delivery,) = (await first.state()).deliveries
    assert (delivery.state, delivery.pull_request.url) == ("pr_open", "https://github.test/acme/app/pull/1")
    assert git(github.bare, "rev-parse", delivery.branch) == delivery.commit

    second = await delivered(world, "touch y", follows=first.id)
    assert files_on(github.bare, delivery.branch) == ["a.txt", "x", "y"] and len(github.pulls) == 1

    await (await delivered(world, "touch regret", follows=second.id)).discard()
    assert files_on(github.bare, delivery.branch) == ["a.txt", "x", "y"]

    github.pulls[0] |= {"state": "closed", "merged_at": "2030-01-01T00:00:00Z"}

    async def both_merged():
        return await states(first) + await states(second) == ["merged", "merged"]

    await until(both_merged)
    histories = b"".join(
        event.SerializeToString() for one in await world.histories(first) for event in one.events
    )
    assert github.token.encode() not in histories + (world.stack.home / "stack/worker.log").read_bytes()


async def test_an_open_pull_request_is_adopted_through_pages_rate_limits_and_errors(world, github):
    run = await delivered(world, "touch x")
    ours = github.add(f"towpath/{run.id}")
    for _ in range(150):
        github.add(f"towpath/{run.id}", fork=True)
    github.filters = False
    spent = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()))}
    github.faults += [(403, {}, spent), (429, {}, {"retry-after": "1"}), (502, {})]
    assert (await run.pull_request()).summary == ours["html_url"] and github.faults == []

    ours["state"] = "closed"

    async def closed():
        return await states(run) == ["pr_closed"]

    await until(closed)


async def test_a_refusal_by_the_forge_leaves_the_delivery_on_review(world, github):
    github.faults.append((404, {"message": "Not Found"}))
    run = await delivered(world, "touch x", deliver="pr")
    assert "refused with 404" in (await run.state()).notices[0] and await states(run) == ["on_review"]
    with pytest.raises(towpath.Refused, match="no branch nowhere"):
        await run.pull_request(into="nowhere")
    git(world.repo, "remote", "set-url", "origin", "https://unlisted.test/acme/app.git")
    with pytest.raises(towpath.Refused, match="TOWPATH_FORGES"):
        await run.pull_request()
