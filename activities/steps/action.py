"""The action step, in which the worker itself acts with its own credentials. Every action is safe to repeat."""

from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError

from towpath import catalog
from towpath.activities.delivery.publish import is_published, publish
from towpath.activities.forge import ci_checks
from towpath.activities.forge.connect import forge_for
from towpath.activities.forge.protocol import Forge
from towpath.activities.run.context import NextEntry, StepContext
from towpath.activities.runtime.file_stores import FileStore
from towpath.activities.steps.rivals import take
from towpath.contracts.errors import ForgeUnavailable, InvalidInput, Refused, explain
from towpath.contracts.pipeline import actions
from towpath.contracts.pipeline.steps import ActionStep
from towpath.contracts.run import failure_signatures
from towpath.contracts.run.journal import Detail
from towpath.contracts.text import clip, counted, listing

_PATIENCE = 2 * 3600
_SECOND_LOOK = 15


async def action(context: StepContext, step: ActionStep) -> NextEntry:
    try:
        given = actions.ARGUMENTS[step.do].model_validate(await context.fill(step.inputs))
    except ValidationError as invalid:
        raise InvalidInput(f"{step.do}: {explain(invalid)}") from None
    try:
        match given:
            case actions.Checks():
                return await _checks(context, given, _PATIENCE if step.timeout is None else step.timeout)
            case actions.Comment():
                return await _comment(context, given)
            case actions.FileIssues():
                since = context.run.position.started_at
                family = context.facts.family
                forge = await _forge(context)
                urls = await forge.file_issues(given.issues, family, since)
                return context.result("ok", f"filed {listing(urls)}", Detail(output={"urls": list(urls)}))
            case actions.Take():
                return take(context, given.branch)
            case actions.KeepFiles():
                return await _keep(context, given)
        return await _publish(context)
    except Refused as refusal:
        if refusal.code != "no_forge":
            raise
        return context.result("unavailable", refusal.message)


async def _forge(context: StepContext) -> Forge:
    definition = context.definition
    return await forge_for(context.worker.settings, definition.source.repo, definition.commit.pull.upstream)


async def _publish(context: StepContext) -> NextEntry:
    if context.definition.execution:
        return context.result("unavailable", "a step of a plan has no pull request of its own")
    mode = context.run.position.origin.mode
    if mode not in ("pr", "auto"):
        return context.result("unavailable", f"a {mode} delivery pushes nothing; --deliver pr or auto does")
    if context.definition.source.members or context.definition.source.branch is None:
        return context.result("unavailable", "it takes a run on one repository that started from a branch")
    delivery = await publish(context.run, await _forge(context), context.workspace)
    if delivery is None:
        return context.result("unavailable", "nothing has changed")
    assert delivery.pull_request
    output: Any = {
        "commit": delivery.commit,
        "url": delivery.pull_request.url,
        "number": delivery.pull_request.number,
    }
    return context.result(
        "ok", f"{delivery.commit[:10]} is on {output['url']}", Detail(output=output), published=delivery
    )


async def _checks(context: StepContext, given: actions.Checks, patience: float) -> NextEntry:
    run = context.run
    before = context.attempt.wait
    published = run.published()
    if published is None or (before is None and not await is_published(run, context.workspace)):
        return context.failure(
            "not_published", "these files are on no pull request; a publish action must come first"
        )
    poll = context.worker.settings.pull_poll

    def wait_longer(summary: str, pause: float) -> NextEntry:
        waited = (datetime.now(UTC) - before.since).total_seconds() if before else 0
        if patience and waited >= patience:
            return context.failure("timeout", f"after {patience:g} s, {summary}")
        return context.sleep(pause, summary)

    try:
        forge = await _forge(context)
        found = await forge.checks(published.commit)
    except ForgeUnavailable as outage:
        return wait_longer(outage.message, max(poll, outage.seconds))
    standing, summary = ci_checks.summarize(found, given.required)
    if standing == "pending":
        return wait_longer(summary, poll)
    # Checks are registered one by one, so a pass counts only when a second look finds the same.
    if standing == "passed" and (before is None or before.summary != summary):
        return context.sleep(min(poll, _SECOND_LOOK), summary)
    failed = [one for one in found if one.state == "failed"]
    report = await ci_checks.explain(forge, found)
    detail = Detail(
        output={"commit": published.commit, "checks": {one.name: one.state for one in found}},
        feedback=catalog.note("ci_failed", report=clip(report, 30_000)) if failed else "",
    )
    evidence = context.evidence("check", not failed, summary)
    fingerprint = failure_signatures.fingerprint(report) if failed else ""
    return context.result(
        "fail" if failed else "ok", summary, detail, evidence=evidence, fingerprint=fingerprint, binding=True
    )


async def _comment(context: StepContext, given: actions.Comment) -> NextEntry:
    reviewed = context.definition.pull
    if reviewed:
        number = reviewed.number
        commit = reviewed.head
    elif (own := context.run.published()) and own.pull_request:
        number = own.pull_request.number
        commit = own.commit
    else:
        return context.result("unavailable", "the run has no pull request")
    forge = await _forge(context)
    urls = await forge.comment(number, commit, given.comments)
    return context.result(
        "ok", f"{counted(len(urls), 'comment')} on #{number}", Detail(output={"urls": list(urls)})
    )


async def _keep(context: StepContext, given: actions.KeepFiles) -> NextEntry:
    kept = [
        await FileStore(context.worker.settings, file.store).keep(file, group.folder)
        for group in given.groups
        for file in group.files
    ]
    return context.result("ok", f"kept {listing(file.location for file in kept)}", Detail(files=kept))
