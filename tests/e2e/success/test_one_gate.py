"""Whatever is delivered has passed the project's checks, and is what its approver saw."""

import asyncio

import pytest

import towpath
from tests.support.cast import asked, bash, play, submit
from tests.support.deliveries import files_on
from tests.support.world import CODE, Gate, until
from towpath.testing import call, git, in_turn, say

APPROVE = "{id: gate, kind: approval, quorum: 2}"
LATER = "{id: later, kind: agent, role: coder, prompt: LATER}"


async def approve_as_two(world, run):
    (wait,) = (await world.settled(run, "waiting")).waiting
    await run.approve(wait.id, by="ada")
    assert (await run.state()).status == "waiting"
    await run.approve(wait.id, by="bo")
    return wait


@pytest.mark.parametrize("where", ["checks", "setup", "shell"])
async def test_a_failing_first_line_fails_the_command(world, where):
    lines = "test ! -f new\ntrue"
    world.project(**{"checks": ["true"]} | ({} if where == "shell" else {where: [lines]}))
    world.model.on("", bash("touch new"), say("done"))
    shell = "{id: sh, kind: shell, command: 'test ! -f new | cat'}"
    await world.finish(world.pipeline(CODE, shell if where == "shell" else "{id: v, kind: verify}"), "failed")


async def test_a_check_never_passes_on_what_setup_built_from_the_base(world):
    build = "mkdir -p dist; cp src/* dist/"
    world.project(
        {".gitignore": "dist/", "src/a.js": ""},
        setup=[build],
        setup_inputs=["a.txt"],
        checks=["ls dist/a.js"],
    )
    world.model.on("", bash("git mv src/a.js src/b.js; ls dist/a.js"), say("done"))
    state = await world.finish(world.pipeline(CODE, "{id: v, kind: verify}"), "failed")
    assert state.error.code == "check_failed"


async def test_the_projects_checks_apply_though_a_step_has_its_own(world):
    world.project(checks=["test ! -f bad"])
    pipeline = world.pipeline(CODE, "{id: v, kind: verify, commands: [test -f new]}", head="")
    await world.use(bash("touch new"), pipeline=pipeline)
    world.commit({"bad": ""})
    with pytest.raises(towpath.Refused, match="test ! -f bad"):
        await world.run.merge()
    state = await world.finish(pipeline, "failed")
    assert state.error.code == "check_failed" and "test ! -f bad" in state.error.message


@pytest.mark.parametrize(
    ("settings", "variables", "folder"),
    [({}, {}, None), ({"commit": {"spec": True}}, {}, "docs/specs/{id}"), ({}, {"spec_path": "rfc"}, "rfc")],
)
async def test_a_spec_is_committed_only_if_asked_for_and_the_approver_sees_it(
    world, settings, variables, folder
):
    world.project(checks=["true"], **settings)
    spec = call("write_file", path=".towpath/spec/spec.md", content="THE SPEC\n")
    play(world, "architect", spec, submit(title="T", criteria=["c"]))
    play(world, "coder", bash("touch new"), say("done"))
    criteria = [{"criterion": "c", "met": True, "evidence": "ran it"}]
    play(
        world, "reviewer", submit(verdict="approve", rating=1, summary="fine", comments=[], criteria=criteria)
    )
    (wait,) = (await world.finish("implement", "waiting", variables={"approval": True} | variables)).waiting
    shown = await world.run.diff(wait.id)
    await world.run.approve(wait.id)
    state = await world.settled(world.run)
    specs = [f"{folder.format(id=state.id)}/spec.md"] if folder else []
    assert wait.files == world.changed(state) == sorted(["new", *specs])
    assert shown == await world.run.diff()


