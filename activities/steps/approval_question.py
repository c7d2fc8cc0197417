"""The approval and question steps, which wait for a person."""

from datetime import UTC, datetime, timedelta

from towpath import catalog
from towpath.activities.run.approvals import for_an_approver
from towpath.activities.run.context import NextEntry, StepContext
from towpath.contracts.pipeline.steps import EXPIRED, ApprovalStep, PersonStep, QuestionStep
from towpath.contracts.roles import Timers
from towpath.contracts.run.attempt_ids import name_of
from towpath.contracts.run.journal import Detail, Result
from towpath.contracts.run.people import decisions_in
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.text import clip
from towpath.language.uses import steps_read


async def approval(context: StepContext, step: ApprovalStep) -> NextEntry:
    wait = context.attempt.wait
    decision = context.attempt.decision
    if wait is None or decision is None:
        people = {"approvers": step.approvers, "quorum": step.quorum, "until": deadline(step)}
        return await context.wait(
            "approval",
            "\n\n".join([*await _question(context, step), *await _warnings(context)]),
            ["approve", "request-changes", "reject"],
            None,
            **people,
            **await for_an_approver(context.run, context.scope, context.workspace),
        )
    if decision.action == "expire":
        return expired(context, step, "decided")
    by = decision.by or "someone"
    outcome, said = {
        "approve": ("ok", f"approved by {', '.join(wait.approved_by)}"),
        "reject": ("rejected", f"rejected by {by}"),
        "request-changes": ("changes", f"{by} asked for changes"),
    }[decision.action]
    summary = f"{said}: {decision.text}" if decision.text else said
    feedback = catalog.note("changes_requested", by=by, text=decision.text) if outcome != "ok" else ""
    detail = Detail(output={"by": decision.by, "text": decision.text}, feedback=feedback)
    return context.result(
        outcome,
        summary,
        detail,
        evidence=context.evidence("approval", outcome == "ok", summary),
        binding=True,
    )


async def _question(context: StepContext, step: ApprovalStep) -> list[str]:
    """In a follow-up, a prompt that is made from the steps of the earlier run would name the earlier work."""
    prompt = await context.render(step.prompt)
    follow_up = context.run.journal.follow_up
    if not follow_up:
        return [prompt]
    fresh = {name_of(entry.attempt) for entry in context.run.journal.results_on_this_base()}
    is_stale = steps_read(step) and not steps_read(step) & fresh
    return [f"Deliver the follow-up? It asked: {clip(follow_up, 2000)}", *([] if is_stale else [prompt])]


async def _warnings(context: StepContext) -> list[str]:
    """List what the approver must know, and could miss in the diff."""
    warnings = [
        f"Warning: {text}" for text in await context.run.test_warnings(context.scope, context.workspace)
    ]
    tree = snapshot_of(context.workspace).tree
    for _, wait, decision in decisions_in(context.run.journal.entries):
        if decision.action == "request-changes" and wait.kind == "approval" and wait.tree == tree:
            again = f"these are the same files that {decision.by or 'a person'} sent back at {wait.attempt}"
            context.notices.append(f"{context.attempt.id}: {again}")
            return [f"Warning: {again}; nothing has changed since.", *warnings]
    return warnings


async def question(context: StepContext, step: QuestionStep) -> NextEntry:
    decision = context.attempt.decision
    if decision is None:
        choices = {"options": step.options, "only_options": bool(step.options), "until": deadline(step)}
        return await context.wait("question", await context.render(step.prompt), ["answer"], None, **choices)
    if decision.action == "expire":
        return expired(context, step, "answered")
    return context.result("ok", decision.text, Detail(output={"answer": decision.text, "by": decision.by}))


def deadline(step: Timers) -> datetime | None:
    """Give the wait's deadline. Timeouts are not inherited: one meant for commands must not hurry a person."""
    return datetime.now(UTC) + timedelta(seconds=step.timeout) if step.timeout else None


def expired(context: StepContext, step: PersonStep, verb: str) -> Result:
    summary = f"nobody {verb} within {step.timeout:g} s"
    if step.expiry:
        return context.result(EXPIRED, summary, binding=True)
    return context.failure("timeout", summary)
