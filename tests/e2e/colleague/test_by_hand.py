"""`checkout` and `adopt`, and branches that a person has amended."""

import pytest

import towpath
from tests.support.cast import bash
from tests.support.deliveries import edits, files_on
from tests.support.world import outcomes
from towpath.testing import call, git, make_repo, say

STEPS = (
    "{id: code, kind: agent, role: coder}",
    "{id: verify, kind: verify, commands: ['test ! -e bad']}",
    "{id: gate, kind: approval, next: {changes: code}}",
)


@pytest.mark.journey
async def test_edits_at_an_approval_are_checked_and_approved_again_and_the_agent_is_told(world):
    world.commit({".gitattributes": "*.bat eol=crlf\n", "a.txt": "one\n"})
    world.model.on("", bash("echo first > b"), bash("echo second > b; chmod +x b"), say("done"))
    (before,) = (await world.finish(world.pipeline(*STEPS), "waiting")).waiting
    run, folder = world.run, world.folder / "by hand"
    assert (await run.checkout(world.folder / "early", at="code", turn=1) / "b").read_text() == "first\n"
    await world.cli("checkout", run.id, folder)
    assert (folder / "b").read_text() == "second\n" and git(folder, "status", "--porcelain") == ""
    with pytest.raises(towpath.InvalidInput, match="no edits"):
        await run.adopt(folder)

    (folder / "a.txt").unlink()
    git(folder, "commit", "--all", "-m", "Mine")
    (folder / "go.bat").write_bytes(b"BY HAND\r\n")
    (folder / "image").write_bytes(bytes(range(256)))
    await world.cli("adopt", run.id, folder, "--by", "ada", "--request-id", "once")
    assert (await run.adopt(folder, by="ada", request_id="once")).repeat
    state = await world.settled(run, "waiting")
    assert outcomes(state) == ["code@1 ok", "verify@1 ok", "gate@1 abandoned", "verify@2 ok", "gate@2 "]
    with pytest.raises(towpath.Refused, match="not open"):
        await run.approve(before.id)

    world.model.on("AGAIN", bash("od -c go.bat"), say("done"))
    await run.request_changes(state.waiting[0].id, "AGAIN")
    await run.approve((await world.settled(run, "waiting")).waiting[0].id)
    state = await world.settled(run)
    told = world.model.requests[-1]
    assert "ada changed a.txt, go.bat, image by hand" in told.prompt and "\\r" in told.results[0]
    assert world.changed(state) == ["a.txt", "b", "go.bat", "image"]


async def test_edits_mend_a_failed_run_with_no_model_call(world):
    world.model.on("", bash("touch bad good"), say("done"))
    await world.finish(world.pipeline(*STEPS[:2]), "failed")
    folder = await world.run.checkout(world.folder / "mend")
    (folder / "bad").unlink()
    (folder / ".env").write_text("KEY=AKIA" + "Q7ZRT4WXJ2MNB5KD")
    with pytest.raises(towpath.Refused, match="the edits hold"):
        await world.run.adopt(folder)
    (folder / ".env").unlink()
    await world.run.adopt(folder)
    assert world.changed(await world.settled(world.run)) == ["good"] and len(world.model.requests) == 2


async def test_an_agent_that_waits_for_an_answer_goes_on_with_the_edits_and_hears_of_them(world):
    world.model.on(
        "", bash("echo theirs > b"), call("ask_user", question="Which?"), bash("cat b"), say("done")
    )
    await world.finish(world.pipeline(*STEPS[:2]), "waiting")
    run = world.run
    folder = await run.checkout(world.folder / "during")
    (folder / "b").write_text("mine\n")
    await run.adopt(folder)
    await run.answer((await world.settled(run, "waiting")).waiting[0].id, "that")
    assert world.delivered(await world.settled(run), "b") == "mine"
    assert "by hand" in world.model.requests[2].said and world.model.requests[-1].results[-1].startswith(
        "mine"
    )


async def test_a_branch_that_a_person_amended_merges_once_its_checks_pass(world):
    branch = (await world.finish(edits(world, STEPS[1]), task="touch ours")).deliveries[0].branch
    git(world.repo, "checkout", branch)
    world.commit({"bad": ""})
    with pytest.raises(towpath.Refused, match="fail a check"):
        await world.run.merge()
    git(world.repo, "mv", "bad", "good")
    git(world.repo, "commit", "--amend", "-m", "Mine")
    git(world.repo, "checkout", "main")
    await world.run.merge()
    assert files_on(world.repo) == ["a.txt", "good", "ours"]


async def test_each_repository_of_a_run_is_checked_out_in_its_folder(world):
    repos = [world.commit({"a": ""}), make_repo(world.folder / "second", {"b": ""})]
    await world.finish(edits(world), repo=repos, task="echo 1 > repo/a; echo 2 > second/c")
    folder = await world.run.checkout(world.folder / "both")
    assert [(folder / path).read_text() for path in ("repo/a", "second/c")] == ["1\n", "2\n"]
