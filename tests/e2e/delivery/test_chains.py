import pytest

import towpath
from tests.support.deliveries import chain_file, chain_of, edits, files_on, states
from tests.support.plans import PLANNER, plan, step
from tests.support.world import Gate
from towpath.testing import Failure, call, git, in_turn, say


async def paused(world, chain):
    return (await world.settled(chain, "waiting")).waiting[0].reason


@pytest.mark.journey
async def test_specs_stack_and_merging_one_marks_those_beneath_it(world):
    file = chain_file(world, {"z": "touch z", "idle": "true", "b": "cp z b", "c": "touch c"})
    assert (await world.cli("validate", file, "--json"))["order"] == ["z", "idle", "b", "c"]
    state = await world.cli("chain", "start", file, "--repo", world.repo, "--json")
    assert [spec["status"] for spec in state["specs"]] == ["succeeded"] * 4
    z, b, _ = state["deliveries"]
    assert git(world.repo, "rev-parse", f"{b['commit']}^") == z["commit"]

    state = await world.cli("delivery", "merge", state["id"], "--through", "b", "--json")
    assert [one["state"] for one in state["deliveries"]] == ["merged", "merged", "on_review"]
    assert state["tally"] == {
        "total": 4,
        "done": 3,
        "on_review": 1,
        "in_progress": 0,
        "to_do": 0,
        "failed": 0,
    }
    assert files_on(world.repo) == ["a.txt", "b", "z"]

    chain = await world.client.find(state["id"])
    await chain.redo("c", task="touch d")
    redone = await world.settled(chain)
    assert [spec.run_id for spec in redone.specs[:3]] == [spec["run_id"] for spec in state["specs"][:3]]
    assert "c" in files_on(world.repo, state["deliveries"][2]["branch"])
    with pytest.raises(towpath.Refused, match="a redo has replaced"):
        await world.client.get(state["specs"][3]["run_id"]).merge()
    await chain.merge()
    assert files_on(world.repo) == ["a.txt", "b", "d", "z"]


async def test_after_a_squash_merge_a_later_spec_does_not_bring_back_what_it_deleted(world):
    state = await world.settled(
        chain := await chain_of(world, {"a": "touch kept doomed", "b": "rm doomed", "c": "touch new"})
    )
    git(world.repo, "merge", "--squash", state.deliveries[0].branch)
    git(world.repo, "commit", "-m", "Squashed")
    await chain.merge()
    assert files_on(world.repo) == ["a.txt", "kept", "new"]


async def test_integrate_merges_each_spec_into_an_integration_branch_first(world):
    state = await world.settled(
        chain := await chain_of(world, {"a": "touch a", "b": "cp a b"}, {"mode": "integrate"})
    )
    assert files_on(world.repo, f"towpath/{chain.id}") == ["a", "a.txt", "b"] and files_on(world.repo) == [
        "a.txt"
    ]
    assert state.tally.done == 2
    world.commit({"moved": ""})
    await chain.merge()
    assert files_on(world.repo) == ["a", "a.txt", "b", "moved"]


async def test_checkpoints_and_each_reason_to_pause(world):
    chain = await chain_of(
        world, {name: f"touch {name}" for name in "abc"}, {"max_undecided": 2}, checkpoints=True
    )
    assert await paused(world, chain) == "checkpoint"
    with pytest.raises(towpath.Refused, match="another chain"):
        await world.client.chains.start(world.folder / "chain.json", repo=world.repo)

    first = (await chain.state()).deliveries[0]
    git(world.repo, "branch", "--delete", "--force", first.branch)
    await chain.set_checkpoints(False)
    assert await paused(world, chain) == "head_missing"
    git(world.repo, "branch", first.branch, first.commit)
    git(world.repo, "branch", f"towpath/{chain.id}-b")
    await chain.resume()
    assert await paused(world, chain) == "launch_refused"
    git(world.repo, "branch", "--delete", f"towpath/{chain.id}-b")
    await chain.resume()
    assert await paused(world, chain) == "too_many_undecided"

    assert f"{chain.id}-b stands on it" in (await world.client.get(f"{chain.id}-a").discard()).warnings[0]
    await chain.resume()
    assert await paused(world, chain) == "head_discarded"
    await chain.redo("a")
    assert await paused(world, chain) == "too_many_undecided"
    await chain.merge()
    await chain.resume()
    assert (await world.settled(chain)).tally.on_review == 1


