import asyncio
import json

import pytest

import towpath
from tests.support.world import CODE, Gate, outcomes, until
from towpath.testing import call, git, say

WRITE = call("write_file", path="a.txt", content="two\n")


@pytest.mark.journey
async def test_a_failed_check_goes_back_to_the_agent_and_success_is_one_commit(world):
    world.commit(
        {"a.txt": "one\n", "towpath.yaml": "checks: ['grep three a.txt || { echo NOT-YET; false; }']"}
    )
    world.model.on("", WRITE, say("done"))
    world.model.on("NOT-YET\n", call("edit_file", path="a.txt", old="two", new="three"), say("fixed"))
    state = await world.finish("fix", task="Count to three\n\nTowpath-Run: forged")

    assert outcomes(state) == ["code@1 ok", "verify@1 fail", "code@2 ok", "verify@2 ok"]
    (delivery,) = state.deliveries
    assert (delivery.branch, delivery.state) == (f"towpath/{state.id}", "on_review")
    assert git(world.repo, "rev-list", f"main..{delivery.branch}") == delivery.commit
    assert (
        git(world.repo, "log", "-1", "--format=%s|%(trailers:valueonly)", delivery.commit).strip()
        == f"Count to three|{state.id}"
    )
    assert world.delivered(state, "a.txt") == "three"
    assert state.usage.model_calls == 4 and state.usage.cost_usd > 0


async def test_no_change_is_a_success_that_says_so(world):
    world.model.on("", say("nothing to do"))
    state = await world.finish()
    assert "no changes" in state.summary and state.deliveries == []
    assert git(world.repo, "branch", "--list", "towpath/*") == ""


async def test_a_dirty_checkout_is_left_alone_and_the_user_is_told(world):
    world.commit({"a.txt": "one\n"})
    (world.repo / "a.txt").write_text("mine\n")
    (world.repo / "notes").write_text("mine too\n")
    index = (world.repo / ".git/index").read_bytes()
    results = await world.use(call("bash", command="cat a.txt; ls"), WRITE)

    assert results[0].startswith("one\na.txt\n[")
    assert "uncommitted" in world.state.notices[0]
    assert (world.repo / "a.txt").read_text() == "mine\n"
    assert (world.repo / ".git/index").read_bytes() == index


async def test_a_url_and_a_base_deliver_by_push(world):
    world.commit({"a.txt": "old\n"})
    git(world.repo, "tag", "-a", "v1", "-m", "v1")
    world.commit({"a.txt": "new\n"})
    remote = world.folder / "remote.git"
    git(world.folder, "clone", "--bare", str(world.repo), str(remote))
    results = await world.use(call("read_file", path="a.txt"), WRITE, repo=remote.as_uri(), base="v1")

    assert results[0] == "1\told"
    assert git(remote, "rev-parse", f"{world.state.deliveries[0].branch}^") == git(
        remote, "rev-parse", "v1^{}"
    )


async def test_starting_an_id_again_gives_the_same_run_and_other_arguments_conflict(world):
    world.commit({"a.txt": "one\n"})
    world.model.on("", WRITE, say("done"))
    name = world.folder.name
    runs = await asyncio.gather(*(world.start(id=name) for _ in range(4)))
    first = await world.settled(runs[0])
    assert (await world.finish(id=name)).deliveries == first.deliveries
    assert len(world.model.requests) == 2
    with pytest.raises(towpath.Conflict, match="base, task"):
        await world.start(id=name, task="another", base="main")


async def test_a_rejected_push_keeps_the_work_and_resume_delivers_it(world):
    world.commit({"a.txt": "one\n"})
    hook = world.repo / ".git/hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho frozen for the release; exit 1\n")
    hook.chmod(0o755)
    world.model.on("", WRITE, say("done"))
    state = await world.finish(expect="failed")
    assert state.error.code == "push_rejected" and "frozen for the release" in state.error.message
    assert "+two" in await world.run.diff()

    hook.unlink()
    await world.run.resume()
    assert world.delivered(await world.settled(world.run), "a.txt") == "two"
    assert len(world.model.requests) == 2


async def test_edits_to_configuration_never_reach_an_admitted_run(world):
    world.commit({"towpath.yaml": "checks: [true]\nroles: {coder: {prompt: FIRST PROMPT}}"})
    pipeline = world.pipeline("{id: gate, kind: approval}", CODE, "{id: check, kind: verify}")
    world.model.on("FIRST PROMPT", say("done"))
    state = await world.finish(pipeline, expect="waiting")
    world.commit({"towpath.yaml": "checks: [false]\nroles: {coder: {prompt: SECOND PROMPT}}"})
    pipeline.write_text("broken")
    await world.run.approve(state.waiting[0].id)
    assert outcomes(await world.settled(world.run))[-1] == "check@1 ok"


async def test_a_repositorys_own_pipeline_is_found_by_name(world):
    own = "version: 1\nid: mine\nsteps: [{id: hello, kind: set, values: {a: 1}}]"
    world.commit({".towpath/pipelines/mine.yaml": own})
    assert outcomes(await world.finish("mine", repo=world.repo.as_uri())) == ["hello@1 ok"]


