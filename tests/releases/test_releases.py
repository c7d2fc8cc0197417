"""What each release stored still opens."""

import gzip
import json
import re
from pathlib import Path

import pytest

from tests.releases.record import KEPT, WORKFLOWS, serve
from tests.support.stack import QuickStack
from tests.support.world import World
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.run.journal import ENTRY
from towpath.testing import ScriptedModel, git, histories_from_files, replay, say

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/states.json"))
MODEL_CALLS = {"0.1.0": 9, "0.2.0": 19, "0.3.0": 18}


def within(old, new):
    """A later release may say more."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    return len(old) == len(new) and all(map(within, old, new)) if isinstance(old, list) else old == new


@pytest.mark.journey
async def test_the_histories_of_every_workflow_replay():
    files = [file for release in RELEASES for file in sorted(release.glob("[0-9]*.json"))]
    assert {f"towpath.{file.stem.partition('-')[2]}" for file in files} == WORKFLOWS
    assert [one.divergence for one in await replay(histories_from_files(*files))] == [None] * len(files)


@pytest.fixture
async def restored(release, tmp_path):
    """A world that has the release's database, and a Temporal that knows none of its runs."""
    with ScriptedModel() as model:
        stack = QuickStack(tmp_path, model, {"TOWPATH_TAKE_OVER_DATABASE": "true"})
        world = World(stack, None, tmp_path)
        try:
            await world.up(worker=False)
            async with world.database() as connection:
                await connection.execute(gzip.decompress((release / "towpath.sql.gz").read_bytes()).decode())
            git(tmp_path, "clone", "--bare", str(release / "app.bundle"), "app.git")
            serve(tmp_path / "app.git", tmp_path / "home")
            await world.up()
            yield world
        finally:
            stack.down()


@pytest.mark.journey
@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
async def test_a_releases_database_is_shown_reported_forked_and_resumed(restored, release):
    world = restored
    async with await world.stack.connect() as client:
        for id, stored in json.loads((release / "states.json").read_text()).items():
            run = await client.find(id)
            state = (await run.state()).model_dump(mode="json", include=KEPT)
            # With its history gone, a run that was open has failed.
            assert id == "open" or within(stored, state), (id, state)
            assert [event async for event in run.events()][-1].type == "ended"
            if stored["plan_id"]:
                assert (await client.plans.get(stored["plan_id"])).plan.steps

        by_pipeline = (await client.usage(by="pipeline")).rows
        assert sum(row.usage.model_calls for row in by_pipeline) == MODEL_CALLS[release.name]
        assert all(row.key for row in by_pipeline)

        story = client.get("story")
        assert "+more" in await story.diff() and "Be brief." in await story.report()
        world.model.on("", *[say("done")] * 2)
        fork = await story.fork(at="code", turn=1, start=True)
        await fork.approve((await world.settled(fork, "waiting")).waiting[0].id)
        assert (await world.settled(fork)).deliveries
        await client.get("open").resume()
        await world.settled(client.get("open"), "waiting")


@pytest.mark.journey
@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_stored_journal_entries_and_definitions_keep_their_bytes(release):
    """Their hashes are made from these bytes, so a new field must not appear in an old value."""
    dump = gzip.decompress((release / "towpath.sql.gz").read_bytes()).decode()
    bodies = [bytes.fromhex(body) for body in re.findall(r"\\x(7b22[0-9a-f]+7d)'", dump)]
    entries = [body for body in bodies if body.startswith(b'{"kind":')]
    definitions = [body for body in bodies if body.startswith(b'{"pipeline":{')]
    assert len(entries) > 50 and definitions
    assert [ENTRY.validate_json(body).model_dump_json().encode() for body in entries] == entries
    assert [
        Definition.model_validate_json(body).model_dump_json().encode() for body in definitions
    ] == definitions
