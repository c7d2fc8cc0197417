"""`towpath demo --live`: the demo's task on the user's own key, which shows in a minute whether that works."""

import tempfile
from pathlib import Path

import typer

from towpath.cli import render
from towpath.cli.connection import reach
from towpath.cli.demo import TASK, make_project
from towpath.cli.output import show, table, tell
from towpath.client import Client
from towpath.contracts.money import dollars
from towpath.contracts.state import State

_CAP = 1.0
_CAP_OF_THE_FIRST = 0.4


def run_live(as_json: bool) -> None:
    repo = make_project(Path(tempfile.mkdtemp(prefix="towpath-demo-")))
    tell(
        f"This calls your own model, for at most {dollars(_CAP)}. The project, with one failing test: {repo}"
    )

    async def work(client: Client) -> list[State]:
        states = [await _run(client, "fix", repo, _CAP_OF_THE_FIRST)]
        if states[0].status == "succeeded":
            usage = states[0].usage
            spent = _CAP_OF_THE_FIRST if usage.lower_bound else usage.cost_usd or 0
            states.append(await _run(client, "implement", repo, _CAP - spent))
        return states

    states = reach("worker").do(work, narrated=True)
    rows = [["PIPELINE", "RESULT", "TURNS", "COST", "INPUT CACHED", "RUN"]]
    for state in states:
        turns = sum(attempt.turns for attempt in state.attempts)
        cached = f"{state.usage.cached_share or 0:.0%}"
        rows.append(
            [state.pipeline, state.status, str(turns), state.usage.dollars or "unknown", cached, state.id]
        )
    last = states[-1]
    ending = (
        f"See the change with `towpath diff {last.id}`."
        if last.status == "succeeded"
        else render.describe(last, None)
    )
    show({"model": "live", "runs": states}, f"{table(rows)}\n\n{ending}", as_json)
    raise typer.Exit(render.EXIT_CODES[last.status])


async def _run(client: Client, pipeline: str, repo: Path, cap: float) -> State:
    run = await client.start(pipeline, repo=repo, task=TASK, max_cost=cap, unattended=True)
    tell(f"Running {pipeline}; `towpath logs {run.id} -f` follows it.")
    return await run.wait()
