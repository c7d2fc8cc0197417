"""Settings that could have no effect. Whoever wrote one expects something that will not happen."""

from collections.abc import Iterator, Mapping

from towpath.contracts.pipeline.steps import Scratch, Step
from towpath.contracts.roles import Role


def idle_settings(step: Step, roles: Mapping[str, Role]) -> Iterator[tuple[str, str]]:
    """Give each idle setting with the reason: first those of the step's kind, then those of any step."""
    yield from step.idle_settings(roles)
    if isinstance(step, Scratch) and step.must_store and step.store is None:
        yield "must_store", "the step has no `store`"
    if step.max_rounds is not None and not step.routes and not step.rounds_are_chosen:
        yield "max_rounds", "`next` sends no work back"
    if step.retain and not step.acquires:
        yield "retain", "it acquires nothing"
    gate = step.applies
    if gate and not gate.minimums and (gate.unestimated == "skip" or not gate.work):
        yield "applies", "it gives no minimum"
