import pytest

from tests.support.world import CODE, Gate, outcomes
from towpath.testing import call, say


@pytest.mark.journey
async def test_set_condition_when_and_end(world):
    pipeline = world.pipeline(
        "{id: count, kind: set, values: {n: '{{ n + 1 }}'}}",
        "{id: enough, kind: condition, if: 'n >= limit', next: {false: count}}",
        "{id: never, kind: shell, command: 'false', when: 'n > 100'}",
        "{id: off, kind: shell, command: 'false', enabled: false}",
        "{id: stop, kind: end, outcome: gave_up, message: 'n is {{ n }}'}",
        head="unverified: true\nvariables: {n: 0, limit: 9}",
    )
    state = await world.finish(pipeline, expect="failed", variables={"limit": 2})
    assert outcomes(state) == [
        *("count@1 ok", "enough@1 false", "count@2 ok", "enough@2 true"),
        *("never@1 skipped", "off@1 skipped", "stop@1 gave_up"),
    ]
    assert "n > 100" in state.attempts[4].summary and "n is 2" in state.error.message


async def test_text_stays_text_in_a_shell_step(world):
    task = 'it\'s "$(touch pwned)" `touch pwned`; {{ 7 * 7 }} \\ *'
    command = (
        "|\n  printf %s {{ task }} > bare; printf %s '{{ task }}' > single; printf %s \"{{ task }}\" > double"
    )
    state = await world.finish(world.pipeline(f"id: echo\nkind: shell\ncommand: {command}"), task=task)
    assert world.changed(state) == ["bare", "double", "single"]
    assert {world.delivered(state, name) for name in world.changed(state)} == {task}


async def test_a_retry_starts_from_the_attempts_own_files(world):
    pipeline = world.pipeline(
        "{id: flaky, kind: shell, retries: 2, command: 'echo x >> log; test {{ steps.flaky.visit }} = 2'}"
    )
    state = await world.finish(pipeline)
    assert outcomes(state) == ["flaky@1 fail", "flaky@2 fail", "flaky@3 ok"]
    assert world.delivered(state, "log") == "x"


async def test_timeouts_are_inherited_and_zero_turns_one_off(world):
    pipeline = world.pipeline(
        "{id: quiet, kind: shell, command: sleep 30, next: {error: patient}}",
        "{id: patient, kind: shell, command: sleep 1, idle_timeout: 0}",
        "{id: chatty, kind: shell, command: 'while sleep 0.05; do echo; done', timeout: 1, idle_timeout: 0}",
        head="unverified: true\ndefaults: {idle_timeout: 0.5}",
    )
    state = await world.finish(pipeline, expect="failed")
    assert outcomes(state) == ["quiet@1 error", "patient@1 ok", "chatty@1 error"]
    assert "no output" in state.attempts[0].summary and state.error.code == "timeout"


@pytest.mark.parametrize(
    ("head", "visits", "code"), [("", 3, "max_visits"), ("max_transitions: 3", 50, "max_transitions")]
)
async def test_visits_and_transitions_are_bounded(world, head, visits, code):
    step = (
        f"{{id: spin, kind: condition, if: 'true', max_visits: {visits}, next: {{true: spin, false: end}}}}"
    )
    state = await world.finish(world.pipeline(step, head=head), expect="failed")
    assert (state.error.code, len(state.attempts)) == (code, 3)


async def test_a_template_that_fails_is_the_steps_error(world):
    pipeline = world.pipeline("{id: a, kind: set, values: {x: '{{ steps.a.output.x.deeper }}'}}")
    assert (await world.finish(pipeline, expect="failed")).error.code == "template_error"


async def test_a_component_has_its_own_variables_inputs_and_outcomes(world):
    head = """
        unverified: true
        variables: {word: outer}
        components:
          stamp:
            inputs: [file]
            variables: {word: inner}
            outcomes: [seen]
            outputs: {wrote: "{{ word }}"}
            steps:
              - {id: look, kind: shell, access: read, command: "test ! -e {{ file }}", next: {fail: again}}
              - {id: write, kind: shell, command: "echo {{ word }} > {{ file }}", next: end}
              - {id: again, kind: end, outcome: seen}
    """
    pipeline = world.pipeline(
        "{id: first, kind: component, use: stamp, with: {file: f}}",
        "{id: second, kind: component, use: stamp, with: {file: f}, next: {ok: end, seen: note}}",
        "{id: note, kind: shell, command: 'echo {{ word }} {{ steps.first.output.wrote }} >> f'}",
        head=head,
    )
    state = await world.finish(pipeline)
    assert outcomes(state)[3:] == [
        "second@1 seen",
        "second@1/look@1 fail",
        "second@1/again@1 seen",
        "note@1 ok",
    ]
    assert world.delivered(state, "f") == "inner\nouter inner"


