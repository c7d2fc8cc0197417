"""A plan as text, as a graph, as a chain file, and against its parent."""

import difflib
import json
import textwrap

from towpath.contracts.plans import Plan, PlanStep, Resources, StoredPlan
from towpath.contracts.text import preview


def task_of(plan: Plan, step: PlanStep) -> str:
    """All that the step's agent is told."""
    parts = [
        step.title,
        step.goal,
        "It is done when:\n" + "\n".join(f"- {one}" for one in step.acceptance_criteria),
    ]
    files = [claim.rpartition("@")[0] for claim in step.claims if "@" in claim]
    if files:
        parts.append(f"It rests on: {', '.join(files)}")
    if step.packages:
        parts.append(f"Packages: {', '.join(step.packages)}")
    return "\n\n".join(
        [*parts, f'This is one step of the plan "{plan.title}". Do only this step.\n{plan.summary}']
    )


def as_text(plan: Plan) -> str:
    parts = [plan.title, plan.summary]
    for step in plan.steps:
        resources = step.resources.model_dump(exclude_defaults=True) if step.resources != Resources() else {}
        facts = {
            "after": step.depends_on,
            "template": [step.template] if step.template else [],
            "role": [step.role] if step.role else [],
            "packages": step.packages,
            "resources": [f"{name} {amount:g}" for name, amount in resources.items()],
        }
        lines = [step.goal, *(f"{name}: {', '.join(values)}" for name, values in facts.items() if values)]
        for name, values in (
            ("done when", step.acceptance_criteria),
            ("check", step.checks),
            ("rests on", step.claims),
        ):
            lines += [f"{name}: {value}" for value in values]
        parts.append(f"{step.id}: {step.title}\n" + textwrap.indent("\n".join(lines), "  "))
    return "\n\n".join(parts)


def as_blueprint(plan: Plan) -> str:
    assert plan.blueprint
    blueprint = plan.blueprint
    specs = [f"{step.id}: {step.title}" for step in plan.steps]
    lists = {
        "Stack": blueprint.stack,
        "Assumptions": blueprint.assumptions,
        "Milestones": blueprint.milestones,
    }
    lists |= {"The first milestone": specs, "Setup and checks": [*blueprint.setup, *blueprint.checks]}
    sections = [
        f"## {title}\n\n" + "\n".join(f"- {item}" for item in items)
        for title, items in lists.items()
        if items
    ]
    return "\n\n".join([f"# {plan.title}", blueprint.product, *sections])


def difference(parent: StoredPlan, revision: StoredPlan) -> str:
    before = as_text(parent.plan).split("\n")
    after = as_text(revision.plan).split("\n")
    return "\n".join(difflib.unified_diff(before, after, parent.id, revision.id, lineterm=""))


def as_mermaid(plan: Plan) -> str:
    def escaped(text: str) -> str:
        return "".join(one if one.isalnum() or one in " .,:-" else f"#{ord(one)};" for one in text)

    nodes = {step.id: f"s{number}" for number, step in enumerate(plan.steps)}
    lines = [f'  {nodes[step.id]}["{escaped(f"{step.id}: {step.title}")}"]' for step in plan.steps]
    lines += [f"  {nodes[need]} --> {nodes[step.id]}" for step in plan.steps for need in step.depends_on]
    return "\n".join(["flowchart TD", *lines])


def milestone_of(plan: Plan) -> str:
    """Name the plan's milestone. A chain gets the same name whether it starts from the plan or from its file."""
    return preview(plan.title)


def as_chain(plan: Plan, stored: StoredPlan | None = None) -> str:
    """Write the plan as a chain file. From `stored`, each task also gets the goal and what people said."""
    lines = ["version: 1", f"milestone: {json.dumps(milestone_of(plan))}", "pipeline: fix", "specs:"]
    for order, step in enumerate(plan.steps, 1):
        task = task_of(plan, step)
        if stored:
            task += f"\n\nThe plan's goal: {stored.goal}"
            for statement in stored.statements:
                task += "\n\n" + "\n".join(
                    filter(None, ("The plan's owner said:", statement.about, statement.text))
                )
        plain = all(line.isprintable() for line in task.split("\n")) and not task[0].isspace()
        lines += [
            f"  - id: {json.dumps(step.id)}",
            f"    order: {order}",
            f"    needs: {json.dumps(step.depends_on)}",
        ]
        if step.template:
            lines.append(f"    pipeline: {json.dumps(step.template)}")
        if step.checks:
            lines.append(f"    checks: {json.dumps(step.checks)}")
        lines.append(f"    acceptance_criteria: {json.dumps(step.acceptance_criteria)}")
        lines.append("    task: " + ("|-\n" + textwrap.indent(task, " " * 6) if plain else json.dumps(task)))
    return "\n".join(lines)
