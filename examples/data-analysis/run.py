"""Plans an analysis of ./data, runs the plan, and prints the result. The model is scripted, so it needs no key."""

import asyncio
import tempfile
from pathlib import Path

from towpath.testing import LocalStack, ScriptedModel, call, make_repo, say

DATA = Path(__file__).with_name("data").resolve()
ANALYSIS = f'''\
import csv
from collections import Counter
from decimal import Decimal

revenue = Counter()
for order in {{tuple(row.items()) for row in csv.DictReader(open("{DATA}/orders.csv"))}}:
    order = dict(order)
    if order["returned"] == "no":
        revenue[order["region"].lower()] += Decimal(order["amount"] or 0)
with open("revenue.csv", "w") as file:
    csv.writer(file, lineterminator="\\n").writerows([("region", "revenue"), *sorted(revenue.items())])
'''


def submit(*packages: str):
    step = {
        "id": "revenue",
        "title": "Sum revenue by region",
        "goal": "Drop the duplicate order and returns, fold the case of region, and write revenue.csv.",
        "acceptance_criteria": ["revenue.csv has one row for each of the three regions"],
        "checks": ["test $(wc -l < revenue.csv) = 4"],
        "claims": ["orders.csv", "dictionary.md"],
        "packages": list(packages),
        "resources": {"cpu": 1, "memory_gb": 1},
    }
    return call("submit_plan", plan={"title": "Revenue by region", "summary": "One query.", "steps": [step]})


async def main(stack: LocalStack, folder: Path) -> None:
    model = stack.model
    # The first plan names a package that is not installed, and is sent back.
    model.on(
        "## Goal",
        call("read_file", path="dictionary.md"),
        submit("pandass"),
        submit(),
    )
    write = call("write_file", path="revenue.py", content=ANALYSIS) + call(
        "bash", command="python3 revenue.py"
    )
    model.on("Sum revenue by region", write, say("Done."))
    async with await stack.connect() as tp:
        planner = await (await tp.plans.new("What is the revenue of each region?", data=DATA)).wait()
        print(
            "The profile found:",
            *(line for line in model.requests[0].prompt.split("\n") if "concern" in line),
            sep="\n",
        )
        print("\nThe first plan got:", model.requests[2].results[-1], sep="\n")
        run = await tp.plans.run(planner.plan_id, repo=make_repo(folder / "analysis", {}))
        print(f"\n{(await run.wait()).summary}\n{await run.diff()}")


if __name__ == "__main__":
    worker = {"TOWPATH_READABLE": str(DATA)}
    with (
        tempfile.TemporaryDirectory() as scratch,
        ScriptedModel() as model,
        LocalStack(Path(scratch), model, worker) as stack,
    ):
        asyncio.run(main(stack, Path(scratch)))
