"""Inputs at their limits wedge no run, and no run starves the others."""

import base64
import json
import random

import pytest

import towpath
from tests.support.deliveries import edits
from tests.support.other_worker import OtherWorker
from tests.support.world import Gate, until
from towpath.contracts import limits
from towpath.testing import call, git, say


def wide(length, seed=0):
    """Four-byte characters that do not compress."""
    dice = random.Random(seed)
    return "".join(chr(dice.randint(0x20000, 0x2A6DF)) for _ in range(length))


@pytest.mark.timeout(400)
async def test_many_full_choices_at_once_are_shown_whole_and_take_their_defaults(breakable):
    world, text = breakable, wide(15_000)
    choice = {
        "id": "pick", "kind": "choice", "items": list(range(100)), "prompt": "{{ task }}", "verbs": ["fix"],
        "label": "{{ task[:300] }}", "detail": "{{ task[:400] }}", "default": "fix", "default_text": "{{ task[:400] }}",
    }  # fmt: skip
    fan = {"id": "fan", "kind": "map", "over": list(range(12)), "concurrency": 12, "steps": [choice]}
    run = await world.start(world.pipeline(json.dumps(fan)), task=text)

    async def all_waiting():
        state = await run.state()
        return state.waiting if len(state.waiting) == 12 else None

    waits = await until(all_waiting, 120)
    assert {(wait.summary, wait.choice.items[99].detail) for wait in waits} == {(text, text[:400])}
    async with await world.stack.connect(database=False) as bare:
        assert (await bare.get(run.id).state()).waiting == waits
        await until(lambda: bare.inbox())
        assert waits in [state.waiting for state in await bare.inbox()]
        for wait in waits:
            await run.choose(wait.id, f"1=fix:{text}")
        await world.settled(bare.get(run.id))
        assert len([event async for event in bare.get(run.id).events() if event.type == "waiting"]) == 12
    picks = (await run.output("pick")).output["picks"]
    assert [pick["text"] for pick in picks] == [text, *[text[:400]] * 99]


@pytest.mark.timeout(400)
async def test_full_messages_pile_up_for_an_agent_that_waits_and_all_reach_it(breakable, monkeypatch):
    world = breakable
    world.stack.environment["TOWPATH_MODELS"] = (
        '{"vast": {"price": {"input": 0, "output": 0}, "context_window": 99000000}}'
    )
    monkeypatch.setattr(world.model, "context_window", 10**8)
    await world.up()
    texts = [wide(limits.MESSAGE, seed) for seed in range(48)]
    gates = [Gate(call("list_files", path=str(number))) for number in range(3)]
    # The run learns that messages were read from the turn after the one that read them.
    world.model.on("listener", *(line for gate in gates for line in (gate, call("list_files"))), say("done"))
    world.model.on("asker", call("ask_user", question="Go on?"), say("done"))
    step = "{id: code, kind: agent, role: coder, model: vast, compact_at: 10000000, prompt: '{{ item }}'}"
    run = await world.start(
        world.pipeline(f"{{id: fan, kind: map, over: [listener, asker], steps: [{step}]}}")
    )
    (wait,) = (await world.settled(run, "waiting")).waiting

    async def consumed(count):
        return (await run.state()).steering.consumed == count

    for number, gate in enumerate(gates):
        await gate.arrival()
        await until(lambda number=number: consumed(number * 16))
        for text in texts[number * 16 : number * 16 + 16]:
            await run.steer(text)
        gate.open()
    await run.answer(wait.id, answer := wide(limits.MESSAGE, 99))
    await world.settled(run)
    last = [request for request in world.model.requests if request.prompt.startswith("asker")][-1]
    assert last.results[0].startswith(answer)
    assert all(text in last.said for text in texts)


