"""What steps provide, hold and need: on every way through a block, a step must find what it needs."""

from collections.abc import Iterator

from towpath.contracts.pipeline.base_step import SUCCESSES
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.steps import MapStep, Step
from towpath.language.graph import edges

Flaw = tuple[str, str, str, str]
"""A step's path, a code, a message and advice."""


def flaws(pipeline: Pipeline) -> Iterator[Flaw]:
    steps = dict(pipeline.walk())
    for parent in ("", *(path for path, step in steps.items() if pipeline.inner_steps(step))):
        block = pipeline.block(parent)
        for step in block:
            path = f"{parent}/{step.id}".removeprefix("/")
            yield from ((path, *flaw) for flaw in _pairing(pipeline, block, step))
    for path, step in steps.items():
        for name in [*step.needs, *filter(None, [step.releases])] if step.enabled else ():
            states = _states(pipeline, path, name)
            if "absent" in states:
                message = f'step "{step.id}" can be reached before any step provides or acquires "{name}"'
                yield path, "before_acquired", message, "move it after that step"
            elif "released" in states and name in step.needs:
                message = f'step "{step.id}" can be reached after "{name}" is released'
                yield path, "after_released", message, "move it before the release"


def _pairing(pipeline: Pipeline, block: list[Step], step: Step) -> Iterator[tuple[str, str, str]]:
    released = any(sibling.enabled and sibling.releases == step.acquires for sibling in block)
    if step.acquires and step.enabled and released == step.retain:
        if released:
            yield "retained_and_released", f'"{step.acquires}" is both retained and released', "keep one"
        else:
            advice = "add a step that releases it, such as the `dispose` component, or say `retain: true`"
            yield "never_released", f'nothing beside step "{step.id}" releases "{step.acquires}"', advice
    if step.releases and not any(sibling.acquires == step.releases for sibling in block):
        yield (
            "before_acquired",
            f'nothing beside step "{step.id}" acquires "{step.releases}"',
            "move it there",
        )
    if step.releases and (kind := _attended(pipeline, step)):
        message = f"a release also runs while a run is being cancelled, so it can hold no {kind} step"
        yield "invalid_value", message, "use shell steps"
    if step.releases and (step.when or step.applies):
        yield "invalid_value", "a release cannot be conditional", "it is skipped if nothing was acquired"


def _attended(pipeline: Pipeline, step: Step) -> str | None:
    if not step.allowed_in_release:
        return step.kind
    return next(filter(None, (_attended(pipeline, one) for one in pipeline.inner_steps(step))), None)


def _gives(pipeline: Pipeline, step: Step, name: str) -> bool:
    inner = [] if isinstance(step, MapStep) else pipeline.inner_steps(step)
    own = name in (step.provides, step.acquires)
    return step.enabled and (own or any(_gives(pipeline, one, name) for one in inner))


def _states(pipeline: Pipeline, path: str, name: str) -> set[str]:
    """Find the states that the resource `name` can be in when the step begins, if its provider is not skipped."""
    parent, _, own = path.rpartition("/")
    block = pipeline.block(parent)
    seen = set[tuple[str, str]]()
    steps = {step.id: step for step in block}
    todo = [(block[0].id, state) for state in (_states(pipeline, parent, name) if parent else {"absent"})]
    while todo:
        at, state = todo.pop()
        if at in steps and (at, state) not in seen:
            seen.add((at, state))
            step = steps[at]
            for outcome, to in edges(pipeline, block, step).items():
                # Even a failed acquisition may be released.
                gave = _gives(pipeline, step, name) and (outcome in SUCCESSES or steps[own].releases == name)
                todo.append((to, "held" if gave else "released" if step.releases == name else state))
    return {state for at, state in seen if at == own}
