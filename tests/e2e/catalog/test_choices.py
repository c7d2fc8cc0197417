"""Requirements, approaches, follow-ups and binary outputs: all of them the one choice wait."""

from pathlib import Path

import pytest

import towpath
from tests.support.cast import EDIT, asked, choice, play, start, submit
from towpath.contracts import Pick
from towpath.testing import call, in_turn, say


def question(text, grade, settled):
    return {
        "question": text,
        "why": "It matters.",
        "grade": grade,
        "recommended": f"USUAL {text}",
        "settled": settled,
    }


@pytest.mark.journey
async def test_questions_are_graded_answered_folded_into_one_document_and_reviewed_again(world):
    first = [
        question("Encoding?", "low", True),
        question("Colour?", "medium", False),
        question("Price?", "high", False),
    ]
    reviews = (first, [question("Zone?", "low", True)], [])
    play(world, "analyst", in_turn(*(submit(summary="s", questions=some) for some in reviews)))
    play(
        world,
        "scribe",
        lambda it: call("write_file", path=".towpath/spec/requirements.md", content=it.prompt),
        say("ok"),
    )
    play(world, "coder", say("done"))
    run = await start(world, "requirements")
    wait = await choice(world)
    assert [one.label for one in wait.choice.items] == [
        "(high) Price?",
        "(medium) Colour?",
        "(low) Encoding?",
    ]
    for picks, why in (
        (["1=dismiss"], "item 2"),
        (["1", "2=dismiss"], "needs some text"),
        (["4=dismiss"], "no item"),
    ):
        with pytest.raises(towpath.InvalidInput, match=why):
            await run.choose(wait.id, *picks)
    assert "By default: answer: USUAL Encoding?" in (await world.cli("show", run.id)).stdout
    await world.cli("choose", run.id, "1=answer:{{ 5 }} euros", "2=dismiss", "--wait-id", wait.id)

    state = await world.settled(run)
    folded = asked(world, "scribe")[0].prompt
    assert all(text in folded for text in ("Answer: {{ 5 }} euros", "Dismissed", "Answer: USUAL Encoding?"))
    assert "USUAL Zone?" in world.delivered(state, f"docs/specs/{run.id}/requirements.md")
    assert "requirements.md" in asked(world, "coder")[0].prompt


async def test_requirements_are_reviewed_six_times_at_most(world):
    play(world, "analyst", submit(summary="s", questions=[question("More?", "low", True)]))
    play(world, "scribe", call("write_file", path=".towpath/spec/requirements.md", content="x"), say("ok"))
    await start(world, "requirements")
    assert (await choice(world)).attempt == "clarify@1/review@6"


def approaches(*titles, **more):
    listed = [{"title": title, "plan": f"PLAN {title}", "tradeoffs": "some"} for title in titles]
    return submit(approaches=listed, recommended=len(titles), **more)


async def test_a_person_asks_about_the_approaches_picks_or_writes_one_and_the_coder_is_bound(world):
    play(world, "coder", say("done"))
    play(
        world,
        "proposer",
        lambda it: approaches(
            "A", "B", **{"reply": "B IS FASTER"} if "Which is faster?" in it.prompt else {}
        ),
    )
    run = await start(world, "approach")
    wait = await choice(world)
    assert [bool(one.default) for one in wait.choice.items] == [False, True]
    with pytest.raises(towpath.InvalidInput, match="at most 1"):
        await run.choose(wait.id, "1", "2")
    await run.choose(wait.id, "ask:Which is faster?")
    assert "B IS FASTER" in (wait := await choice(world)).summary
    await run.choose(wait.id, Pick(item="1"))
    await world.settled(run)
    assert "PLAN A" in (told := asked(world, "coder")[0].prompt) and "PLAN B" not in told and "bound" in told

    world.run = await run.fork(at="pick@2", start=True)
    await world.run.choose((await choice(world)).id, "own:MY WAY")
    await world.settled(world.run)
    assert "MY WAY" in asked(world, "coder")[1].prompt

    play(world, "proposer", approaches("ONLY"))
    await world.settled(await start(world, "approach"))
    assert "PLAN ONLY" in asked(world, "coder")[2].prompt


def noted(*titles):
    return submit(
        summary="done", follow_ups=[{"kind": "follow-up", "title": one, "detail": "@ada d"} for one in titles]
    )


async def test_follow_ups_are_filed_once_and_the_queued_ones_get_three_passes_at_most(world, github):
    play(
        world,
        "noting-coder",
        in_turn(noted("A", "B"), noted("B", "C", "D"), noted("E", "D"), noted("F"), noted("G")),
    )
    world.model.on(lambda it: "<feedback>" in it.prompt and it.turn == 1, EDIT[0])
    run, github.lose_replies = await start(world, "follow-ups", checks=["grep more a.txt"]), 1
    await run.choose((await choice(world)).id, "1=queue", "2=answer:YES", "3=file", "all=dismiss")
    for title in "EF":
        wait = await choice(world)
        assert [one.label[-1] for one in wait.choice.items] == [title]
        await run.choose(wait.id, "1")
    assert (wait := await choice(world)).choice.verbs == ["file", "dismiss"]
    await run.choose(wait.id, "1=file")
    await world.settled(run)
    passes = asked(world, "noting-coder")[2:]
    assert len(passes) == 3 and all(text in passes[0].prompt for text in ("- A:", "- B:", "YES"))
    assert [one["title"] for one in github.notes["issues"]] == ["C", "G"]
    assert "@ada" not in github.notes["issues"][0]["body"]


async def test_with_no_forge_a_filed_follow_up_is_written_down(world):
    play(world, "noting-coder", EDIT[0], noted("$(touch pwned)"))
    run = await start(world, "follow-ups")
    await run.choose((await choice(world)).id, "1=file")
    state = await world.settled(run)
    assert world.changed(state) == ["FOLLOW-UPS.md", "a.txt"] and "## $(touch pwned)" in world.delivered(
        state, "FOLLOW-UPS.md"
    )


async def test_candidates_are_staged_a_person_keeps_some_and_a_single_one_is_kept_unasked(world):
    run = await start(world, "binary-outputs", task="a $(boat)", variables={"candidates": 3})
    wait = await choice(world)
    staged = [Path(one.detail.split(" (")[0]).read_bytes() for one in wait.choice.items]
    await run.choose(wait.id, "1", "3")
    assert (await world.settled(run)).deliveries == []
    kept = {
        one["key"].split("/", 2)[2]: Path(one["location"]).read_bytes()
        for one in (await run.output()).output["files"]
    }
    assert len(kept) == 4 and (kept["noise-3/icon.pgm"], kept["noise-1/prompt.txt"]) == (
        staged[2],
        b"a $(boat)\n",
    )

    await world.settled(run := await start(world, "binary-outputs", variables={"candidates": 1}))
    assert len((await run.output()).output["files"]) == 2
    state = await world.settled(await start(world, "binary-outputs", variables={"candidates": 5}), "failed")
    assert "from 1 to 4" in state.error.message
    with pytest.raises(towpath.InvalidInput, match="no store"):
        await start(world, "binary-outputs", variables={"store": "nowhere"})


async def test_a_link_is_never_stored(world):
    step = "{id: s, kind: shell, store: default, command: 'ln -s /etc/passwd {{ out_folder }}/x'}"
    assert "cannot be stored" in (await world.finish(world.pipeline(step), expect="failed")).error.message
