"""Generators and members of a panel, of which one may fail."""

import base64
import json

import pytest

from tests.support.cast import asked, bash, play, submit
from tests.support.pictures import picture
from towpath.testing import Failure, say

PNG = f"echo {base64.b64encode(picture()).decode()} | base64 -d"
PANEL = [
    {"framing": "BROKEN"},
    {"framing": "SPEED", "engine": "openai", "model": "gpt-5.6"},
    {"framing": "COST"},
]


def using(world, component, **inputs):
    return world.pipeline(json.dumps({"id": "it", "kind": "component", "use": component, "with": inputs}))


async def test_an_agent_generates_and_only_candidates_of_the_required_kind_are_kept(world):
    wrong = bash("mkdir -p .towpath/spec/out; echo 'rate limit exceeded' > .towpath/spec/out/logo.png")
    play(world, "generator", wrong, say("made"), bash(f"{PNG} > .towpath/spec/out/logo.png"), say("made"))
    generators = {
        "painter": {"agent": "IN OUR COLOURS"},
        "good": f'{PNG} > "$TOWPATH_OUT/a.png"',
        "fake": 'echo error > "$TOWPATH_OUT/a.png"',
        "down": "exit 7",
    }
    state = await world.finish(using(world, "generate", generators=generators, kinds=["image/png"]))
    kept = (await world.run.output("it")).output["files"]
    assert [one["key"].split("/", 2)[2] for one in kept] == ["painter/logo.png", "good/a.png"]
    assert (
        "IN OUR COLOURS" in world.model.requests[0].prompt
        and "no image/png file" in world.model.requests[2].said
    )
    assert "went on without" in state.notices[0] and state.deliveries == []


@pytest.mark.parametrize("component", ["panel", "vote"])
async def test_members_use_their_own_engines_and_the_rest_go_on_without_one_that_fails(world, component):
    play(world, "panelist", lambda it: say(f"DRAFT by {it.body['model']}"))
    play(world, "voter", submit(ranking=[1, 2], reason="better"))
    play(world, "synthesizer", lambda it: say(it.prompt))
    world.model.on("Your angle: BROKEN", Failure(404, "not_found_error"))
    await world.finish(using(world, component, panel=PANEL))
    output = (await world.run.output("it")).output
    assert output["drafts"] == ["DRAFT by gpt-5.6", "DRAFT by claude-sonnet-5-6"]
    assert "DRAFT by gpt-5.6" in output["answer"] and "BROKEN" not in output["answer"]
    assert sum("input" in one.sent for one in asked(world, "panelist")) == 1
