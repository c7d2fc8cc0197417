"""What the catalog's tests share: its examples, and a way to script a role."""

from pathlib import Path

from towpath import catalog
from towpath.testing import call, say

EXAMPLES = Path(__file__).parents[2] / "examples/catalog"
EDIT = call("bash", command="echo more >> a.txt"), say("done")


def bash(command):
    return call("bash", command=command)


def submit(**output):
    return call("submit", output=output)


def estimate(complexity=0.1, risk=0.1, impact=0.1):
    return submit(complexity=complexity, risk=risk, impact=impact, reason="as read")


def rated(rating, *severities):
    return submit(
        rating=rating,
        summary="judged",
        comments=[{"severity": one, "text": "SAY MORE"} for one in severities],
    )


def report(result="pass", verdicts=1):
    outcomes = [{"scenario": "empty input", "result": result, "observed": "IT CRASHED"}]
    requirements = [{"requirement": "r", "verdict": "met", "evidence": "ran it"}] * verdicts
    return submit(summary="tried", outcomes=outcomes, concerns=[], requirements=requirements)


def play(world, role, *lines):
    world.model.on(catalog.prompt(role), *lines)


def plays_implement(world):
    spec = call("write_file", path=".towpath/spec/spec.md", content="THE SPEC: change `src/lib.py`.\n")
    play(world, "architect", spec, submit(title="OLD TITLE", criteria=["c"]))
    play(world, "coder", bash("date +%N >> src/lib.py"), say("done"))
    play(world, "reviewer", approval_of("c"), approval_of("the new request", "c"))


def approval_of(*criteria):
    verdicts = [{"criterion": one, "met": True, "evidence": "ran it"} for one in criteria]
    return submit(verdict="approve", rating=1, summary="fine", comments=[], criteria=verdicts)


def asked(world, role):
    """The first request of each of the role's conversations."""
    return [one for one in world.model.requests if one.turn == 1 and catalog.prompt(role) in one.system]


async def start(world, example, **options):
    world.run = await world.start(EXAMPLES / f"{example}.yaml", **{"checks": ["true"]} | options)
    return world.run


async def choice(world):
    (wait,) = (await world.settled(world.run, "waiting")).waiting
    return wait


def top(state):
    return [f"{one.id} {one.outcome}" for one in state.attempts if not one.scope]
