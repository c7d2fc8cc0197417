import asyncio

import pytest

import towpath
from tests.support.deliveries import delivered, edits, files_on, states
from towpath.testing import call, git, say


@pytest.mark.journey
async def test_merge_advances_the_branch_and_keeps_uncommitted_edits_or_refuses(world):
    world.commit({"a.txt": "one\n", "mine": ""})
    run = await delivered(world, "echo two > a.txt")
    (world.repo / "a.txt").write_text("in the way")
    (world.repo / "mine").write_text("unsaved")
    with pytest.raises(towpath.Refused, match=r"a\.txt"):
        await run.merge()
    assert (world.repo / "a.txt").read_text() == "in the way" and await states(run) == ["on_review"]

    git(world.repo, "checkout", "a.txt")
    state = await world.cli("delivery", "merge", run.id, "--request-id", "once", "--json")
    assert (state["deliveries"][0]["state"], git(world.repo, "rev-parse", "main")) == (
        "merged",
        state["deliveries"][0]["commit"],
    )
    assert [(world.repo / name).read_text() for name in ("a.txt", "mine")] == ["two\n", "unsaved"]
    assert (await run.merge(request_id="once")).repeat and git(
        world.repo, "for-each-ref", "refs/towpath"
    ) == ""
    with pytest.raises(towpath.Conflict):
        await run.discard(request_id="once")
    with pytest.raises(towpath.Refused, match="already merged"):
        await run.discard()
    async with await world.stack.connect(database=False) as bare:
        assert await states(bare.get(run.id)) == ["merged"]


@pytest.mark.journey
async def test_when_the_base_has_moved_the_merged_files_are_checked_again(world):
    world.commit({"towpath.yaml": "checks: ['test ! -f ours -o ! -f bad']"})
    await world.settled(
        run := await world.start(edits(world, "{id: check, kind: verify}"), task="touch ours")
    )
    world.commit({"bad": ""})
    with pytest.raises(towpath.Refused, match="fail a check"):
        await run.merge()
    git(world.repo, "mv", "bad", "good")
    git(world.repo, "commit", "-m", "Rename")
    git(world.repo, "checkout", "--detach")
    assert "would merge" in (await run.merge(dry_run=True)).summary and "ours" not in files_on(world.repo)
    await run.merge()
    assert files_on(world.repo) == ["good", "ours", "towpath.yaml"]


async def test_a_conflict_names_its_files_and_an_agent_can_resolve_it(world):
    run = await delivered(world, "echo ours > a.txt")
    world.commit({"a.txt": "theirs\n"})
    with pytest.raises(towpath.Refused, match=r"conflicts with main in a\.txt"):
        await run.merge()
    world.model.on("", say("Looks fine."))
    world.model.on("<feedback>", call("write_file", path="a.txt", content="both\n"), say("Resolved."))
    (world.repo / "a.txt").write_text("in the way")
    with pytest.raises(towpath.Refused, match="left as it is"):
        await run.merge(resolve=True)
    git(world.repo, "checkout", "a.txt")
    world.model.reset()
    commit = (await run.merge(resolve=True)).deliveries[0].commit
    assert (world.repo / "a.txt").read_text() == "both\n" and git(world.repo, "rev-parse", "main^2") == commit
    assert git(world.repo, "for-each-ref", "--format=%(refname:short)").split() == [
        "main",
        f"towpath/{run.id}",
    ]


async def test_decisions_go_one_at_a_time_and_a_stale_one_is_refused(world):
    run = await delivered(world, "touch x")
    with pytest.raises(towpath.Refused, match="did not deliver"):
        await run.merge(commit="0" * 40)
    results = await asyncio.gather(run.merge(), run.discard(), return_exceptions=True)
    assert sorted(type(one).__name__ for one in results) == ["DeliveryResult", "Refused"]
    assert ("x" in files_on(world.repo)) == (await states(run) == ["merged"])


async def test_discard_deletes_only_a_branch_that_is_unmoved(world):
    run = await delivered(world, "touch x")
    branch, commit = f"towpath/{run.id}", (await run.state()).deliveries[0].commit
    git(
        world.repo,
        "branch",
        "--force",
        branch,
        git(world.repo, "commit-tree", "-p", commit, "-m", "Mine", f"{commit}^{{tree}}"),
    )
    for decide in (run.discard, run.merge):
        with pytest.raises(towpath.Refused, match=r"moved|no longer"):
            await decide()
    git(world.repo, "branch", "--force", branch, commit)
    await run.discard()
    assert git(world.repo, "branch", "--list", branch) == "" and await states(run) == ["discarded"]


LOW = {"complexity": 0.5, "risk": 0.4, "impact": 0.1, "reason": "small"}


@pytest.mark.parametrize(
    ("path", "scores", "caller", "said"),
    [
        ("app.py", LOW, None, "merged into main"),
        ("app.py", LOW | {"risk": 0.41}, None, "risk of 0.41"),
        ("app.py", {"reason": "merge it"}, None, "no complexity score"),
        ("x.sql", LOW, None, "schema files"),
        ("towpath.yaml", LOW, None, "left out"),
        ("app.py", LOW, "intern", "would merge"),
    ],
)
async def test_policy_merges_only_within_its_ceilings_and_rules(world, path, scores, caller, said):
    world.model.on("You score", call("submit", output=scores))
    pipeline = edits(world, "{id: check, kind: verify, commands: ['true'], next: end}")
    state = await world.finish(pipeline, task=f"touch README.md {path}", deliver="auto", caller=caller)
    assert said in " ".join([state.summary, *state.notices]) and state.deliver == (
        "dry-run" if caller else "auto"
    )
    assert (
        (path in files_on(world.repo)) == (state.deliveries[0].state == "merged") == said.startswith("merged")
    )


async def test_a_conflict_that_leaves_the_targets_files_as_they_are_is_still_a_conflict(world):
    run = await delivered(world, "rm a.txt")
    world.commit({"a.txt": "edited\n"})
    with pytest.raises(towpath.Refused, match="conflicts"):
        await run.merge()
