"""States that are larger than Temporal Cloud's memo, whose limit the tests' servers have too."""

import json

from tests.support.cast import bash, play, submit
from tests.support.deliveries import chain_of
from tests.support.world import CODE
from towpath.testing import say


async def test_an_approval_after_a_long_review_is_whole(world):
    play(
        world,
        "coder",
        bash("for n in $(seq 200); do touch $n-$(printf 'x%.0s' $(seq 150)); done"),
        say("é" * 15_000),
    )
    comments = [{"severity": "minor", "text": f"{number} " + "語" * 400} for number in range(20)]
    review = submit(verdict="approve", rating=1, summary="fine", comments=comments, criteria=[])
    play(world, "reviewer", review)
    pipeline = world.pipeline(
        CODE,
        "{id: review, kind: agent, role: reviewer, verdict: true, outcomes: {low: output.rating < 1}}",
        "{id: gate, kind: approval}",
    )
    state = await world.finish(pipeline, "waiting")
    (wait,) = state.waiting
    assert len(wait.files) == 200 and "é" * 15_000 in wait.account and len(state.evidence[0].comments) == 20
    await world.run.approve(wait.id)
    assert not (await world.settled(world.run)).abridged
    assert await world.divergences(world.run) == []


async def test_a_chain_of_many_specs_is_whole(world):
    world.commit({"a.txt": ""})
    specs = [{"id": f"spec-{number}-{'x' * 50}", "task": "true"} for number in range(700)]
    pipeline = world.pipeline("{id: gate, kind: approval}")
    chain = await chain_of(world, {}, {"specs": specs, "pipeline": pipeline.name})
    state = await chain.wait(120)
    assert state.status == "waiting" and len(state.specs) == 700 and not state.abridged
    memo = await (await world.client.temporal.get_workflow_handle(chain.id).describe()).memo()
    assert memo["abridged"] and len(json.dumps(memo)) < 10_000
    await chain.cancel(now=True)
    state = await chain.wait(120)
    assert len(state.specs) == 700
