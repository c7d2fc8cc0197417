"""Settings that could have no effect. Whoever wrote one expects something that will not happen."""

from collections.abc import Iterator

from towpath.contracts.pipeline.steps import AgentStep, ApprovalStep, ChoiceStep, EndStep, QuestionStep, Step
from towpath.contracts.roles import Role

_INSTANT = ("condition", "set", "end")


def idle_settings(step: Step, role: Role | None) -> Iterator[tuple[str, str]]:
    if step.kind in _INSTANT:
        for key in ("timeout", "idle_timeout", "retries"):
            if getattr(step, key):
                yield key, f"a {step.kind} step is instant, and gives the same result every time"
    if isinstance(step, ApprovalStep | QuestionStep | ChoiceStep) and step.idle_timeout:
        yield "idle_timeout", "a wait has no output; `timeout` limits it"
    if isinstance(step, EndStep) and step.routes.keys() - {"skipped", "error"}:
        yield "next", "nothing follows an end"
    if step.max_rounds is not None and not step.routes and not isinstance(step, ApprovalStep):
        yield "max_rounds", "`next` sends no work back"
    if step.retain and not step.acquires:
        yield "retain", "it acquires nothing"
    if (
        step.applies
        and not step.applies.minimums
        and (step.applies.unestimated == "skip" or not step.applies.work)
    ):
        yield "applies", "it gives no minimum"
    if isinstance(step, ChoiceStep) and set(step.with_text) - set(step.verbs):
        yield "with_text", "it names what is none of the `verbs`"
    if isinstance(step, AgentStep) and role:
        if step.feedback and not step.outcomes:
            yield "feedback", "it is given only after one of `outcomes`"
        if step.verdict and not step.outcomes:
            yield "verdict", "with no `outcomes` it could never reject"
        if role.escalate_to and not (step.output or role.output):
            yield "role", "its `escalate_to` repairs an output, and there is no `output` schema"