@pytest.mark.journey
@pytest.mark.parametrize(
    "later", [LATER, "{id: stamp, kind: shell, command: touch late}"], ids=["agent", "shell"]
)
async def test_files_that_change_after_their_approval_are_approved_again(world, later):
    world.model.on("", bash("echo more >> a.txt"), say("done"))
    world.model.on("LATER", bash("touch late"), say("done"))
    run = await world.start(world.pipeline(CODE, APPROVE, later))
    await approve_as_two(world, run)
    wait = await approve_as_two(world, run)
    assert wait.files == ["a.txt", "late"]
    assert world.changed(await world.settled(run)) == wait.files
    assert await world.divergences(run) == []


async def test_at_the_gate_a_person_can_ask_for_changes_reject_or_cancel(world):
    world.model.on("", bash("date +%N >> a.txt"), say("done"))
    run = await world.start(world.pipeline(CODE, "{id: gate, kind: approval}", LATER))

    async def reach_the_gate():
        await run.approve((await world.settled(run, "waiting")).waiting[0].id)
        return (await world.settled(run, "waiting")).waiting[0]

    await run.request_changes((await reach_the_gate()).id, "OTHERWISE")
    await run.reject((await reach_the_gate()).id)
    assert "OTHERWISE" in world.prompts()[-1]
    assert (await world.settled(run, "failed")).error.code == "rejected"
    await run.resume()
    await world.settled(run, "waiting")
    assert "towpath approve" in (await world.cli("show", run.id)).stdout
    await run.cancel()
    assert not (await world.settled(run, "cancelled")).deliveries


async def test_an_approval_before_any_change_is_not_asked_for_again(world):
    world.model.on("", bash("touch new"), say("done"))
    run = await world.start(world.pipeline(APPROVE, CODE))
    await approve_as_two(world, run)
    await world.settled(run)


async def test_a_resolution_of_an_approved_change_is_approved_and_its_helper_shows_that_it_merged(world):
    world.model.on("", bash("echo mine > a.txt"), say("done"))
    world.model.on("conflict", bash("echo both > a.txt"), say("done"))
    run = await world.start(world.pipeline(CODE, APPROVE))
    await approve_as_two(world, run)
    await world.settled(run)
    world.commit({"a.txt": "theirs\n"})
    merging = asyncio.create_task(run.merge(resolve=True))

    async def waiting_helpers():
        return [one.id for one in await world.client.inbox() if one.id.startswith(f"{run.id}-resolve")]

    helper = world.client.get((await until(waiting_helpers))[0])
    assert "approve" in (await run.state()).progress[0].doing and not merging.done()
    await approve_as_two(world, helper)
    await merging
    assert git(world.repo, "show", "main:a.txt") == "both" and files_on(world.repo) == ["a.txt"]
    assert [(one.state, one.merged_into) for one in (await helper.state()).deliveries] == [("merged", "main")]


async def test_a_message_that_comes_while_rivals_are_judged_reaches_a_writer(world):
    play(world, "coder", bash("date +%N >> a.txt"), say("done"))
    gate = Gate(submit(best=1, reason="best"))
    play(world, "selector", gate)
    run = await world.start("best-of", checks=["true"], variables={"rivals": 2})
    await gate.arrival()
    await run.steer("ALSO THIS")
    gate.open()
    await world.settled(run)
    assert "ALSO THIS" in str(asked(world, "coder")[-1].body["messages"])


async def test_a_message_that_no_writer_can_hear_makes_the_run_wait(world):
    world.model.on("", in_turn(bash("touch new"), say("done")))
    once = "{id: code, kind: agent, role: coder, when: not done}"
    head = "unverified: true\nvariables: {done: false}"
    pipeline = world.pipeline(
        once, "{id: s, kind: set, values: {done: true}}", "{id: q, kind: question, prompt: Go}", head=head
    )
    (wait,) = (await world.finish(pipeline, "waiting")).waiting
    await world.run.steer("TOO LATE")
    while wait.step == "q":
        await world.run.answer(wait.id, "yes")
        (wait,) = (await world.settled(world.run, "waiting")).waiting
    assert "no agent that writes" in wait.summary
    await world.run.answer(wait.id, "proceed")
    await world.settled(world.run)
