"""Images reach the model, and stay out of history."""

import base64

import pytest

import towpath
from tests.support.pictures import picture, seen_in
from towpath.testing import call, say

RED, BLUE = (255, 0, 0), (0, 0, 255)
LOOK = call("read_file", path="big.png")


@pytest.mark.parametrize(
    "engine",
    ["effort: low", "engine: openai, model: gpt-5.6", "engine: openai, connection: local, model: priced"],
    ids=["messages", "responses", "chat"],
)
async def test_a_file_an_mcp_tool_and_a_task_give_images_in_every_protocol(world, engine):
    world.commit({"big.png": picture(size=(9000, 900)), "broken.png": picture()[:60]})
    _, broken, photo = await world.use(
        LOOK + call("read_file", path="broken.png") + call("camera__photo", colour="blue"),
        pipeline=world.role(f"{engine}, tools: [camera/photo]"),
        attach=[picture("blue")],
    )
    assert seen_in(world.model.requests[-1]) == [((40, 20), BLUE), ((1568, 157), RED), ((1568, 784), BLUE)]
    assert "not a whole PNG" in broken and "3000 by 1500 pixels, shown at 1568 by 784" in photo


async def test_a_model_that_takes_no_images_is_told_of_them(world):
    world.commit({"big.png": picture()})
    pipeline = world.role("engine: openai, connection: blind, model: priced")
    (result,) = await world.use(LOOK, pipeline=pipeline, attach=[picture()])
    last = world.model.requests[-1]
    assert last.images == [] and "takes no images" in result and "cannot be shown" in last.prompt


@pytest.mark.journey
async def test_an_answers_image_reaches_the_agent_and_later_ones_and_no_history_of_the_run(world):
    (file := world.folder / "mock up.JPG").write_bytes(picture("white", (60, 30), "JPEG"))
    world.model.on("", say("done"))
    world.model.on("ASK", call("ask_user", question="Like what?"), say("done"))
    steps = ("{id: a, kind: agent, role: coder, prompt: ASK}", "{id: b, kind: agent, role: investigator}")
    async with await world.stack.connect(database=False) as world.client:
        state = await world.finish(world.pipeline(*steps), "waiting", attach=[picture()])
        await world.cli("answer", state.id, "Like this", "--attach", file, "--wait-id", state.waiting[0].id)
        await world.settled(world.run)
        history = (await world.client.temporal.get_workflow_handle(state.id).fetch_history()).to_json()
    _, answered, later = world.model.requests
    assert seen_in(answered) == seen_in(later) == [((40, 20), RED), ((60, 30), (255, 255, 255))]
    assert "mock up.JPG" in answered.said and base64.b64encode(later.images[0]).decode() not in history


async def test_what_is_no_image_is_refused_before_the_run_starts(world):
    (file := world.folder / "notes.png").write_text("text")
    for attach, said in (
        ([file], "notes.png is not"),
        (["absent.png"], "cannot read"),
        ([picture()] * 11, "at most 10"),
    ):
        with pytest.raises(towpath.InvalidInput, match=said):
            await world.start(attach=attach)


async def test_a_conversation_with_too_many_images_is_compacted_and_keeps_peoples(world):
    world.commit({"big.png": picture()})
    world.model.on("", sum([LOOK] * 10, say("Looking.") + LOOK))
    world.model.on("MY NOTES", say("done"))
    world.model.on("hand-over notes", say("MY NOTES"))
    await world.finish(world.role("max_repeats: 0"), attach=[picture("blue")])
    assert "may have 10" in world.model.requests[1].results[-1]
    assert seen_in(world.model.requests[-1]) == [((40, 20), BLUE)]
