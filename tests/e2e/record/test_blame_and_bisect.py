"""Which turn wrote a line, and which one broke a check."""

import shlex

import pytest

import towpath
from tests.support.cast import bash
from tests.support.world import CODE
from towpath.testing import call, git, make_repo, say


def authors(blamed):
    return [(line.text, line.attempt, line.turn) for line in blamed.lines]


@pytest.mark.journey
async def test_blame_follows_a_rename_a_fork_a_persons_commit_and_a_follow_up(world):
    world.commit({"a.txt": "the first line of the base\r\nthe second line of the base\r\n"})
    writes = say("Adding one.") + bash("echo one >> a.txt")
    world.model.on("", writes, call("list_files"), bash("mv a.txt b.txt; echo two >> b.txt"), say("done"))
    await world.finish()
    source = world.run
    world.model.on(
        lambda it: it.turn > 3, say("done"), say("done"), say("done"), bash("echo three >> b.txt"), say("ok")
    )
    fork = await source.fork(at="coder", turn=3, start=True)
    branch = (await world.settled(fork)).deliveries[0].branch
    git(world.repo, "switch", branch)
    make_repo(world.repo, {"b.txt": (world.repo / "b.txt").read_bytes() + b"by hand\n"})
    git(world.repo, "switch", "main")
    world.model.on("AGAIN", bash("echo four >> b.txt"), say("done"))
    await world.settled(last := await fork.continue_("AGAIN"))

    blamed = await last.blame("./b.txt")
    assert authors(blamed) == [
        ("the first line of the base", None, None),
        ("the second line of the base", None, None),
        ("one", "coder@1", 1),
        ("two", "coder@1", 3),
        ("three", "coder@1", 4),
        ("by hand", None, None),
        ("four", "coder@2", 1),
    ]
    assert [line.run for line in blamed.lines[1:]] == [None, source.id, source.id, fork.id, last.id, last.id]
    assert f"{source.id} coder@1 turn 1: Adding one." in (await world.cli("blame", last.id, "b.txt")).stdout
    assert (
        'mean "b.txt"' in (await world.cli("blame", last.id, "a.txt", "--json", code=2))["error"]["message"]
    )


async def test_both_look_into_a_maps_branches_and_at_shell_steps(world):
    world.commit({"a.txt": "".join(f"{number}\n" for number in range(9))})
    world.model.on("TOP", bash("sed -i 1s/.*/top/ a.txt"), say("done"))
    world.model.on("END", bash("touch other"), bash("echo end >> a.txt"), bash("touch more"), say("done"))
    rivals = "{id: fan, kind: map, over: [TOP, END], steps: [{id: w, kind: agent, role: coder, prompt: '{{ item }}'}]}"
    await world.finish(world.pipeline(rivals, "{id: sh, kind: shell, command: echo shell >> a.txt}"))
    written = [one for one in authors(await world.run.blame("a.txt")) if one[1]]
    assert written == [("top", "fan@1[0]/w@1", 1), ("end", "fan@1[1]/w@1", 2), ("shell", "sh@1", None)]
    found = await world.run.bisect("! grep end a.txt")
    assert (found.attempt, found.turn) == ("fan@1[1]/w@1", 2)
    assert (await world.run.bisect("! grep shell a.txt")).fork.endswith("--at sh@1")


async def test_bisect_takes_few_runs_calls_no_model_and_its_fork_is_from_before_the_break(world):
    turns = [call("write_file", path=f"f{number}", content="") for number in range(1, 33)]
    turns[20] = say("This will do.") + call("write_file", path="broken", content="")
    world.model.on("", *turns, say("done"))
    await world.finish(world.pipeline(CODE), setup=["mkdir -p .venv"])
    run, calls = world.run, len(world.model.requests)
    found = await world.cli("bisect", run.id, "--check", "test -e .venv && test ! -e broken", "--json")
    assert (found["attempt"], found["turn"], found["said"]) == ("code@1", 21, "This will do.")
    assert found["checks_run"] <= 7
    fork = await world.cli(*shlex.split(found["fork"])[1:], "--json")
    diff = await world.client.get(fork["id"]).diff()
    assert "f20" in diff and "broken" not in diff

    assert (await run.bisect("test -e f3 && test ! -e f30")).turn == 30
    never = await world.cli("bisect", run.id, "--check", "false", "--json", code=1)
    assert (
        never["outcome"] == "never_passed" and never["checks_run"] <= 9 and "--exhaustive" in never["summary"]
    )
    assert (await run.bisect("true")).outcome == "passes" and len(world.model.requests) == calls
    with pytest.raises(towpath.InvalidInput):
        await run.bisect("")


async def test_edits_and_a_fork_in_the_middle_of_a_turn_keep_their_authors(world):
    asks = bash("echo before >> a.txt") + call("ask_user", question="So?")
    world.model.on("", asks + call("list_files"), bash("echo after >> a.txt"), say("done"))
    await world.finish(expect="waiting")
    await world.settled(run := await world.run.fork(start=True), "waiting")
    folder = await run.checkout(world.folder / "by-hand")
    (folder / "a.txt").write_text("one\nbefore\nby hand\n")
    await run.adopt(folder)
    while (state := await run.wait()).waiting:
        await run.answer(state.waiting[0].id, "Yes")
    assert authors(await run.blame("a.txt"))[1:] == [
        ("before", "coder@1", 1),
        ("by hand", None, None),
        ("after", "coder@1", 2),
    ]
    assert (await run.bisect("! grep after a.txt")).turn == 2
