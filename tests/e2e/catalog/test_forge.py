"""CI, the review of a pull request, and the pipelines that ship with them."""

import pytest

import towpath
from tests.support.cast import EDIT, asked, choice, estimate, play, rated, report, start, submit, top
from tests.support.world import until
from towpath.testing import call, git, in_turn, say


def check_run(conclusion):
    status = "completed" if conclusion else "in_progress"
    return {
        "id": 7,
        "name": "unit",
        "status": status,
        "conclusion": conclusion,
        "app": {"slug": "github-actions"},
    }


@pytest.mark.journey
async def test_ci_is_watched_on_the_delivered_commit_silence_is_not_green_and_failures_are_repaired(
    world, github
):
    play(world, "coder", *EDIT)
    run = await start(world, "ci", deliver="pr")
    await until(lambda: len(github.looks) >= 3)
    state = await run.state()
    assert (state.status, state.waiting, state.progress[0].doing) == ("running", [], "no checks are reported")

    def ci(commit):
        mended = git(github.bare, "show", f"{commit}:a.txt").count("more") == 2
        lint = {"context": "lint", "state": "success"}
        return [check_run(None if github.looks.count(commit) < 2 else "success" if mended else "failure")], [
            lint
        ]

    github.ci = ci
    (delivery,) = (await world.settled(run)).deliveries
    assert "THE JOB'S LOG" in asked(world, "coder")[1].prompt
    assert delivery.commit == github.looks[-1] == git(github.bare, "rev-parse", delivery.branch)
    assert git(world.repo, "rev-list", "--count", f"main..{delivery.branch}") == "1"
    assert (delivery.state, len(github.pulls)) == ("pr_open", 1)


async def test_ci_that_never_reports_times_out(world, github):
    steps = ("{id: e, kind: shell, command: touch b}", "{id: p, kind: action, do: publish}")
    pipeline = world.pipeline(*steps, "{id: c, kind: action, do: checks, timeout: 0.2}")
    state = await world.finish(pipeline, expect="failed", deliver="pr")
    assert (state.error.code, "no checks are reported" in state.error.message) == ("timeout", True)


def finding(title, line=2):
    return {"path": "a.txt", "line": line, "severity": "major", "title": title, "text": "It breaks."}


def open_their_pull(world, github):
    world.commit({"towpath.yaml": "checks: [grep -q more a.txt]"})
    git(world.folder, "clone", str(github.bare), "theirs")
    towpath.testing.make_repo(
        theirs := world.folder / "theirs", {"a.txt": "one\ntwo\n", "towpath.yaml": "checks: [false]"}
    )
    git(theirs, "push", "origin", "HEAD:feature")
    pull = github.add("feature", title="Add two", body=None)
    pull["head"]["sha"] = git(theirs, "rev-parse", "HEAD")


async def test_an_unattended_review_posts_all_of_its_findings_and_changes_nothing(world, github):
    open_their_pull(world, github)
    play(world, "pull-reviewer", submit(summary="s", findings=[finding("FIRST"), finding("SECOND")]))
    state = await world.finish("review-pr", pull=1, unattended=True)
    posted = [one["body"].split("**")[1] for one in github.notes["pulls/1/comments"]]
    assert posted == ["major: FIRST", "major: SECOND"] and state.deliveries == []


async def test_findings_are_posted_once_fixed_or_challenged(world, github):
    open_their_pull(world, github)
    found = [finding("POST"), finding("FAR", 90), finding("FIX"), finding("DOUBTED"), finding("DROPPED")]
    play(
        world,
        "pull-reviewer",
        in_turn(submit(summary="s", findings=found), submit(summary="it stands", findings=found[3:4])),
    )
    play(world, "coder", *EDIT)
    for options, why in (({}, "--pull"), ({"pull": 9}, "no open pull request 9")):
        with pytest.raises(towpath.InvalidInput, match=why):
            await world.start("review-pr", **options)

    state = await world.cli("run", "review-pr", "--repo", world.repo, "--pull", "1", "--json", code=3)
    world.run, github.lose_replies = world.client.get(state["id"]), 2
    assert "+two" in asked(world, "pull-reviewer")[0].prompt
    await world.run.choose(state["waiting"][0]["id"], "1", "2=post", "3=fix", "4=challenge:REALLY?")
    assert (
        "it stands" in (wait := await choice(world)).summary
        and "REALLY?" in asked(world, "pull-reviewer")[1].prompt
    )
    await world.run.choose(wait.id, "1=post")
    state = await world.settled(world.run)
    assert world.delivered(state, "a.txt") == "one\ntwo\nmore" and state.deliveries[0].into == "feature"
    assert "FIX" in (told := asked(world, "coder")[0].prompt) and "DROPPED" not in told

    await world.settled(await world.run.fork(at="post", start=True))
    assert [(one["line"], one["body"].split("**")[1]) for one in github.notes["pulls/1/comments"]] == [
        (2, "major: POST"),
        (2, "major: DOUBTED"),
    ]
    assert [one["body"][:10] for one in github.notes["issues/1/comments"]] == ["`a.txt:90`"]


@pytest.fixture
def factory(world):
    spec = call("write_file", path=".towpath/spec/spec.md", content="# More\n")
    play(world, "architect", spec, submit(title="More", criteria=["there is more"]))
    play(world, "coder", *EDIT)
    play(world, "critic", rated(0.9))
    play(world, "qa", report())
    play(world, "scorer", estimate())
    return world


async def test_standard_goes_from_design_through_ci_to_a_merge(factory, github):
    github.ci = lambda _: ([check_run("success")], [])
    state = await factory.finish("standard", checks=["true"], deliver="auto")
    steps = ["design", "design_review", "agreed", "code", "verify", "review", "test", "ci", "merge-score"]
    assert top(state) == [f"{step}@1 ok" for step in steps] and state.review.rating == 0.9
    assert (
        git(factory.repo, "rev-parse", "main^2") == github.looks[-1] and state.deliveries[0].state == "merged"
    )
    assert "# More" in github.pulls[0]["body"] and not (factory.repo / "docs").exists()


async def test_adaptive_skips_what_a_small_task_does_not_need_and_pushes_nothing_unasked(factory, github):
    play(factory, "estimator", estimate())
    state = await factory.finish("adaptive", checks=["true"])
    skipped = [one.id for one in state.attempts if one.outcome == "skipped"]
    assert skipped == ["design@1", "design_review@1", "review@1", "test@1"]
    assert factory.changed(state) == ["a.txt"] and github.pulls == []

    play(factory, "estimator", say("no idea"))
    state = await factory.finish("adaptive", checks=["true"])
    assert top(state)[:3] == ["estimate@1 error", "design@1 ok", "design_review@1 ok"]


async def test_adaptive_counts_the_reviewers_verdicts_when_no_tester_follows(factory):
    play(factory, "estimator", estimate(complexity=0.45))
    state = await factory.finish("adaptive", expect="failed", checks=["true"])
    assert "a verdict on 0 of the 1" in state.error.message