async def test_a_failure_pauses_resume_retries_that_spec_and_its_waits_show_on_the_chain(world):
    write = call("bash", command="echo x >> a.txt")
    world.model.on(
        "",
        write,
        in_turn(
            Failure(404, "not_found_error"), Failure(402, "billing_error"), call("ask_user", question="Ok?")
        ),
        say("done"),
    )
    chain = await chain_of(world, {"a": "task"}, {"pipeline": "agent:coder"})
    for reason in ("spec_failed", "provider_limit"):
        assert await paused(world, chain) == reason
        await chain.resume()
    wait = (await world.settled(chain, "waiting")).waiting[0].id
    await chain.answer(wait, "Yes", request_id="click")
    state = await world.settled(chain)
    assert (await chain.answer(wait, "Yes", request_id="click")).repeat
    assert world.delivered(state, "a.txt") == "one\nx" and state.usage.model_calls == 5


async def test_one_cost_cap_covers_the_whole_chain(world):
    world.model.on("", call("bash", command="echo x >> x"), say("done").but(usage={"output_tokens": 15_000}))
    chain = await chain_of(world, dict.fromkeys("abc", "task"), {"pipeline": "agent:coder"}, max_cost=0.4)
    state = await world.settled(chain, "waiting")
    assert (state.waiting[0].kind, state.usage.model_calls) == ("budget", len(world.model.requests))
    await chain.resume(max_cost=0.6)
    await world.settled(chain)
    await chain.redo("c")
    assert (await world.settled(chain, "waiting")).waiting[0].kind == "budget"


@pytest.mark.parametrize("now", [False, True])
async def test_cancelling_lets_the_running_spec_finish_unless_asked_otherwise(world, now):
    world.model.on("", gate := Gate(call("bash", command="echo x >> x")), say("done"))
    chain = await chain_of(world, dict.fromkeys("ab", "task"), {"pipeline": "agent:coder"})
    await gate.arrival()
    await chain.cancel(now=now)
    if not now:
        gate.open()
    assert (await world.settled(chain, "cancelled")).specs[1].status == "pending"
    gate.open()
    with pytest.raises(towpath.Refused, match="has ended"):
        await chain.set_checkpoints(True)
    assert await states(world.client.get(f"{chain.id}-a")) == ([] if now else ["on_review"])
    await chain.resume()
    assert world.changed(await world.settled(chain)) == ["x"]


async def test_an_idea_becomes_a_repository_only_once_its_blueprint_is_approved(world):
    blueprint = {"product": "A shop.", "stack": ["sh"], "milestones": ["Browse", "Pay"], "checks": ["true"]}
    steps = [step("scaffold"), *(step(name, "scaffold") for name in "abcd")]

    def submits(steps, **more):
        return call("submit_plan", plan=plan(*steps) | {"blueprint": blueprint | more})

    world.model.on(
        PLANNER,
        call("request_clarification", question="For whom?"),
        say("Asked."),
        submits(steps[1:]),
        submits(steps),
        say("Done."),
    )
    world.model.on("Use Go", submits(steps, stack=["Go"]), say("Done."))
    state = await world.cli("new", world.repo, "A shop", "--json", code=3)
    run = world.client.get(state["id"])
    await run.answer(state["waiting"][0]["id"], "Bakers")
    wait = (await world.settled(run, "waiting")).waiting[0]
    assert "milestone_size" in world.model.requests[3].results[-1] and "- Pay" in wait.summary
    await run.request_changes(wait.id, "Use Go")
    wait = (await world.settled(run, "waiting")).waiting[0]
    assert not world.repo.exists()
    await run.approve(wait.id)
    made = await world.settled(run)
    assert files_on(world.repo) == [".towpath/milestones/1.yaml", "BLUEPRINT.md", "towpath.yaml"]
    assert "- Go" in (world.repo / "BLUEPRINT.md").read_text() and git(world.repo, "status", "--short") == ""

    world.model.on("STEP ", call("write_file", path="built", content=""), say("built"))
    for source in (world.repo / ".towpath/milestones/1.yaml", made.plan_id):
        chain = await world.client.chains.start(source, repo=world.repo, checkpoints=True)
        assert (await world.settled(chain, "waiting")).specs[0].model_dump(exclude={"run_id"}) == {
            "id": "scaffold",
            "status": "succeeded",
        }
        await chain.cancel()
        await world.settled(chain, "cancelled")


