"""What a first run against a real forge meets: its tokens, its outages and a checkout's own commits."""

import time
from email.utils import formatdate
from pathlib import Path

import pytest

import towpath
from tests.support.deliveries import delivered, edits, files_on
from towpath.testing import git

WATCH_CI = ("{id: p, kind: action, do: publish}", "{id: c, kind: action, do: checks}")


def check_run(conclusion, id=7):
    app = {"slug": "github-actions"}
    return {"id": id, "name": "unit", "status": "completed", "conclusion": conclusion, "app": app}


async def test_unpushed_commits_are_refused_and_the_remote_base_is_the_way_out(world, github):
    git(world.repo, "fetch", str(github.bare), "main:refs/remotes/origin/main")
    world.commit({"private": ""})
    with pytest.raises(towpath.Refused, match=r"1 commit that main on the forge lacks.*--base origin/main"):
        await world.start(deliver="pr")
    with pytest.raises(towpath.Refused, match="git push origin main"):
        await (await delivered(world, "touch x")).pull_request()
    with pytest.raises(towpath.Refused, match="the base is none"):
        await world.start(deliver="pr", base="HEAD~")
    assert git(github.bare, "branch", "--format=%(refname:short)") == "main"

    await delivered(world, "touch x", deliver="pr", base="origin/main")
    (pull,) = github.pulls
    assert pull["base"]["ref"] == "main" and files_on(github.bare, pull["head"]["ref"]) == ["a.txt", "x"]


async def test_a_pull_request_with_no_forge_or_on_an_archived_repository_is_refused(world, github):
    github.settings["archived"] = True
    with pytest.raises(towpath.Refused, match="takes no pull requests"):
        await world.start(deliver="pr")
    git(world.repo, "remote", "remove", "origin")
    with pytest.raises(towpath.Refused, match="no forge"):
        await world.start(deliver="pr")


async def test_a_fine_grained_token_is_tried_at_admission_and_reads_ci_through_actions(world, github):
    github.give_token(Path(world.stack.environment["HOME"], ".gitconfig"), "github_pat_loopback")
    needs = {"x-accepted-github-permissions": "pull_requests=write"}
    github.faults.append((403, {"message": "Resource not accessible by personal access token"}, needs))
    with pytest.raises(towpath.Refused, match="needs pull_requests=write"):
        await world.start(deliver="pr")
    github.ci = lambda _: ([check_run("success")], [])
    state = await world.finish(edits(world, *WATCH_CI), task="touch x", deliver="pr")
    assert state.evidence[0].summary == "CI passed 1: unit"


async def test_ci_is_pending_through_an_outage_and_green_beside_a_cancelled_check(world, github):
    github.renamed, outages = True, [(502, {})] * 12
    github.answer_first = lambda _, path: outages.pop() if outages and "check-runs" in path else None
    github.ci = lambda _: ([check_run("cancelled"), *[check_run("success", 8)] * (len(github.looks) > 1)], [])
    github.faults.append((403, {}, {"retry-after": formatdate(time.time() + 2, usegmt=True)}))
    state = await world.finish(edits(world, *WATCH_CI), task="touch x", deliver="pr")
    assert state.evidence[0].passed and outages == [] and len(github.pulls) == 1


async def test_a_failure_of_a_workflows_earlier_run_does_not_count(world, github):
    runs = [
        check_run("failure") | {"check_suite": {"id": 10}},
        check_run("success", 8) | {"check_suite": {"id": 11}},
    ]
    github.ci = lambda _: (runs, [])
    assert (await world.finish(edits(world, *WATCH_CI), task="touch x", deliver="pr")).evidence[0].passed
