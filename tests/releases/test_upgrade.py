"""Runs that 0.1.0 left open finish on this code. It takes a clone with its whole history."""

import json
import typing
from pathlib import Path

import pytest

from tests.support import plans
from tests.support.github import GitHub
from tests.support.releases import FIRST_RELEASE, install_release
from tests.support.stack import QuickStack
from tests.support.world import CODE, Gate, World, running, unique_sleep, until
from towpath.contracts import WaitKind
from towpath.testing import (
    Failure,
    ScriptedModel,
    call,
    git,
    histories_from_server,
    in_turn,
    replay,
    say,
)

APPEND = call("bash", command="echo more >> a.txt")
EDIT = "{id: edit, kind: shell, command: 'echo more >> a.txt'}"
GATE = "{id: gate, kind: approval}"


def until_upgraded(command):
    return f'test -n "$UPGRADED" || {command}'


@pytest.fixture
async def first_release(tmp_path):
    """A world whose stack 0.1.0 has started, and whose command line is that release's."""
    with ScriptedModel() as model, GitHub() as github:
        environment = {
            "PYTHONPATH": install_release(FIRST_RELEASE, tmp_path / "0.1.0"),
            "TOWPATH_PASS_ENV": "UPGRADED",
            "TOWPATH_FORGES": json.dumps({GitHub.host: github.url}),
            "TOWPATH_PULL_POLL": "0.5",
        }
        stack = QuickStack(tmp_path, model, environment)
        world = World(stack, None, tmp_path)
        git(tmp_path, "clone", "--bare", str(world.project(pass_env=["UPGRADED"])), "app.git")
        git(world.repo, "remote", "add", "origin", github.repo)
        github.serve(tmp_path / "app.git")
        github.give_token(Path(stack.environment["HOME"], ".gitconfig"), github.token)
        world.github = github
        try:
            assert "0.1.0" in (await world.cli("--version")).stdout
            await world.cli("up")
            yield world
        finally:
            stack.down()


async def start(world, id, *steps, flags=()):
    """Start a run whose task is `TASK` and its id, by which the model's script is chosen."""
    options = ["--repo", world.repo, "--task", f"TASK {id}", "--id", id, "--detach", *flags]
    await world.cli("run", world.pipeline(*steps), *options)


async def wait_of(world, id):
    (wait,) = (await world.cli("wait", id, "--json", code=3))["waiting"]
    return wait


async def leave_a_run_in_every_wait(world):
    """Give the wait of each run. A run is named for its kind of wait, but for the fork and the planner."""
    sleep = unique_sleep()
    await start(
        world,
        "interrupted",
        f"{{id: code, kind: shell, network: true, command: 'echo more >> a.txt; {until_upgraded(sleep)}'}}",
    )
    await until(lambda: running(sleep))
    world.stack.kill("worker")
    await world.cli("up")

    model = world.model
    model.on("", APPEND, say("done"))
    model.on("TASK question", APPEND, call("ask_user", question="Go on?"), say("done"))
    model.on("TASK provider", APPEND, in_turn(Failure(401, "authentication_error"), say("done")))
    asks = call("request_clarification", question="Which API?")
    model.on(plans.PLANNER, asks, say("Asked."), plans.submit(plans.step("a")), say("done"))
    needs_a_key = json.dumps(until_upgraded("""python3 -c 'import os; os.environ["STRIPE_API_KEY"]'"""))
    await start(world, "approval", CODE, GATE)
    await start(world, "question", CODE)
    await start(world, "provider", CODE)
    await start(world, "budget", CODE, flags=["--max-cost", "0.001"])
    await start(world, "choice", EDIT, "{id: pick, kind: choice, prompt: Which, items: [a, b]}")
    await start(world, "operator", EDIT, f"{{id: check, kind: verify, commands: [{needs_a_key}]}}")
    await start(
        world,
        "loop",
        CODE,
        "{id: check, kind: verify, commands: ['cat a.txt; false'], next: {fail: code}, max_rounds: 1}",
    )
    await world.cli("plan", "new", "A goal", "--repo", world.repo, "--id", "planner", "--detach")
    (chain := world.folder / "chain.yaml").write_text(
        f"version: 1\npipeline: {world.pipeline(EDIT).name}\nspecs: [{{id: a, task: a}}, {{id: b, task: b}}]"
    )
    await world.cli(
        "chain", "start", chain, "--repo", world.repo, "--id", "checkpoint", "--checkpoints", "--detach"
    )
    await wait_of(world, "approval")
    fork = await world.cli("fork", "approval", "--at", "code", "--turn", "2", "--json")
    ids = [kind for kind in typing.get_args(WaitKind) if kind not in ("timer", "paused")]
    return {id: await wait_of(world, id) for id in [*ids, fork["id"], "planner"]}