async def test_a_client_with_only_temporal_reads_logs_and_diffs_through_a_worker(world):
    await world.use(call("bash", command="seq 100000 > big; printf 'caf\\xe9\\n' > latin"))
    async with towpath.Client((await world.stack.connect(database=False)).temporal) as bare:
        run = bare.get(world.run.id)
        assert await run.diff() == await world.run.diff()
        assert "+100000\n" in await run.diff() and "+caf\udce9" in await run.diff()
        assert [line.kind async for line in run.logs()].count("call") == 1


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        ({"repo": "{folder}"}, "not_a_repository", "not a git repository"),
        ({"repo": "{folder}/missing"}, "not_a_repository", "no folder"),
        ({"repo": "{folder}/empty"}, "no_commits", "no commits"),
        ({"repo": "https://ghp_secret@127.0.0.1/x.git"}, "invalid_input", "credentials"),
        ({"repo": "--upload-pack=x:y"}, "invalid_input", "path"),
        ({"base": "mian"}, "unknown_base", 'did you mean "main"'),
        ({"pipeline": "fxi"}, "unknown_pipeline", 'did you mean "fix"'),
        ({"pipeline": "agent:codr"}, "unknown_pipeline", 'did you mean "coder"'),
        ({"pipeline": "fix"}, "invalid_project", "towpath init"),
        ({"task": " \n"}, "invalid_input", "empty"),
        ({"task": "x" * 300_000}, "invalid_input", "262,144"),
        ({"id": "a/../b"}, "invalid_input", "git branch"),
        ({"variables": {"nope": 1}}, "invalid_input", '"nope"'),
        ({"max_cost": 0}, "invalid_input", "above 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_bad_input_gets_one_clear_line(world, options, code, said):
    git(world.folder, "init", "empty")
    options = {
        key: value.format(folder=world.folder) if key == "repo" else value for key, value in options.items()
    }
    with pytest.raises(towpath.InvalidInput) as refusal:
        await world.start(**options)
    assert (refusal.value.code, said in refusal.value.message) == (code, True), refusal.value.message
    assert "\n" not in refusal.value.message and "ghp_secret" not in refusal.value.message


async def test_a_refused_start_does_not_use_up_its_id(world):
    with pytest.raises(towpath.InvalidInput):
        await world.start(id=world.folder.name, base="nope")
    await world.use(WRITE, id=world.folder.name)
    assert world.changed(world.state) == ["a.txt"]


async def test_a_branch_in_the_way_is_refused_before_any_model_call(world):
    git(world.commit({"a": ""}), "branch", "towpath/taken")
    with pytest.raises(towpath.Refused, match="towpath/taken"):
        await world.start(id="taken")
    assert world.model.requests == []


@pytest.mark.parametrize(
    "workflow",
    [
        "towpath.pipeline",
        "towpath.planner",
        "towpath.chain",
        "towpath.delivery",
        "towpath.attempt",
        "towpath.read",
    ],
)
async def test_bad_input_through_temporals_own_cli_fails_the_workflow(world, workflow):
    good = json.dumps({"pipeline": "fix", "repo": "/nowhere", "task": "x"})
    inputs = [
        [],
        ["3"],
        ["{}"],
        ["null"],
        [good, good],
        [good],
        ['{"carry": {"head": 1}}'],
        ['{"resume": {"request_id": "x"}}'],
    ]
    cases = [[part for one in given for part in ("--input", one)] for given in inputs]
    cases += [
        ["--input", "abc", "--input-meta", f"encoding={encoding}"]
        for encoding in ("binary/plain", "unheard/of")
    ]
    temporal = world.stack.process("temporal").exe()
    for number, case in enumerate(cases):
        name = f"{world.folder.name}-{number}"
        process = await asyncio.create_subprocess_exec(
            *(
                temporal,
                "workflow",
                "start",
                "--address",
                world.stack.endpoints.temporal_address,
                "--type",
                workflow,
            ),
            *("--task-queue", "towpath", "--workflow-id", name, *case),
            env=world.stack.environment,
        )
        assert await process.wait() == 0
        handle = world.client.temporal.get_workflow_handle(name)

        async def failed(handle=handle):
            return (await handle.describe()).status.name == "FAILED"

        await until(failed, 15)
        if workflow == "towpath.pipeline":
            assert (await world.client.get(name).state()).error.message


async def test_a_run_of_an_agent_and_a_check_takes_six_activities_and_its_journal_is_whole_meanwhile(world):
    world.model.on("", call("write_file", path="b", content=""), gate := Gate(say("done")))
    run = await world.start("fix", checks=["sleep 2"])
    await gate.arrival()
    assert len((await run.attempt("code@1")).turns) == 2
    gate.open()
    async for event in run.events():
        if event.type == "attempt_began" and event.attempt == "verify@1":
            assert (await run.output("code")).output == "done"
    (own,) = [history for history in await world.histories(run) if history.workflow_id == run.id]
    names = [event.activity_task_scheduled_event_attributes.activity_type.name for event in own.events]
    assert list(filter(None, names)) == ["open_run", *["run_step"] * 3, "settle", "append_journal"]