async def test_a_merge_trusts_git_over_its_own_record_and_runs_the_checks_of_all_that_it_brings(world):
    world.commit({"towpath.yaml": "checks: [true]"})
    specs = [{"id": "a", "task": "touch a", "checks": ["test ! -f bad"]}, {"id": "b", "task": "touch b"}]
    pipeline = edits(world, "{id: check, kind: verify}").name
    state = await world.settled(chain := await chain_of(world, {}, {"specs": specs, "pipeline": pipeline}))
    world.commit({"bad": ""})
    with pytest.raises(towpath.Refused, match="test ! -f bad"):
        await chain.merge()

    git(world.repo, "reset", "--hard", state.base)
    await chain.merge(through="a")
    git(world.repo, "reset", "--hard", state.base)
    world.commit({"other": ""})
    with pytest.raises(towpath.Refused, match=f"`towpath delivery merge {state.specs[0].run_id}`"):
        await chain.merge()
    assert files_on(world.repo) == ["other", "towpath.yaml"]
    await world.cli("delivery", "merge", state.specs[0].run_id)
    await chain.merge()
    assert files_on(world.repo) == ["a", "b", "other", "towpath.yaml"]

    git(world.repo, "reset", "--hard", state.base)
    await world.client.get(state.specs[1].run_id).merge()
    assert files_on(world.repo) == ["b", "towpath.yaml"]


async def test_a_chain_never_adopts_another_run_of_the_same_id(world):
    name = world.folder.name
    await world.finish(edits(world), task="touch stranger", id=f"{name}-a")
    chain = await chain_of(world, {"a": "touch a"}, id=name)
    assert await paused(world, chain) == "launch_refused"
    await chain.redo("a")
    assert world.changed(await world.settled(chain)) == ["a"]


async def test_a_redo_that_failed_is_done_when_it_is_sent_again(world):
    chain = await chain_of(world, {"a": "touch a", "b": "touch b"}, checkpoints=True)
    await paused(world, chain)
    allowed = f"run <> '{chain.id}-a' or request <> 'replaced'"
    await world.rows(f"alter table decisions add constraint broken check ({allowed})")
    with pytest.raises(towpath.Refused, match="revise_chain"):
        await chain.redo("a", request_id="again")
    await world.rows("alter table decisions drop constraint broken")
    assert not (await chain.redo("a", request_id="again")).repeat
    assert (await world.settled(chain, "waiting")).specs[0].run_id.endswith("redo1")


async def test_a_specs_checks_add_to_the_projects(world):
    world.project(checks=["test ! -f bad"])
    specs = [{"id": "a", "task": "touch a bad", "checks": ["test -f a"]}]
    pipeline = edits(world, "{id: check, kind: verify}").name
    state = await world.settled(await chain_of(world, {}, {"specs": specs, "pipeline": pipeline}), "waiting")
    assert "test ! -f bad" in state.waiting[0].summary and not state.deliveries
