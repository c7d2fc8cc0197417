"""Steps that wait for a person."""

from datetime import UTC, datetime, timedelta

from towpath import catalog
from towpath.activities.run.context import Next, Visit
from towpath.contracts.pipeline.steps import ApprovalStep, QuestionStep
from towpath.contracts.roles import Timers
from towpath.contracts.run.journal import Detail


async def approval(visit: Visit, step: ApprovalStep) -> Next:
    wait, decision = visit.attempt.wait, visit.attempt.decision
    if wait is None or decision is None:
        people = {"approvers": step.approvers, "quorum": step.quorum, "until": deadline(step)}
        return await visit.wait(
            "approval",
            await visit.render(step.prompt),
            ["approve", "request-changes", "reject"],
            None,
            **people,
        )
    if decision.action == "expire":
        return visit.failure("timeout", f"nobody decided within {step.timeout:g} s")
    by = decision.by or "someone"
    outcome, said = {
        "approve": ("ok", f"approved by {', '.join(wait.approved_by)}"),
        "reject": ("rejected", f"rejected by {by}"),
        "request-changes": ("changes", f"{by} asked for changes"),
    }[decision.action]
    summary = f"{said}: {decision.text}" if decision.text else said
    feedback = catalog.note("changes_requested", by=by, text=decision.text) if outcome != "ok" else ""
    detail = Detail(output={"by": decision.by, "text": decision.text}, feedback=feedback)
    return visit.result(
        outcome, summary, detail, evidence=visit.evidence("approval", outcome == "ok", summary), binding=True
    )


async def question(visit: Visit, step: QuestionStep) -> Next:
    decision = visit.attempt.decision
    if decision is None:
        choices = {"options": step.options, "only_options": bool(step.options), "until": deadline(step)}
        return await visit.wait("question", await visit.render(step.prompt), ["answer"], None, **choices)
    if decision.action == "expire":
        return visit.failure("timeout", f"nobody answered within {step.timeout:g} s")
    return visit.result("ok", decision.text, Detail(output={"answer": decision.text, "by": decision.by}))


def deadline(step: Timers) -> datetime | None:
    """Only the step's own timeout: one meant for agents and commands must not hurry a person."""
    return datetime.now(UTC) + timedelta(seconds=step.timeout) if step.timeout else None
