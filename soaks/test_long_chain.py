"""One chain of 500 specs, merged in one go."""

import asyncio
import json
import os
import time

import pytest

from tests.support.deliveries import edits, files_on
from tests.support.world import World
from towpath.testing import LocalStack, ScriptedModel

SPECS = int(os.environ.get("SPECS", 500))


@pytest.mark.timeout(7200)
async def test_a_long_chain_finishes_and_merges(tmp_path):
    with ScriptedModel() as model:
        stack = LocalStack(tmp_path, model)
        try:
            await asyncio.to_thread(stack.up)
            world = World(stack, await stack.connect(), tmp_path)
            specs = [
                {"id": f"s{n}", "task": f"touch f{n}", "needs": [f"s{n - 1}"] if n else []}
                for n in range(SPECS)
            ]
            file = tmp_path / "chain.json"
            file.write_text(
                json.dumps({"version": 1, "pipeline": edits(world).name, "max_undecided": 0, "specs": specs})
            )
            began = time.monotonic()
            chain = await world.client.chains.start(file, repo=world.commit({}))
            assert (await chain.wait()).tally.on_review == SPECS
            ran = time.monotonic()
            await chain.merge()
            merged = time.monotonic()
            assert (await chain.state()).tally.done == len(files_on(world.repo)) == SPECS
            histories = await world.histories(chain)
        finally:
            stack.down()
    print(
        f"\n{SPECS} specs in {ran - began:.0f} s and {len(histories)} histories; merged in {merged - ran:.0f} s"
    )
