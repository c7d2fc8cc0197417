import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.plans import planned, step, submit
from towpath.testing import call

EXAMPLE = Path(__file__).parents[3] / "examples/data-analysis"


@pytest.mark.journey
async def test_a_planner_sees_the_start_of_each_file_and_no_hidden_or_linked_one(world):
    (data := world.folder / "data").mkdir()
    (data / "big.csv").write_text("n\n" + "".join(f"{n}\n" for n in range(100_000)))
    (data / ".env").write_text("SECRET")
    (data / "link.txt").symlink_to(data / ".env")
    state = await planned(
        world, call("list_files") + call("search", pattern="goes on"), submit(step("a")), data=data
    )
    assert "big.csv: 100,000 rows" in world.prompts()[0]
    listed, found = world.model.requests[1].results
    assert listed == "big.csv" and "The file goes on" in found
    assert (await world.client.plans.get(state.plan_id)).subject == "data"


def test_the_worked_example_runs():
    shown = subprocess.run([sys.executable, EXAMPLE / "run.py"], capture_output=True, text=True).stdout
    for line in (
        "1 rows are duplicates",
        "leading zeros",
        "differ only in case",
        "unknown_package",
        "+north,196.25",
        "+west,352.25",
    ):
        assert line in shown