async def leave_runs_at_work(world):
    """Leave one on a timer, one in a model call, one in a command, and a map with a branch in each."""
    await start(
        world,
        "timer",
        EDIT,
        "{id: p, kind: action, do: publish}",
        "{id: ci, kind: action, do: checks}",
        flags=["--deliver", "pr"],
    )
    await until(lambda: len(world.github.looks) > 1)
    gate, sleep = Gate(say("done")), unique_sleep()
    hang = call("bash", command=f"echo more >> a.txt; {until_upgraded(sleep)}")
    world.model.on("TASK in-a-call", APPEND, gate)
    world.model.on("TASK in-a-command", hang, say("done"))
    world.model.on("BRANCH calls", APPEND, gate)
    world.model.on("BRANCH hangs", call("bash", command=until_upgraded(sleep)), say("done"))
    await start(world, "in-a-call", CODE)
    await start(world, "in-a-command", CODE)
    branch = "{id: w, kind: agent, role: coder, prompt: 'BRANCH {{ item }}'}"
    await start(world, "in-a-map", f"{{id: fan, kind: map, over: [calls, hangs], steps: [{branch}]}}")
    await until(lambda: gate.reached == 2 and len(running(sleep)) == 2)
    return gate


@pytest.mark.timeout(480)
async def test_runs_left_open_by_the_first_release_finish_and_it_can_still_be_rolled_back_to(first_release):
    world = first_release
    waits = await leave_a_run_in_every_wait(world)
    (fork_id,) = [id for id, wait in waits.items() if wait["kind"] == "paused"]
    assert all(wait["kind"] == id for id, wait in waits.items() if id not in (fork_id, "planner"))
    gate = await leave_runs_at_work(world)
    first = world.stack.environment.pop("PYTHONPATH")

    await world.cli("replay", "--open")
    for part in ("keeper", "worker"):
        world.stack.kill(part)
    await world.cli("down")
    world.stack.environment["UPGRADED"] = "1"
    gate.open()
    world.github.ci = lambda commit: ([], [{"context": "lint", "state": "success"}])
    await world.cli("up")

    async with await world.stack.connect() as client:
        world.client = client
        inbox = {state.id: state.waiting[0].id for state in await client.inbox()}
        assert inbox == {id: wait["id"] for id, wait in waits.items()}
        await client.get("approval").approve(inbox["approval"])
        await client.get("choice").choose(inbox["choice"], "1")
        await client.get("interrupted").resume(attempt="code@1")
        await client.get("budget").resume(max_cost=5)
        for id, answer in {"question": "Yes", "planner": "That", "loop": "proceed"}.items():
            await client.get(id).answer(inbox[id], answer)
        for id in ("provider", "operator", fork_id, "checkpoint"):
            await (await client.find(id)).resume()
        fork = client.get(fork_id)
        await fork.approve((await world.settled(fork, "waiting")).waiting[0].id)

        for id in [*waits, "timer", "in-a-call", "in-a-command", "in-a-map"]:
            state = await world.settled(run := await client.find(id))
            if id == "planner":
                assert (await client.plans.get(state.plan_id)).plan.title == "A plan"
            else:
                assert (await run.diff()).count("+more") == (2 if id == "loop" else 1), id
            replayed = await replay(histories_from_server(client.temporal, id))
            assert replayed and not any(one.divergence for one in replayed), id
        first_turns = [one.prompt for one in world.model.requests if one.turn == 1]
        for text in ("TASK in-a-call", "TASK in-a-command", "TASK question", "BRANCH calls", "BRANCH hangs"):
            assert sum(text in prompt for prompt in first_turns) == 1, "a recorded call was made again"

    await world.cli("down")
    world.stack.environment["PYTHONPATH"] = first
    await start(world, "rolled-back", CODE)
    assert (await world.cli("wait", "rolled-back", "--json"))["deliveries"]
    assert world.model.refused == []


@pytest.mark.timeout(240)
async def test_checks_that_passed_thanks_to_an_ignored_file_are_run_again(first_release):
    world = first_release
    world.commit({".gitignore": "*.dat\n"})
    world.model.on("", call("bash", command="touch new needed.dat"), say("done"))
    check = "{id: check, kind: verify, commands: [test -f needed.dat]}"
    await start(world, "waiting", CODE, check, GATE)
    await start(world, "delivered", CODE, check)
    wait = await wait_of(world, "waiting")
    await world.cli("wait", "delivered")
    await world.cli("down")
    del world.stack.environment["PYTHONPATH"]
    await world.cli("up")

    async with await world.stack.connect() as client:
        await client.get("waiting").approve(wait["id"])
        assert (await world.settled(client.get("waiting"), "failed")).error.code == "check_failed"
    assert "needed.dat" in (await world.cli("delivery", "merge", "delivered", code=2)).stderr
