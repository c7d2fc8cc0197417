"""What 0.2.0 left open goes on: its queues for a branch and among a tenant's runs, and its watches."""

import asyncio
import json
from pathlib import Path

import pytest

from tests.support.deliveries import edits, files_on, is_doing
from tests.support.github import GitHub
from tests.support.releases import SECOND_RELEASE, install_release
from tests.support.world import CODE, Gate, until
from towpath.testing import call, git, say


@pytest.mark.timeout(300)
async def test_merges_and_tenants_runs_that_the_second_release_left_open_finish(breakable, outside):
    world, tenant, poor = breakable, breakable.folder.name, f"{breakable.folder.name}-poor"
    world.stack.kill("worker")
    await world.reconfigure(PYTHONPATH=install_release(SECOND_RELEASE, world.folder / "0.2.0"))
    world.commit({"a.txt": "one\n"})
    check = f"{{id: check, kind: verify, network: true, commands: ['{outside.curl('check')}']}}"
    tasks = ("touch first", "touch second", "echo ours > a.txt")
    delivered = [await world.start(edits(world, check), task=task) for task in tasks]
    for run in delivered:
        await world.settled(run)
    world.commit({"a.txt": "theirs\n"})

    gates = {name: Gate(say("done")) for name in ("conflicts are in", "RUN 0", "RUN 1", "RUN 2")}
    for name, gate in gates.items():
        world.model.on(name, gate)
    world.model.on(
        "conflicts are in", call("write_file", path="a.txt", content="both\n"), gates["conflicts are in"]
    )
    world.model.on("POOR", say("done"))
    merges = [asyncio.create_task(delivered[2].merge(resolve=True))]
    await gates["conflicts are in"].arrival()
    outside.hold("check")
    for run in delivered[:2]:
        merges.append(asyncio.create_task(run.merge()))
        await until(lambda run=run: world.rows("select from turns where run = $1", run.id))
    await outside.holding()

    await world.client.tenants.set(tenant, max_runs=1)
    await world.client.tenants.set(poor, max_cost=0)
    queued = [await world.start(task="RUN 0", tenant=tenant)]
    await gates["RUN 0"].arrival()
    for number in (1, 2):
        queued.append(await world.start(world.pipeline(CODE), task=f"RUN {number}", tenant=tenant))
        await until(lambda: is_doing(queued[-1], "waits for its turn"))
    await world.finish(task="POOR", tenant=poor, expect="waiting")

    world.stack.kill("worker")
    del world.stack.environment["PYTHONPATH"]
    await world.up()

    async def has_counts(running, waiting):
        now = await world.client.tenants.get(tenant)
        return (now.running, now.queued) == (running, waiting)

    gates["conflicts are in"].open()
    await asyncio.gather(*merges)
    assert (
        files_on(world.repo) == ["a.txt", "first", "second"]
        and (world.repo / "a.txt").read_text() == "both\n"
    )
    for number, run in enumerate(queued):
        await until(lambda number=number: has_counts(1, 2 - number))
        assert not any(gates[f"RUN {later}"].reached for later in range(number + 1, 3))
        gates[f"RUN {number}"].open()
        await world.settled(run)
    await until(lambda: has_counts(0, 0))
    await world.client.tenants.set(poor, max_cost=5)
    assert [event.type async for event in world.run.events()][-1] == "ended"
    for run in (*delivered, *queued, world.run):
        assert await world.divergences(run) == [], run


@pytest.mark.timeout(300)
async def test_a_watch_of_the_second_release_finishes_its_issue_and_takes_the_next(breakable):
    world = breakable
    git(world.folder, "clone", "--bare", str(world.project(checks=["test -s a.txt"])), "app.git")
    world.model.on("", call("bash", command="echo more >> a.txt"), say("done"))
    config = Path(world.stack.environment["HOME"], ".gitconfig")
    with GitHub() as github:
        github.serve(world.folder / "app.git")
        github.give_token(config, github.token)
        world.stack.kill("worker")
        await world.reconfigure(
            PYTHONPATH=install_release(SECOND_RELEASE, world.folder / "0.2.0"),
            TOWPATH_FORGES=json.dumps({GitHub.host: github.url}),
        )
        first = github.open_issue("Add a line", labelled_by="ada")
        pipeline = world.pipeline(CODE, "{id: check, kind: verify}", "{id: gate, kind: approval}")
        options = ["--repo", github.repo, "--label", "towpath", "--pipeline", pipeline, "--poll", "1"]
        watch = await world.cli("watch", "start", *options, "--json")
        await until(lambda: "+more" in str(github.notes))

        world.stack.kill("worker")
        del world.stack.environment["PYTHONPATH"]
        await world.up()
        github.comment(first, "ada", "/approve")
        await until(lambda: github.pulls)
        second = github.open_issue("Add another", labelled_by="ada")
        await until(lambda: "+more" in str(github.notes.get(f"issues/{second}/comments")))
        assert len(github.pulls) == 1 and len(world.model.requests) == 4
        await world.client.watches.stop(watch["id"])
        github.pulls[0]["state"] = "closed"
    config.unlink()
