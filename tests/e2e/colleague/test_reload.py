"""A wrong check, setup, limit or permission is no dead end, and each printed remedy works."""

import re
import shlex

import pytest

import towpath
from tests.support.cast import bash, play
from tests.support.deliveries import edits
from tests.support.world import CODE, Gate, outcomes
from towpath.testing import git, say


async def follow_remedy(world, command):
    """Run the command that `show` prints, and give the run that it starts."""
    shown = (await world.cli("show", world.run.id)).stdout
    (printed,) = set(re.findall(rf"towpath ({command} [^`(\n]*)", shown))
    return world.client.get((await world.cli(*shlex.split(printed), "--json"))["id"])


@pytest.mark.journey
async def test_a_wrong_check_is_corrected_with_no_model_call(world):
    world.commit({"towpath.yaml": "checks: ['test -e typo']"})
    world.model.on("", bash("touch ours"), say("done"))
    await world.finish("fix", "failed")
    paid = len(world.model.requests)
    await world.settled(await world.run.fork(checks=["test -e made"], setup=["touch made"], start=True))
    (world.repo / "towpath.yaml").write_text("checks: ['test -e ours']")
    state = await world.settled(await follow_remedy(world, "fork"))
    assert world.changed(state) == ["ours"] and len(world.model.requests) == paid


async def test_a_wrong_setup_is_corrected_from_its_wait(world):
    world.commit({"towpath.yaml": "setup: ['false']"})
    world.model.on("", bash("touch ours"), say("done"))
    assert (await world.finish(expect="waiting")).waiting[0].kind == "operator"
    world.commit({"towpath.yaml": "setup: ['true']"})
    assert world.changed(await world.settled(await follow_remedy(world, "fork"))) == ["ours"]


async def test_a_limit_and_a_permission_are_corrected_and_the_work_is_kept(world, outside):
    world.commit({"towpath.yaml": "roles: {coder: {max_turns: 1}}"})
    world.model.on("", bash(f"echo work >> ours; {outside.curl('fetch')}"), say("done"))
    assert (await world.finish(expect="failed")).error.code == "max_turns" and outside.seen() == []
    world.commit({"towpath.yaml": "roles: {coder: {network: true}}"})
    state = await world.settled(await follow_remedy(world, "fork"))
    assert world.delivered(state, "ours") == "work\nwork" and outside.seen() == ["fetch"]


async def test_a_step_that_was_taken_out_of_the_pipeline_is_passed_over(world):
    pipeline = edits(
        world,
        "{id: wrong, kind: verify, commands: ['false']}",
        "{id: right, kind: verify, commands: ['true']}",
    )
    await world.finish(pipeline, "failed", task="echo once >> ours")
    pipeline.write_text(re.sub(r".*id: wrong.*\n", "", pipeline.read_text()))
    state = await world.settled(await world.run.fork(reload=True, start=True))
    assert outcomes(state)[-1] == "right@1 ok" and world.delivered(state, "ours") == "once"


async def test_a_fork_takes_over_its_sources_pull_request(world, github):
    world.model.on("", bash("echo first > b"), say("<commit>The first way</commit>"))
    branch = (await world.finish(world.pipeline(CODE), deliver="pr")).deliveries[0].branch
    world.model.on("", bash("echo second > c"), say("<commit>The second way</commit>"))
    state = await world.settled(await world.run.fork(at="code", take_over=True, start=True))
    (pull,) = github.pulls
    assert (state.deliveries[0].branch, pull["title"]) == (branch, "The second way")
    for repo in (world.repo, github.bare):
        assert git(repo, "diff", "--name-only", "main", branch) == "c"
    with pytest.raises(towpath.Refused, match="has replaced"):
        await world.run.merge()


async def test_a_bugfix_whose_base_was_red_checks_it_again_and_a_reload_mid_fix_asks_for_no_second_red(world):
    play(world, "tester", bash("echo 'test -e fixed' > test_it.sh"), say("A test."))
    play(world, "coder", bash("touch fixed"), gate := Gate(say("Fixed.")))
    await world.finish("bugfix", "failed", checks=["false"])
    check = "test ! -e test_it.sh || sh test_it.sh"
    second = await world.run.fork(checks=[check], start=True)
    await gate.arrival()
    await second.cancel()
    await world.settled(second, "cancelled")
    play(world, "coder", say("Fixed."), say("Fixed."), say("Fixed."))
    state = await world.settled(await second.fork(checks=[f"{check} && true"], start=True))
    assert [one for one in outcomes(state) if one.startswith(("red@", "baseline@2"))] == [
        "baseline@2 ok",
        "red@1 ok",
    ]
    gate.open()
