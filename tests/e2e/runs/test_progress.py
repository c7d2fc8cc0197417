from tests.support.cast import bash
from tests.support.world import CODE, Gate, until
from towpath.testing import call, say


def shows(run, turn, doing):
    async def look():
        return [one for one in (await run.state()).progress if one.turn == turn and doing in one.doing]

    return until(look)


async def test_the_state_follows_a_slow_command_and_the_turn_after_it(world):
    last = Gate(say("done"))
    world.model.on("", call("read_file", path="a.txt"), bash("sleep 5"), last)
    run = await world.start(world.pipeline(CODE))
    await shows(run, 2, "sleep 5")
    await shows(run, 2, "thinking")
    assert (await run.state()).usage.model_calls >= 2
    last.open()
    assert (await world.settled(run)).progress == []

    # No turn waited for its report: the attempt's workflow sent none.
    events = [event for history in await world.histories(run) for event in history.events]
    assert not any(
        one.HasField("signal_external_workflow_execution_initiated_event_attributes") for one in events
    )
    assert await world.divergences(run) == []
