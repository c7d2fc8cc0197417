import json

import pytest

import towpath
from tests.support.cast import asked, play, report, start, submit, top
from tests.support.world import Gate, until
from towpath.language.loading import load_project
from towpath.testing import Failure, in_turn, say


@pytest.fixture
def cloud(world, outside):
    """A deployment target on loopback, and a project whose recipe calls it."""
    recipe = {
        "deploy": [
            outside.curl("up", "$TOWPATH_RUN"),
            f"touch litter; echo {outside.url}/health/$TOWPATH_RUN",
        ],
        "health": 'curl -sf "$TOWPATH_URL"',
        "health_timeout": 0,
        "dispose": [outside.curl("down", "$TOWPATH_RUN")],
    }
    world.commit({"towpath.yaml": json.dumps({"environment": recipe})})
    play(world, "coder", say("done"))
    return outside


async def test_a_failure_disposes_and_a_resume_or_a_fork_deploys_its_own(world, cloud):
    play(world, "qa", in_turn(Failure(404, "not_found_error"), report()))
    state = await world.settled(run := await start(world, "environment"), "failed")
    assert cloud.seen(run) == ["up", "health", "down"] and state.error.code == "provider_refused"
    assert f"/health/{run.id}" in asked(world, "qa")[0].prompt

    await run.resume()
    state = await world.settled(run)
    assert top(state)[2:] == ["deploy@1 ok", "test@1 ok", "dispose@1 ok", "deploy@2 ok", "dispose@2 ok"]
    assert cloud.seen(run) == ["up", "health", "down"] * 2 and state.deliveries == []

    await world.settled(fork := await run.fork(at="try", start=True))
    assert cloud.seen(fork) == ["up", "health", "down"] and len(cloud.seen(run)) == 6
    assert f"/health/{fork.id}" in asked(world, "qa")[-1].prompt


async def test_a_recipe_fails_when_any_part_of_a_command_does(world, cloud):
    project = json.loads((world.repo / "towpath.yaml").read_text())
    project["environment"]["deploy"].insert(0, "false | cat")
    world.commit({"towpath.yaml": json.dumps(project)})
    await world.settled(run := await start(world, "environment"), "failed")
    assert cloud.seen(run) == ["down"]


async def test_a_disposal_that_fails_in_part_goes_on_and_is_no_success(world, cloud):
    project = json.loads((world.repo / "towpath.yaml").read_text())
    project["environment"]["dispose"] = [f"false; {cloud.curl('down', '$TOWPATH_RUN')}"]
    world.commit({"towpath.yaml": json.dumps(project)})
    up, down = (f"{{id: {name}, kind: component, use: {name}}}" for name in ("deploy", "dispose"))
    await world.finish(world.pipeline(up, down), "failed")
    assert "down" in cloud.seen(world.run)


async def test_a_fix_is_deployed_before_it_is_tested_again_and_a_broken_setup_stops_no_disposal(world, cloud):
    play(world, "qa", in_turn(report("fail"), report()))
    await world.settled(run := await start(world, "environment"))
    assert cloud.seen(run) == ["up", "health", "up", "health", "down"]

    project = json.loads((world.repo / "towpath.yaml").read_text())
    world.commit({"towpath.yaml": json.dumps(project | {"setup": ["test ! -e b"], "setup_inputs": ["b"]})})
    up, down = (f"{{id: {name}, kind: component, use: {name}}}" for name in ("deploy", "dispose"))
    await world.finish(world.pipeline(up, "{id: spoil, kind: shell, command: touch b}", down))
    assert cloud.seen(world.run) == ["up", "health", "down"]


@pytest.mark.journey
async def test_cancelling_disposes_even_of_half_a_deployment(world, cloud):
    play(world, "qa", gate := Gate(report()))
    run = await start(world, "environment")
    await gate.arrival()
    await run.cancel()
    await world.settled(run, "cancelled")
    gate.open()
    assert cloud.seen(run) == ["up", "health", "down"]

    cloud.hold("up")
    run = await start(world, "environment")
    await until(lambda: cloud.seen(run))
    await run.cancel()
    await world.settled(run, "cancelled")
    assert cloud.seen(run) == ["up", "down"]


async def test_an_unhealthy_deployment_is_disposed_of_and_a_disposal_that_fails_is_told(world, cloud):
    cloud.broken = {"health", "down"}
    state = await world.settled(run := await start(world, "environment"), "failed")
    assert "not healthy" in state.error.message and "may still exist" in state.notices[-1]
    assert cloud.seen(run) == ["up", "health", "down", "down", "down"] and not asked(world, "qa")

    cloud.broken = set()
    play(world, "qa", report())
    await run.resume()
    await world.settled(run)
    assert cloud.seen(run)[5:] == ["up", "health", "down"]


async def test_init_merges_the_analysts_draft_with_detection_and_shows_each_origin(world):
    world.commit({"Makefile": "test:\n\ttrue\ndeploy-preview:\n\ttrue\ndestroy-preview:\n\ttrue\n"})
    with pytest.raises(towpath.InvalidInput, match="init --analyse"):
        await start(world, "environment")
    play(
        world,
        "environment-analyst",
        submit(summary="s", checks=["false"], deploy=["./up"], health='curl "$TOWPATH_URL"'),
    )
    origins = (await world.cli("init", "--repo", world.repo, "--analyse", "--json"))["origins"]
    assert origins == {
        "checks": "detected",
        "deploy": "detected",
        "dispose": "detected",
        "health": "drafted by a model",
    }
    text = (world.repo / "towpath.yaml").read_text()
    recipe = load_project(text.encode()).environment
    assert (recipe.deploy, recipe.health) == (["make deploy-preview"], 'curl "$TOWPATH_URL"')
    assert text.count("# detected") == 3 and text.count("# drafted by a model") == 1
