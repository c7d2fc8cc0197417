"""`continue` and `retry`: going on from a run that has ended."""

import json

import pytest

import towpath
from tests.support.cast import asked, bash, play, submit
from tests.support.deliveries import files_on, states
from tests.support.world import Gate, outcomes
from towpath.testing import call, git, say


def subjects(world, branch):
    return git(world.repo, "log", "--format=%s", f"main..{branch}").split("\n")


def review():
    verdicts = [{"criterion": one, "met": True, "evidence": "read"} for one in ("the new request", "works")]
    return submit(verdict="approve", rating=0.9, summary="fine", comments=[], criteria=verdicts)


@pytest.mark.journey
async def test_a_follow_up_has_the_conversation_and_the_branch_and_goes_through_the_same_gates(world):
    spec = call("write_file", path=".towpath/spec/spec.md", content="The spec.\n")
    play(world, "architect", spec, submit(title="Add a greeting", criteria=["works"]))
    play(world, "coder", bash("echo FIRST > greeting"), say("Wrote it."))
    play(world, "reviewer", review())
    state = await world.finish(
        "implement", "waiting", checks=["test -e greeting"], variables={"approval": True, "spec_path": "docs"}
    )
    first = world.run
    await first.approve(state.waiting[0].id, "KEEP IT SHORT")
    branch = (await world.settled(first)).deliveries[0].branch
    git(world.repo, "checkout", branch)
    world.commit({"by-hand": "MINE\n"})

    play(
        world,
        "coder",
        bash("cat by-hand .towpath/spec/spec.md >> greeting"),
        say("<commit>Sign the greeting</commit>"),
    )
    state = await world.cli("continue", first.id, "NOW SIGN IT", "--json", code=3)
    second = world.client.get(state["id"])
    coder, reviewer = asked(world, "coder")[-1], asked(world, "reviewer")[-1]
    assert "echo FIRST" in json.dumps(coder.body["messages"])
    for request in (coder, reviewer):
        assert all(said in request.prompt for said in ("NOW SIGN IT", "KEEP IT SHORT", "by-hand"))
    assert "+FIRST" in reviewer.prompt and len(asked(world, "architect")) == 1
    await second.approve(state["waiting"][0]["id"])
    state = await world.settled(second)

    assert outcomes(state)[-5:] == [
        "develop@2 ok",
        "verify@2 ok",
        "review@2 ok",
        "approve@2 ok",
        "archive@2 ok",
    ]
    assert subjects(world, branch) == ["Sign the greeting", "Add files", "Add a greeting"]
    assert (world.repo / "greeting").read_text() == "FIRST\nMINE\nThe spec.\n"
    assert (state.parent.kind, (await first.state()).forks) == ("continue", [second.id])
    git(world.repo, "checkout", "main")
    world.commit({"theirs": ""})
    await second.merge()
    assert files_on(world.repo) == [
        "a.txt",
        "by-hand",
        "docs/spec.md",
        "greeting",
        "theirs",
    ]
    assert await states(first) == ["merged"]

    third = await second.continue_("ONE MORE")
    await third.approve((await world.settled(third, "waiting")).waiting[0].id)
    (delivery,) = (await world.settled(third)).deliveries
    assert (delivery.branch, delivery.base) == (f"towpath/{third.id}", git(world.repo, "rev-parse", "main"))


async def test_a_follow_up_adds_to_the_pull_request_with_the_commits_made_there(world, github):
    world.model.on("", bash("echo more >> a.txt"), say("done"))
    state = await world.finish("fix", checks=["true"], deliver="pr")
    branch = state.deliveries[0].branch
    suggestion = git(github.bare, "commit-tree", "-p", branch, "-m", "Suggestion", f"{branch}^{{tree}}")
    git(github.bare, "branch", "--force", branch, suggestion)
    state = await world.settled(await world.run.continue_("Do it again"))
    assert state.deliveries[0].pull_request.number == 1 and len(github.pulls) == 1
    assert git(github.bare, "log", "--format=%s", f"main..{branch}").split("\n") == [
        "Do it again",
        "Suggestion",
        "the task",
    ]


