"""Judging what an agent handed in: whether it is complete, and which outcome it has."""

import contextlib
import itertools
import json

from pydantic import JsonValue, ValidationError

from towpath import catalog
from towpath.activities.agent.pinned import pin
from towpath.activities.agent.provider import messages
from towpath.activities.run.context import NextEntry, RunContext, StepContext
from towpath.activities.run.weakened_tests import is_check_setting, is_test
from towpath.activities.steps import losses
from towpath.activities.steps.formatting import format_the_change
from towpath.activities.steps.must_store import missing_kinds
from towpath.activities.workspace.git import trees
from towpath.contracts.commit_messages import without_proposal
from towpath.contracts.errors import InvalidInput
from towpath.contracts.pipeline.steps import AgentStep
from towpath.contracts.run.agent import Cursor, Stop
from towpath.contracts.run.journal import AgentReady, AgentReturned, Detail, Result
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.state import Remark
from towpath.contracts.text import clip, encodable, listing, preview
from towpath.language import templates

_BINDING = ("blocked", "blocker")
_FILES_IN_STATE = 10
_TESTS = 1000
_SEVERITIES = ("blocker", "major", "minor", "nit")
_REMARKS = 25
_REMARKS_LENGTH = 10_000
_TRIES = 3
"""How often an agent may hand in a result, before an incomplete one fails its attempt."""


async def texts_of(run: RunContext, scope: str, setting: list[str] | str) -> list[str]:
    """Give a setting that is a list of texts, or an expression for one."""
    if not isinstance(setting, str):
        return setting
    value = await run.template(templates.evaluate, setting, await run.values(scope, ()))
    if not isinstance(value, list):
        raise InvalidInput(f"`{preview(setting)}` must give a list", "template_error")
    return [item if isinstance(item, str) else json.dumps(item, ensure_ascii=False) for item in value]


async def criteria_of(context: StepContext, step: AgentStep) -> list[str]:
    """Give what the step must judge. In a follow-up, the new request comes first."""
    criteria = await texts_of(context.run, context.scope, step.criteria)
    follow_up = context.run.journal.follow_up
    if criteria and follow_up:
        return [catalog.note("follow_up_criterion", text=clip(follow_up, 2000)), *criteria]
    return criteria


async def finish_attempt(context: StepContext, step: AgentStep, stop: Stop) -> NextEntry:
    """Give the attempt's result, or send the agent back to complete it in the same conversation."""
    ready = context.attempt.agent
    cursor = context.attempt.cursor
    assert ready and cursor
    output = (await context.run.scopes.detail(stop.output)).output
    lacks = await _missing_files(context, step, cursor) + await _missing_verdicts(context, step, output)
    lacks += await _missing_kinds(context, step, cursor)
    if not lacks:
        return await _with_losses_settled(context, step, stop, cursor, output)
    stops = [
        entry.stop
        for entry in context.run.journal.entries
        if isinstance(entry, AgentReturned) and entry.attempt == context.attempt.id
    ]
    handed_in = sum(earlier is not None and earlier.kind == "done" for earlier in stops)
    if handed_in - cursor.asked_of_losses >= _TRIES:
        return context.failure("invalid_output", f"the result is still incomplete: {'; '.join(lacks)}")
    return _sent_back(context, cursor, catalog.note("incomplete", lacks="; ".join(lacks)))


def _sent_back(context: StepContext, cursor: Cursor, text: str) -> AgentReady:
    assert context.attempt.agent
    head = context.facts.message(cursor.head, messages.user(text))
    return context.attempt.agent.but(cursor=cursor.but(head=head, repeats=0))


async def _with_losses_settled(
    context: StepContext, step: AgentStep, stop: Stop, cursor: Cursor, output: JsonValue
) -> NextEntry:
    """Give the result only once nothing that the agent made would be lost without anyone's say."""
    if context.path not in context.definition.writers or step.drops_changes or context.run.kind.why_no_branch:
        return await _result(context, step, stop, cursor, output, [])
    decision = context.attempt.decision
    if decision and decision.action == "request-changes":
        said = catalog.note("changes_requested", by=decision.by or "someone", text=decision.text)
        cursor = await pin(context.worker.store, context.facts, cursor.with_limits_reset(), said)
        return _sent_back(context, cursor, said)
    lost = await losses.losses_of(context, cursor, output)
    if not lost.paths:
        return await _result(context, step, stop, cursor, output, lost.built)
    if not cursor.asked_of_losses:
        return _sent_back(context, cursor.but(asked_of_losses=True), losses.question_for_the_agent(lost))
    if context.definition.unattended:
        return context.failure("work_left_out", f"files will not be delivered, {'; '.join(lost.reasons)}")
    if decision is None or decision.action != "answer":
        return await losses.wait_for_a_person(context, lost)
    left = lost.paths
    if decision.text == losses.TAKE:
        context.workspace = await losses.with_them_taken(context, lost)
        left = left[len(lost.ignored) :]
    if left:
        context.notices.append(f"{decision.by or 'a person'} chose to go on without {listing(left)}")
    return await _result(context, step, stop, cursor, output, [*lost.built, *left])


