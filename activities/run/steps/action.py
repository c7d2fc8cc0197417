"""Steps in which the worker itself acts, with its own credentials. Each may be done again harmlessly."""

from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError

from towpath import catalog
from towpath.activities.delivery.forge import ci_checks, comments
from towpath.activities.delivery.forge.github import Forge
from towpath.activities.delivery.publish import final_change, publish
from towpath.activities.run.context import Next, Visit
from towpath.activities.runtime.file_stores import FileStore
from towpath.contracts.errors import InvalidInput, Refused, explain
from towpath.contracts.pipeline import actions
from towpath.contracts.pipeline.steps import ActionStep
from towpath.contracts.run import failure_signatures
from towpath.contracts.run.journal import Detail
from towpath.contracts.text import clip, counted, listing

_PATIENCE = 2 * 3600
_SECOND_LOOK = 15


async def action(visit: Visit, step: ActionStep) -> Next:
    try:
        given = actions.ARGUMENTS[step.do].model_validate(await visit.fill(step.inputs))
    except ValidationError as invalid:
        raise InvalidInput(f"{step.do}: {explain(invalid)}") from None
    try:
        match given:
            case actions.Checks():
                return await _checks(visit, given, _PATIENCE if step.timeout is None else step.timeout)
            case actions.Comment():
                return await _comment(visit, given)
            case actions.FileIssues():
                since, family = visit.sight.position.started_at, visit.facts.family
                urls = await comments.file_issues(await _forge(visit), given.issues, family, since)
                return visit.result("ok", f"filed {listing(urls)}", Detail(output={"urls": list(urls)}))
            case actions.KeepFiles():
                return await _keep(visit, given)
        return await _publish(visit)
    except Refused as refusal:
        if refusal.code != "no_forge":
            raise
        return visit.result("unavailable", refusal.message)


async def _forge(visit: Visit) -> Forge:
    return await Forge.of(visit.host.policy, visit.definition.source.repo)


async def _publish(visit: Visit) -> Next:
    mode = visit.sight.position.origin.mode
    if mode not in ("pr", "auto"):
        return visit.result("unavailable", f"a {mode} delivery pushes nothing; --deliver pr or auto does")
    if visit.definition.source.members or visit.definition.source.branch is None:
        return visit.result("unavailable", "it takes a run on one repository that started from a branch")
    if (delivery := await publish(visit.sight, await _forge(visit), visit.workspace)) is None:
        return visit.result("unavailable", "nothing has changed")
    assert delivery.pull_request
    output: Any = {
        "commit": delivery.commit,
        "url": delivery.pull_request.url,
        "number": delivery.pull_request.number,
    }
    return visit.result(
        "ok", f"{delivery.commit[:10]} is on {output['url']}", Detail(output=output), published=delivery
    )


async def _checks(visit: Visit, given: actions.Checks, patience: float) -> Next:
    sight, before = visit.sight, visit.attempt.wait
    published = sight.published()
    if published is None or (
        before is None and await final_change(sight, visit.workspace) != published.commit
    ):
        return visit.failure(
            "not_published", "these files are on no pull request; a publish action must come first"
        )
    found = await ci_checks.on(await _forge(visit), published.commit)
    standing, summary = ci_checks.judge(found, given.required)
    # Checks are registered one by one, so a pass counts only when a second look finds the same.
    if standing == "pending" or (standing == "passed" and (before is None or before.summary != summary)):
        waited = (datetime.now(UTC) - before.since).total_seconds() if before else 0
        if standing == "pending" and patience and waited >= patience:
            return visit.failure("timeout", f"after {patience:g} s, {summary}")
        poll = visit.host.policy.pull_poll
        return visit.sleep(poll if standing == "pending" else min(poll, _SECOND_LOOK), summary)
    failed = [one for one in found if one.state == "failed"]
    report = "\n\n".join([await ci_checks.explain(await _forge(visit), one) for one in failed[:10]])
    detail = Detail(
        output={"commit": published.commit, "checks": {one.name: one.state for one in found}},
        feedback=catalog.note("ci_failed", report=clip(report, 30_000)) if failed else "",
    )
    evidence = visit.evidence("check", not failed, summary)
    fingerprint = failure_signatures.fingerprint(report) if failed else ""
    return visit.result(
        "fail" if failed else "ok", summary, detail, evidence=evidence, fingerprint=fingerprint, binding=True
    )


async def _comment(visit: Visit, given: actions.Comment) -> Next:
    if reviewed := visit.definition.pull:
        number, commit = reviewed.number, reviewed.head
    elif (own := visit.sight.published()) and own.pull_request:
        number, commit = own.pull_request.number, own.commit
    else:
        return visit.result("unavailable", "the run has no pull request")
    urls = await comments.comment(await _forge(visit), number, commit, given.comments)
    return visit.result(
        "ok", f"{counted(len(urls), 'comment')} on #{number}", Detail(output={"urls": list(urls)})
    )


async def _keep(visit: Visit, given: actions.KeepFiles) -> Next:
    kept = [
        await FileStore(visit.host.policy, file.store).keep(file, group.folder)
        for group in given.groups
        for file in group.files
    ]
    return visit.result("ok", f"kept {listing(file.location for file in kept)}", Detail(files=kept))