async def test_an_amended_branch_is_continued_and_merges_whole(world):
    world.model.on("", bash("echo more >> a.txt"), say("done"))
    branch = (await world.finish("fix", checks=["true"])).deliveries[0].branch
    git(world.repo, "checkout", branch)
    git(world.repo, "commit", "--amend", "-m", "Reworded")
    git(world.repo, "checkout", "main")
    await world.settled(second := await world.run.continue_("Again"))
    world.commit({"theirs": ""})
    await second.merge()
    assert (world.repo / "a.txt").read_text() == "one\nmore\nmore\n"


async def test_a_cancelled_run_is_continued_from_its_last_whole_turn_and_its_id_says_so(world):
    world.model.on("", bash("echo one > b"), gate := Gate(say("done")))
    run = await world.start("fix", checks=["true"])
    await gate.arrival()
    with pytest.raises(towpath.Refused, match="is running"):
        await run.continue_("too soon")
    await run.cancel()
    await world.settled(run, "cancelled")
    again = ("run", "fix", "--repo", world.repo, "--check", "true", "--id", run.id)
    assert f"towpath retry {run.id}" in (await world.cli(*again, "--task", "the task", code=1)).stderr
    assert f"towpath continue {run.id}" in (await world.cli(*again, "--task", "another", code=2)).stderr

    world.model.on("GO ON", bash("echo two >> b"), say("done"))
    second = await run.continue_("GO ON", request_id="once")
    state = await world.settled(second)
    assert world.delivered(state, "b") == "one\ntwo" and subjects(world, state.deliveries[0].branch) == [
        "the task"
    ]
    assert "echo one > b" in json.dumps(world.model.requests[-1].body)
    assert (await run.continue_("GO ON", request_id="once")).id == second.id
    gate.open()


async def test_a_retry_takes_todays_base_project_and_pipeline_and_the_two_can_be_compared(world):
    world.commit({"towpath.yaml": "checks: ['false']"})
    pipeline = world.pipeline("{id: edit, kind: shell, command: echo old > b}", "{id: check, kind: verify}")
    (task := world.folder / "task.txt").write_bytes("Cafés\r\nand more\r\n".encode("utf-16"))
    first = await world.cli("run", pipeline, "--repo", world.repo, "--task-file", task, "--json", code=1)
    world.commit({"towpath.yaml": "checks: ['true']"})
    pipeline.write_text(pipeline.read_text().replace("old", "new"))
    second = await world.cli("retry", first["id"], "--json")
    assert (second["base"], second["task"]) == (git(world.repo, "rev-parse", "main"), "Cafés and more")
    assert second["parent"]["run"] == first["id"]
    assert "-old\n+new" in (await world.cli("diff", first["id"], second["id"])).stdout


async def test_a_base_with_no_project_file_gets_the_checkouts(world):
    world.commit({"a.txt": ""})
    (world.repo / "towpath.yaml").write_text("checks: ['echo FROM DISK']")
    state = await world.finish(world.pipeline("{id: check, kind: verify}"), base="main")
    assert "FROM DISK" in state.evidence[0].summary


async def test_a_continued_branch_gets_one_pull_request_for_all_of_its_work(world, github):
    world.commit({"towpath.yaml": "pull_request: {labels: [bot]}"})
    git(world.repo, "push", str(github.bare), "main")
    world.model.on("", bash("echo more >> a.txt"), say("done"))
    await world.finish("fix", checks=["true"], commit_message="Add more")
    await world.settled(second := await world.run.continue_("And again"))
    await world.cli("delivery", "pr", second.id)
    (pull,) = github.pulls
    assert pull["title"] == "Add more" and "And again" in pull["body"] and "bot" in str(pull["labels"])


