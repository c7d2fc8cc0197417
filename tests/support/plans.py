"""What the planner's tests share."""

from towpath.testing import call, say

PLANNER = "You turn a goal into a plan"


def step(name, *needs, **more):
    return {
        "id": name,
        "title": f"Do {name}",
        "goal": f"STEP {name}.",
        "depends_on": list(needs),
        "acceptance_criteria": ["done"],
        **more,
    }


def plan(*steps, title="A plan"):
    return {"title": title, "summary": "In short.", "steps": list(steps)}


def submit(*steps, **more):
    return call("submit_plan", plan=plan(*steps, **more))


async def planned(world, *lines, expect="succeeded", **options):
    """Run a planner that says these lines, and then that it is done."""
    if not world.repo.exists():
        world.commit({"a.txt": "one\n"})
    world.model.on(PLANNER, *lines, say("That is all."))
    world.run = await world.client.plans.new(
        "the goal", **({} if "data" in options else {"repo": world.repo}) | options
    )
    return await world.settled(world.run, expect)
