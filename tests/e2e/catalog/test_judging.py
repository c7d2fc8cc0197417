"""Estimates, companions, panels and testers."""

import hashlib
from pathlib import Path

import pytest

from tests.support.cast import EDIT, asked, choice, estimate, play, rated, report, start, submit, top
from towpath.testing import call, in_turn, say


@pytest.mark.journey
async def test_a_step_applies_by_the_estimate_and_the_tasks_services(world):
    world.commit({"towpath.yaml": "services: {api: backend}"})
    world.model.on("", say("done"))
    play(world, "estimator", estimate(impact=0.7))
    state = await world.settled(await start(world, "conditions", services=["api"]))
    assert top(state)[:3] == ["estimate@1 ok", "threats@1 ok", "screens@1 skipped"]

    play(world, "estimator", estimate(complexity=1))
    state = await world.settled(await start(world, "conditions", services=["api", "mystery"]))
    assert top(state)[1:3] == ["threats@1 skipped", "screens@1 ok"] and "mystery" in state.notices[0]
    assert "risk 0.1 < 0.5" in state.attempts[2].summary


async def test_a_companion_has_its_own_player_threshold_and_rework_budget(world):
    play(world, "investigator", say("THE GUIDE"))
    play(world, "critic", rated(0.85, "minor"))
    await start(world, "companion")
    wait = await choice(world)
    assert (wait.kind, wait.attempt) == ("loop", "edit@2")
    assert all("as a newcomer" in one.system and "THE GUIDE" in one.prompt for one in asked(world, "critic"))
    assert all(word in asked(world, "investigator")[1].prompt for word in ("SAY MORE", "THE GUIDE"))


async def test_the_highest_bar_that_is_met_picks_the_group_and_none_means_one_agent(world):
    play(world, "coder", say("done"))
    play(
        world,
        "panelist",
        lambda it: say(f"{'SECOND' if 'so far' in it.prompt else 'FIRST'} {len(it.prompt)}"),
    )
    play(world, "synthesizer", say("THE SYNTHESIS"))
    play(world, "estimator", estimate())
    await world.settled(await start(world, "consensus"))
    assert (await world.run.output("design")).output["group"] is None and len(asked(world, "panelist")) == 1

    play(world, "estimator", estimate(complexity=0.6, risk=0.7))
    await world.settled(await start(world, "consensus"))
    debate = asked(world, "panelist")[1:]
    assert sorted(one.body["model"][7:11] for one in debate) == ["opus", "opus", "sonn", "sonn"]
    assert [one.prompt.count("FIRST") for one in debate] == [0, 0, 2, 2]
    assert asked(world, "synthesizer")[0].prompt.count("SECOND") == 2
    assert "THE SYNTHESIS" in asked(world, "coder")[-1].prompt


async def test_a_vote_is_blind_and_a_close_one_records_its_dissent(world):
    ballots = {"Security": [2, 3, 1], "Operations": [3, 2, 8, 1], "The user": [1, 3, 2]}
    play(world, "coder", say("done"))
    play(world, "estimator", estimate(complexity=0.9, risk=0.8))
    for number, (angle, ranking) in enumerate(ballots.items(), 1):
        world.model.on(
            f"angle: {angle}",
            lambda it, n=number, r=ranking: (
                submit(ranking=r, reason="so") if "<answer" in it.prompt else say(f"DRAFT {n}")
            ),
        )
    await world.settled(await start(world, "consensus"))
    vote = (await world.run.output("design/vote")).output
    assert (vote["answer"], vote["scores"], vote["dissent"]) == ("DRAFT 3", [0.3333, 0.5, 0.6667], None)
    assert all(sum(angle in one.prompt for angle in ballots) == 1 for one in asked(world, "voter"))

    play(world, "voter", in_turn(submit(ranking=[1, 2], reason="so"), submit(ranking=[2, 1], reason="so")))
    tied = world.pipeline(
        "{id: v, kind: component, use: vote, with: {panel: [{framing: Security}, {framing: The user}]}}"
    )
    state = await world.finish(tied)
    assert (await world.run.output()).output["dissent"] == "DRAFT 3" and "dissent" in state.attempts[
        0
    ].summary


async def test_a_tester_reports_with_evidence_a_fixer_mends_and_an_auditor_sends_it_back_to_the_gaps(world):
    play(world, "coder", *EDIT)
    prove = call(
        "bash", command="mkdir -p .towpath/spec/out; cp a.txt .towpath/spec/out/seen.log; echo junk > a.txt"
    )
    play(world, "qa", prove, in_turn(report("fail", 2), report(), report(verdicts=2)))
    audits = (submit(rating=rating, summary="s", gaps=["TRY UNICODE"]) for rating in (0.5, 0.9))
    play(world, "auditor", in_turn(*audits))
    state = await world.settled(await start(world, "tester"))

    tries = [one.outcome for one in state.attempts if one.step == "test/try"]
    assert tries == ["fail", "incomplete", "ok", "ok"]
    assert "IT CRASHED" in asked(world, "coder")[1].prompt and "TRY UNICODE" in asked(world, "qa")[3].prompt
    assert world.changed(state) == ["a.txt"] and world.delivered(state, "a.txt") == "one\nmore\nmore"
    (evidence,) = [one for one in state.evidence if one.files]
    content = Path(evidence.files[0].location).read_bytes()
    assert not evidence.void and content == b"one\nmore\nmore\n"
    assert hashlib.sha256(content).hexdigest() == evidence.files[0].sha256