async def test_a_failed_follow_up_that_is_reloaded_keeps_its_branch_and_its_message(world):
    world.model.on("", bash("echo more >> a.txt"), say("done"))
    pipeline = world.pipeline("{id: code, kind: agent, role: coder, prompt: go}", "{id: check, kind: verify}")
    first = await world.finish(pipeline, checks=["test $(wc -l < a.txt) = 2"])
    second = await world.run.continue_("Again", commit_message="Say it again")
    await world.settled(second, "failed")
    state = await world.settled(await second.fork(checks=["true"], start=True))
    assert state.deliveries[0].branch == first.deliveries[0].branch
    assert subjects(world, state.deliveries[0].branch) == ["Say it again", "the task"]


async def test_a_persons_commit_on_a_pull_request_is_checked_out_checked_and_never_dropped(world, github):
    world.model.on("", bash("echo more >> a.txt"), say("done"))
    branch = (await world.finish("fix", checks=["test ! -e broken"])).deliveries[0].branch
    git(world.repo, "checkout", branch)
    world.commit({"broken": ""})
    git(world.repo, "checkout", "main")
    assert (await world.run.checkout(world.folder / "try") / "broken").exists()
    await world.cli("delivery", "pr", world.run.id, "--commit", git(world.repo, "rev-parse", branch))
    for act, reason in (
        (world.run.merge, "fail a check"),
        (world.run.discard, "not ours to delete"),
        (lambda: world.run.fork(take_over=True), "would drop"),
    ):
        with pytest.raises(towpath.Refused, match=reason):
            await act()


async def first_run(world):
    world.model.on("", bash("touch first"), say("done"))
    state = await world.finish("fix", checks=["test ! -f bad"])
    return world.run, state.deliveries[0].branch


async def test_merging_the_first_run_marks_the_follow_up_that_lands_with_it(world):
    first, _ = await first_run(world)
    world.model.on("", bash("touch second"), say("done"))
    await world.settled(second := await first.continue_("MORE"))
    await first.merge()
    assert files_on(world.repo) == ["a.txt", "first", "second"]
    assert [(await one.state()).deliveries[0].state for one in (first, second)] == ["merged", "merged"]


@pytest.mark.parametrize("by_hand", [False, True])
async def test_a_failed_follow_up_is_carried_over_once_its_branch_has_merged_and_gone(world, by_hand):
    first, branch = await first_run(world)
    world.model.on("", bash("touch second bad"), say("done"))
    await world.settled(second := await first.continue_("MORE"), "failed")
    if by_hand:
        git(world.repo, "merge", branch)
    else:
        await first.merge()
    git(world.repo, "branch", "-D", branch)
    world.commit({"later": ""})
    world.model.on("", bash("rm bad"), say("done"))
    await world.settled(third := await second.continue_("MEND IT"))
    await third.merge()
    assert files_on(world.repo) == ["a.txt", "first", "later", "second"]


async def test_a_follow_up_is_retried_from_nothing_with_all_that_was_asked(world):
    first, _ = await first_run(world)
    await world.settled(second := await first.continue_("MORE"))
    state = await world.settled(await second.retry())
    assert world.prompts()[-1] == "the task\n\nThen also: MORE" and world.changed(state) == ["first"]


async def test_the_agent_is_told_of_edits_in_an_amended_and_rebased_commit(world):
    first, branch = await first_run(world)
    world.commit({"on-main": "NOT THEIRS\n"})
    git(world.repo, "checkout", branch)
    (world.repo / "first").write_text("BY HAND\n")
    git(world.repo, "commit", "-a", "--amend", "--no-edit")
    git(world.repo, "rebase", "main")
    git(world.repo, "checkout", "main")
    world.model.on("", bash("touch second"), say("done"))
    await world.settled(await first.continue_("MORE"))
    assert "+BY HAND" in world.prompts()[-1] and "NOT THEIRS" not in world.prompts()[-1]