async def _missing_files(context: StepContext, step: AgentStep, cursor: Cursor) -> list[str]:
    if not step.must_write:
        return []
    snapshots = context.run.snapshots
    snapshot = snapshot_of(cursor.workspace)
    await snapshots.ensure(snapshot)
    missing = []
    for template in step.must_write:
        path = await context.render(template)
        content = await snapshots.git.run("cat-file", "blob", f"{snapshot.tree}:{path}", limit=4096)
        if not content.stdout.strip():
            missing.append(f"{preview(path)} is missing or empty")
    return missing


async def _missing_kinds(context: StepContext, step: AgentStep, cursor: Cursor) -> list[str]:
    kinds = await texts_of(context.run, context.scope, step.must_store)
    if not kinds:
        return []
    async with context.directories.open("agent", cursor.workspace) as checkout:
        return await missing_kinds(checkout.directory.worktree.folder, kinds)


async def _missing_verdicts(context: StepContext, step: AgentStep, output: JsonValue) -> list[str]:
    criteria = set(await criteria_of(context, step))
    verdicts = output.get("criteria") if isinstance(output, dict) else None
    judged = set()
    for verdict in verdicts if isinstance(verdicts, list) else ():
        # The same verdict given three times judges one criterion.
        judged.add(json.dumps(verdict.get("criterion", verdict) if isinstance(verdict, dict) else verdict))
    if len(judged) >= len(criteria):
        return []
    return [f"`criteria` has a verdict on {len(judged)} of the {len(criteria)} acceptance criteria"]


async def _result(
    context: StepContext, step: AgentStep, stop: Stop, cursor: Cursor, output: JsonValue, left: list[str]
) -> Result:
    outcome = "ok"
    for name, test in step.outcomes.items():
        if await context.evaluate(test, output=output):
            outcome = name
            break
    detail = Detail(output=output)
    if outcome != "ok":
        template = "{{ output }}" if step.feedback is None else step.feedback
        detail = detail.but(feedback=await context.render(template, output=output))
    store = await context.file_store(step)
    if store:
        async with context.directories.open("agent", cursor.workspace) as checkout:
            detail = detail.but(files=await store.collect(context.run.id, checkout.directory.worktree.folder))
    if context.path in context.definition.writers:
        if not step.drops_changes:
            detail = detail.but(formatted=await format_the_change(context))
        detail = detail.but(tests=await _tests_written(context), dropped=cursor.dropped, left=left)
    evidence = None
    if step.verdict:
        rating = output.get("rating") if isinstance(output, dict) else None
        evidence = context.evidence(
            "review", outcome == "ok", stop.text, rating if isinstance(rating, int | float) else None
        ).but(files=detail.files[:_FILES_IN_STATE], comments=_remarks(output))
    summary = without_proposal(output) if isinstance(output, str) else ""
    return context.result(
        outcome, summary or stop.text, detail, evidence=evidence, binding=outcome in _BINDING
    )


def _remarks(output: JsonValue) -> list[Remark]:
    """Take a review's comments from its `comments`, in the built-in reviewer's form or as plain texts."""
    comments = output.get("comments") if isinstance(output, dict) else None
    remarks = []
    for comment in comments if isinstance(comments, list) else ():
        with contextlib.suppress(ValidationError):
            remarks.append(Remark.model_validate(comment if isinstance(comment, dict) else {"text": comment}))
    remarks.sort(key=lambda one: _SEVERITIES.index(one.severity) if one.severity in _SEVERITIES else 1)
    if len(remarks) > _REMARKS:
        remarks[_REMARKS:] = [
            Remark(text=f"and {len(remarks) - _REMARKS} more, which `towpath output` shows")
        ]
    length = _REMARKS_LENGTH // max(len(remarks), 1)
    return [
        one.but(text=clip(one.text, length), path=preview(one.path), severity=preview(one.severity, 20))
        for one in remarks
    ]


async def _tests_written(context: StepContext) -> list[str]:
    before = snapshot_of(context.frame.workspace)
    after = snapshot_of(context.workspace)
    if before.tree == after.tree:
        return []
    snapshots = context.run.snapshots
    await snapshots.ensure(before, after)
    changes = await trees.changes(snapshots.git, before.tree, after.tree)
    checks = context.definition.all_checks
    written = (
        item.path
        for item in changes
        if item.old_blob is None or is_test(item.path) or is_check_setting(item.path, checks)
    )
    return [encodable(path) for path in itertools.islice(written, _TESTS)]