async def test_a_childs_id_fits_temporals_column(world):
    world.model.on("", say("done"))
    await world.finish(
        world.pipeline(f"{{id: {'s' * 64}, kind: agent, role: coder}}"), id="r" * limits.RUN_ID
    )
    assert sorted(len(history.workflow_id) for history in await world.histories(world.run)) == [200, 255]


async def test_a_request_too_large_for_a_payload_is_refused(world):
    with pytest.raises(towpath.InvalidInput, match="over 2 MiB"):
        await world.start(checks=[wide(20_000)] * 30)


async def test_a_template_that_loops_or_swells_fails_its_own_step_alone(world):
    spin = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    fan = {
        "id": "fan",
        "kind": "map",
        "over": [1, 2, 3, 4],
        "steps": [{"id": "a", "kind": "end", "message": spin}],
    }
    spinning = await world.start(world.pipeline(json.dumps(fan)))
    for swell in (
        "{{ task | center(700000000) }}",
        "{{ 'x' | center(700000000) }}",
        "{{ '%0700000000d' % 1 }}",
    ):
        state = await world.finish(
            world.pipeline(json.dumps({"id": "a", "kind": "end", "message": swell})), "failed"
        )
        assert state.error.code == "template_error" and "memory" in state.error.message
    assert "ran for over 5 s" in (await world.settled(spinning, "failed")).error.message


async def test_a_full_worker_still_admits_reads_and_takes_decisions(world):
    world.model.on("", gate := Gate(say("done")))
    world.client = towpath.Client(world.client.temporal, task_queue=world.folder.name)
    async with OtherWorker(world, TOWPATH_TASK_QUEUE=world.folder.name, TOWPATH_MAX_ACTIVITIES="2"):
        await world.settled(done := await world.start(edits(world), task="touch x"))
        (wait,) = (
            await world.finish(edits(world, "{id: gate, kind: approval}"), "waiting", task="touch y")
        ).waiting
        busy = [await world.start() for _ in range(2)]
        await gate.arrival(2)
        assert "new file" in await world.run.diff()
        assert not (await world.run.approve(wait.id)).repeat
        assert (await (await world.start(edits(world), task="true")).state()).base
        await done.merge()
        gate.open()
        for run in busy:
            await world.settled(run)


async def test_a_write_of_many_parts_is_whole_on_a_worker_that_never_saw_it(world):
    world.client = towpath.Client(world.client.temporal, task_queue=world.folder.name)
    write = "head -c 9000000 /dev/urandom > big; git hash-object big > name"
    async with OtherWorker(world, "first", TOWPATH_TASK_QUEUE=world.folder.name):
        (wait,) = (
            await world.finish(edits(world, "{id: gate, kind: approval}"), "waiting", task=write)
        ).waiting
    async with OtherWorker(world, "second", TOWPATH_TASK_QUEUE=world.folder.name):
        await world.run.approve(wait.id)
        state = await world.settled(world.run)
    assert git(world.repo, "rev-parse", f"{state.deliveries[0].branch}:big") == world.delivered(state, "name")


async def test_the_largest_states_fit_a_memo_when_it_is_encrypted(breakable, monkeypatch):
    world, text = breakable, wide(15_000)
    keys = f"{'k' * 40}:{base64.b64encode(bytes(32)).decode()}"
    await world.reconfigure(TOWPATH_ENCRYPTION_KEYS=keys)
    monkeypatch.setenv("TOWPATH_ENCRYPTION_KEYS", keys)
    many = (
        "{id: fan, kind: map, over: '{{ range(200) | list }}', steps: [{id: s, kind: set, values: {a: 1}}]}"
    )
    pipeline = world.pipeline(many, "{id: gate, kind: approval, prompt: '{{ task }}'}")
    async with await world.stack.connect() as client:
        run = await client.start(pipeline, repo=world.commit({"a": ""}), task=text)
        state = await world.settled(run, "waiting")
        assert state.waiting[0].summary == text and len(state.attempts) == 202
        await run.approve(state.waiting[0].id)
        await world.settled(run)