def fan(command, more=""):
    return f"{{id: fan, kind: map, over: [a, b, c], {more} steps: [{{id: work, kind: shell, command: '{command}'}}]}}"


async def test_branches_start_from_the_maps_snapshot_and_merge(world):
    world.commit({"shared": "a\n-\n-\nb\n-\n-\nc\n"})
    state = await world.finish(
        world.pipeline(
            fan("ls > /tmp/seen; cp /tmp/seen {{ item }}; sed -i s/{{ item }}/{{ index }}/ shared")
        )
    )
    assert world.delivered(state, "shared").split() == ["0", "-", "-", "1", "-", "-", "2"]
    assert {world.delivered(state, name) for name in "abc"} == {"shared"}
    assert [(one.step, one.scope, one.visit) for one in state.attempts][2] == ("fan/work", "fan@1[1]", 1)


async def test_a_conflict_keeps_the_first_branch_and_gives_the_others_to_an_agent(world):
    world.model.on("", say("resolved"))
    state = await world.finish(
        world.pipeline(fan("echo {{ item }} > a.txt", "next: {conflict: code},"), CODE)
    )
    assert state.attempts[0].outcome == "conflict" and "a.txt" in state.attempts[0].summary
    assert world.delivered(state, "a.txt") == "a"
    assert "+b" in world.prompts()[0] and "+c" in world.prompts()[0]


@pytest.mark.parametrize(
    ("join", "status"), [("all_ok", "failed"), ("any_ok", "succeeded"), ("collect", "succeeded")]
)
async def test_a_siblings_success_never_hides_a_failure(world, join, status):
    pipeline = world.pipeline(fan("touch {{ item }}; test {{ item }} != b", f"join: {join},"))
    state = await world.finish(pipeline, expect=status)
    assert "fan@1[1]/work@1 fail" in outcomes(state)
    assert "fan@1[1]" in (state.error.message if state.error else state.notices[0])
    assert world.changed(state) == ([] if state.error else ["a", "c"])


async def test_a_map_keeps_to_its_concurrency(world):
    gate = Gate(say("done"))
    world.model.on("", gate)
    step = (
        "{id: fan, kind: map, over: 'range(4)', concurrency: 2, steps: [{id: w, kind: agent, role: coder}]}"
    )
    run = await world.start(world.pipeline(step))
    await gate.arrival(2)
    assert len((await run.state()).attempts) == 3 and gate.reached == 2
    gate.open()
    assert len((await world.settled(run)).attempts) == 5


async def test_parallel_verdicts_stay_separate(world):
    head = "review: fan/judge\nroles: {judge: {prompt: Judge., output: {type: boolean}}}"
    judge = (
        "{id: judge, kind: agent, role: judge, prompt: 'lens {{ item }}', "
        "verdict: true, outcomes: {bad: not output}}"
    )
    world.model.on("lens a", call("submit", output=True))
    world.model.on("lens b", call("submit", output=False))
    state = await world.finish(
        world.pipeline(f"{{id: fan, kind: map, over: [a, b], join: collect, steps: [{judge}]}}", head=head)
    )
    assert {one.attempt: one.passed for one in state.evidence} == {
        "fan@1[0]/judge@1": True,
        "fan@1[1]/judge@1": False,
    }
    assert not state.review.passed


async def test_an_end_step_that_is_skipped_ends_nothing_badly(world):
    never = "{id: stop, kind: end, outcome: hopeless, when: '1 > 2'}"
    state = await world.finish(world.pipeline(f"{{id: fan, kind: map, over: [1], steps: [{never}]}}", never))
    assert state.attempts[0].summary == "1 of 1 branches succeeded"
