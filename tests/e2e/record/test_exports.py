"""A run's record, moved to another installation."""

import json
import shutil
import zipfile
from dataclasses import replace

import atif
import pytest

import towpath
from tests.support.cast import bash
from tests.support.world import World
from towpath.language import export_file
from towpath.testing import call, git, play, say


@pytest.fixture
async def exported(world):
    world.project(checks=["grep more a.txt"])
    world.model.on("", say("Adding.").but(thinking="Hm.") + bash("echo more >> a.txt"), say("done"))
    await world.finish("fix")
    await world.settled(run := await world.run.continue_("Again"))
    world.run = run
    await world.histories(run)
    await world.cli("export", run.id, "--out", world.folder / "run.zip")
    return world.folder / "run.zip"


async def test_an_import_is_shown_reported_blamed_forked_and_played_on_another_machine(
    world, exported, breakable
):
    run, source = world.run, await world.run.state()
    log = [line.text async for line in run.logs()]
    there = World(breakable.stack, breakable.client, world.folder / "there")
    git(world.folder, "clone", "--no-local", "--single-branch", str(world.repo), str(there.repo))
    shutil.rmtree(world.repo)
    async with await there.stack.connect(database=False) as client:
        imported = await client.import_run(exported, repo=there.repo)
        state = await imported.state()
    assert (state.status, state.usage, state.repo) == ("succeeded", source.usage, str(there.repo))
    assert (await there.cli("import", exported, "--repo", there.repo, "--json"))["usage"]["model_calls"] == 2
    imported = there.client.get(run.id)
    assert [line.text async for line in imported.logs()] == log and there.model.requests == []
    assert "+more" in await imported.diff() and "Adding." in await imported.report()
    assert [line.attempt for line in (await imported.blame("a.txt")).lines] == [None, "code@1", "code@2"]

    there.model.on("", bash("touch there"), bash("touch there"), say("done"))
    state = await there.settled(await imported.fork(at="code@1", turn=1, start=True))
    assert there.changed(state) == ["a.txt", "there"] and state.repo == str(there.repo)
    with pytest.raises(towpath.Refused, match="exported from"):
        await imported.continue_("More")
    state = await play(there.client, exported, repo=there.repo)
    assert (state.status, state.divergence, state.usage.model_calls) == ("succeeded", None, 0)
    assert len((await there.cli("replay", exported, "--json"))["histories"]) == 2


async def test_a_damaged_or_forged_file_is_refused_whole(world, exported):
    whole = export_file.unpack("it", exported.read_bytes())
    renamed = json.loads(json.dumps(whole.tables).replace(whole.tables["runs"][0]["family"], "another"))
    edited = whole.tables | {
        "messages": [row | {"body": row["body"] + "20"} for row in whole.tables["messages"]]
    }
    with (
        zipfile.ZipFile(
            bomb := world.folder / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive,
        archive.open("manifest.json", "w") as member,
    ):
        for _ in range(520):
            member.write(b" " * 2**20)
    first, *rest = whole.tables["effects"]
    option = bytes.fromhex(first["body"][2:]).replace(b'"tree":"', b'"tree":"--output=').hex()
    forged = {
        "cycle": first | {"previous": first["key"]},
        "no name of git's": first | {"body": f"\\x{option}"},
    }
    files = {
        **{
            why: [export_file.pack(replace(whole, tables=whole.tables | {"effects": [row, *rest]}))]
            for why, row in forged.items()
        },
        "damaged": [
            exported.read_bytes()[:-200],
            b"",
            b"{}",
            export_file.pack(replace(whole, tables=edited)),
        ],
        "does not match": [export_file.pack(replace(whole, run="another", tables=renamed))],
        "over 512 MiB": [bomb.read_bytes()],
    }
    before = await world.rows("select count(*) from blobs union all select count(*) from runs")
    for why, contents in files.items():
        for content in contents:
            (file := world.folder / "bad.zip").write_bytes(content)
            with pytest.raises(towpath.InvalidInput, match=why):
                await world.client.import_run(file, repo=world.repo)
    assert await world.rows("select count(*) from blobs union all select count(*) from runs") == before
    assert (await world.client.import_run(exported, repo=world.repo)).id == world.run.id


@pytest.mark.journey
async def test_the_trajectory_is_valid_atif(world, exported):
    written = await world.cli("export", world.run.id, "--format", "atif", "--json", cwd=world.folder)
    with open(written["path"]) as file:
        trajectory = atif.Trajectory.model_validate_json(file.read())
    turns = [step for step in trajectory.steps if step.source == "agent"]
    assert [step.message for step in turns] == ["Adding.", "done"] * 2
    assert (
        turns[0].observation.results[0].content == "[exit code 0]"
        and turns[0].tool_calls[0].function_name == "bash"
    )
    assert trajectory.final_metrics.total_cost_usd > (await world.run.state()).usage.cost_usd > 0


async def test_an_imported_run_is_never_resumed_and_a_later_export_adds_to_it(world, breakable):
    world.model.on("", call("report_blocker", reason="Stuck"), say("done"))
    await world.finish(expect="failed")
    imported = await breakable.client.import_run(
        await world.run.export(world.folder / "1.zip"), repo=world.repo
    )
    with pytest.raises(towpath.Conflict, match="was imported"):
        await imported.resume()
    assert (await imported.state()).error.code == "blocked"
    world.model.on("", say("done"))
    await world.run.resume()
    await world.settled(world.run)
    await breakable.client.import_run(await world.run.export(world.folder / "2.zip"), repo=world.repo)
    assert (await imported.state()).status == "succeeded"
