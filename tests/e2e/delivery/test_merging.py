"""A merge lands the run's change and nothing else."""

import asyncio

import pytest

import towpath
from tests.support.deliveries import chain_of, delivered, edits, files_on, is_doing, states
from tests.support.world import until
from towpath.contracts.names import branch_queue_id
from towpath.testing import git


async def test_a_commit_that_was_pushed_off_the_target_does_not_come_back(world):
    world.commit({"a.txt": "one\n"})
    world.commit({"leaked": "a key"})
    run = await delivered(world, "touch ours")
    git(world.repo, "reset", "--hard", "HEAD^")
    git(world.repo, "branch", "--move", "trunk")
    with pytest.raises(towpath.Refused, match="--into"):
        await run.merge()
    await run.merge(into="trunk")
    assert files_on(world.repo, "trunk") == ["a.txt", "ours"]
    assert git(world.repo, "log", "--format=%s", "trunk").split("\n") == ["touch ours", "Add files"]


@pytest.mark.parametrize("later", [("mv", "kept", "moved"), ("rm", "kept")])
async def test_a_file_that_a_later_spec_deleted_stays_deleted_after_a_squash(world, later):
    chain = await chain_of(world, {"first": "seq 50 > kept; seq 70 90 > temporary", "second": "rm temporary"})
    first, _ = (await world.settled(chain)).deliveries
    git(world.repo, "merge", "--squash", first.branch)
    git(world.repo, "commit", "-m", "Squashed")
    git(world.repo, *later)
    git(world.repo, "commit", "-m", "Later")
    before = set(files_on(world.repo))
    await chain.merge()
    assert set(files_on(world.repo)) == before - {"temporary"} and await states(chain) == ["merged"] * 2


async def test_a_spec_that_is_discarded_during_the_checks_of_a_merge_above_it_stops_that_merge(
    world, outside
):
    check = f"{{id: check, kind: verify, network: true, commands: ['{outside.curl('check')}']}}"
    world.commit({"a.txt": ""})
    chain = await chain_of(world, {"a": "touch a", "b": "touch b"}, {"pipeline": edits(world, check).name})
    first = world.client.get((await world.settled(chain)).specs[0].run_id)
    world.commit({"theirs": ""})
    outside.hold("check")
    merging = asyncio.create_task(chain.merge())
    await outside.holding()
    await first.discard()
    outside.release()
    with pytest.raises(towpath.Refused, match="was discarded"):
        await merging
    assert files_on(world.repo) == ["a.txt", "theirs"]


async def test_exactly_the_checks_that_the_run_passed_are_run_again(world):
    world.commit({"towpath.yaml": "checks: ['false']", ".gitignore": "built"})
    pipeline = world.pipeline(
        "{id: before, kind: verify, commands: ['test ! -e ours']}",
        "{id: edit, kind: shell, command: touch ours}",
        "{id: skipped, kind: verify, when: 'false'}",
        "{id: build, kind: shell, command: ls > built}",
        "{id: check, kind: verify, commands: ['grep ours built', 'test ! -e {{ task }}']}",
    )
    await world.finish(pipeline, task="bad file")
    world.commit({"bad file": ""})
    with pytest.raises(towpath.Refused, match="fail a check"):
        await world.run.merge()
    git(world.repo, "mv", "bad file", "good")
    git(world.repo, "commit", "-m", "Rename")
    (warning,) = (await world.run.merge()).warnings
    assert "before@1" in warning and "ours" in files_on(world.repo)


async def test_merges_to_one_branch_land_in_the_order_in_which_they_came(world, outside):
    check = f"{{id: check, kind: verify, network: true, commands: ['{outside.curl('check')}']}}"
    runs = [await world.start(edits(world, check), task=f"touch {number}") for number in range(6)]
    for run in runs:
        await world.settled(run)
    world.commit({"theirs": ""})
    outside.hold("check")
    merges = []
    for run in runs:
        merges.append(asyncio.create_task(run.merge()))
        doing = f"waiting behind {runs[len(merges) - 2].id}" if run is not runs[0] else "running checks"
        await until(lambda run=run, doing=doing: is_doing(run, doing))
    assert f"merge: waiting behind {runs[0].id}" in (await world.cli("show", runs[1].id)).stdout
    queue = world.client.temporal.get_workflow_handle(branch_queue_id(str(world.repo), "main"))
    ids = [f"{run.id}/delivery" for run in runs]
    assert await queue.query("queue") == {"holding": ids[:1], "waiting": ids[1:]}
    outside.release()
    await asyncio.gather(*merges)
    subjects = git(world.repo, "log", "--first-parent", "--reverse", "--format=%s", "-6").split("\n")
    assert subjects == [f"Merge towpath/{run.id}" for run in runs]
    assert git(world.repo, "status", "--porcelain") == ""


async def test_a_merge_that_git_refuses_keeps_what_is_only_staged(world):
    run = await delivered(world, "echo two >> a.txt")
    (world.repo / "a.txt").write_text("staged\n")
    git(world.repo, "add", "a.txt")
    (world.repo / "a.txt").write_text("one\n")
    with pytest.raises(towpath.Refused, match="left as it is"):
        await run.merge()
    assert git(world.repo, "show", ":a.txt") == "staged"
