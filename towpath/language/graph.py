"""A pipeline as a graph: what can be reached, whether it can end, and whether it can end unverified."""

from collections.abc import Mapping

from towpath.contracts.pipeline.base_step import SUCCESSES
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.steps import (
    Step,
)
from towpath.contracts.roles import Role
from towpath.contracts.run.routing import END, target
from towpath.language.shape import BROKEN


def edges(pipeline: Pipeline, block: list[Step], step: Step) -> dict[str, str]:
    """Where each outcome that does not fail the scope leads."""
    outcomes = pipeline.outcomes(step) if step.enabled else ["skipped"]
    if step.description == BROKEN:
        outcomes = [*outcomes, *step.routes]
    return {outcome: to for outcome in outcomes if (to := target(block, step, outcome))}


def reachable(pipeline: Pipeline, block: list[Step]) -> set[str]:
    """Find the steps that a route leads to. Disabled steps count, so turning one off leaves the file valid."""
    steps = {step.id: step for step in block}
    seen = set()
    todo = [block[0].id]
    while todo:
        name = todo.pop()
        if name not in seen:
            seen.add(name)
            step = steps.get(name)
            if step:
                todo += [
                    *edges(pipeline, block, step).values(),
                    *edges(pipeline, block, step.but(enabled=True)).values(),
                ]
                todo += step.routes.values()
    return seen


def trapped(pipeline: Pipeline, block: list[Step]) -> list[str]:
    """Steps from which no route leads to an end."""
    names = {step.id for step in block}
    onward = {step.id: set(edges(pipeline, block, step).values()) for step in block}
    free = {to for some in onward.values() for to in some if to not in names}
    while freed := {name for name, some in onward.items() if name not in free and some & free}:
        free |= freed
    return [step.id for step in block if step.id not in free]


class Verification:
    """Follows every route, knowing the last step that wrote since a check passed."""

    def __init__(self, pipeline: Pipeline, roles: Mapping[str, Role]) -> None:
        self._pipeline = pipeline
        self._roles = roles
        self._known: dict[tuple[int, bool], dict[tuple[str, bool], str]] = {}

    def unchecked_writer(self) -> str | None:
        return self._endings(self._pipeline.steps, False).get(("ok", True))

    def _endings(self, block: list[Step], dirty: bool) -> dict[tuple[str, bool], str]:
        """Give each way to leave a block, as its outcome and whether it has unchecked changes, with their writer."""
        if (id(block), dirty) in self._known:
            return self._known[id(block), dirty]
        steps = {step.id: step for step in block}
        seen = set()
        endings = {}
        todo = [(block[0].id, dirty, "")]
        while todo:
            name, before, writer = todo.pop()
            if (name, before) in seen or name not in steps:
                continue
            seen.add((name, before))
            step = steps[name]
            for outcome, to in edges(self._pipeline, block, step).items():
                after, blamed = self._after(step, outcome, before)
                if to == END:
                    own = outcome if step.ends_scope and outcome != "skipped" else "ok"
                    endings[own, after] = blamed or writer
                todo.append((to, after, blamed or writer))
        self._known[id(block), dirty] = endings
        return endings

    def _after(self, step: Step, outcome: str, dirty: bool) -> tuple[bool, str]:
        if outcome == "skipped":
            return dirty, ""
        if step.certifies(outcome):
            return False, ""
        if self._pipeline.component_of(step) and outcome != "error":
            writer = self._endings(self._pipeline.inner_steps(step), dirty).get((outcome, True))
            return writer is not None, writer or ""
        # A check inside a branch has not seen the merge.
        return (True, step.id) if self._writes(step) else (dirty, "")

    def _writes(self, step: Step) -> bool:
        inner = self._pipeline.inner_steps(step)
        return step.enabled and (step.writes_source(self._roles) or any(map(self._writes, inner)))


def essential(pipeline: Pipeline, roles: Mapping[str, Role], step: Step) -> str | None:
    """Why no estimate may skip the step. Of a component, only what it does when all goes well counts."""
    reason = step.why_essential(roles)
    if reason:
        return reason
    block = pipeline.inner_steps(step)
    steps = {sibling.id: sibling for sibling in block}
    todo = [sibling.id for sibling in block[:1]]
    while todo:
        inner = steps.pop(todo.pop(), None)
        if inner:
            if inner.enabled and (why := essential(pipeline, roles, inner)):
                return f'holds "{inner.id}", which {why}'
            todo += [
                to
                for outcome, to in edges(pipeline, block, inner).items()
                if outcome in (*SUCCESSES, "false")
            ]
    return None


def mermaid(pipeline: Pipeline) -> str:
    """Draw the pipeline. Only ids and outcomes go in, and they hold no character that is special in Mermaid."""
    lines = ["flowchart TD"]
    numbers = {path: f"s{number}" for number, (path, _) in enumerate(pipeline.walk())}

    def draw(path: str, indent: str) -> None:
        block = pipeline.block(path)
        finish = f"{numbers.get(path, 'top')}_end"
        nodes = {step.id: numbers[f"{path}/{step.id}".removeprefix("/")] for step in block}
        for step in block:
            label = f'"{step.id} ({step.kind})"'
            if pipeline.inner_steps(step):
                lines.append(f"{indent}subgraph {nodes[step.id]}[{label}]")
                draw(f"{path}/{step.id}".removeprefix("/"), indent + "  ")
                lines.append(f"{indent}end")
            else:
                lines.append(f"{indent}{nodes[step.id]}[{label}]")
        lines.append(f'{indent}{finish}(("end"))')
        for step in block:
            for outcome, to in edges(pipeline, block, step).items():
                arrow = "-->" if outcome == "ok" else f'-->|"{outcome}"|'
                lines.append(f"{indent}{nodes[step.id]} {arrow} {nodes.get(to, finish)}")

    draw("", "  ")
    return "\n".join(lines)
