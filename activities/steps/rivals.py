"""A map whose branches are rivals: describing them for whoever chooses, and taking the files of one."""

from pydantic import JsonValue

from towpath.activities.run.context import StepContext
from towpath.activities.workspace.git.deliverable import patch
from towpath.activities.workspace.sandbox.output import as_text
from towpath.contracts import limits
from towpath.contracts.commit_messages import without_proposal
from towpath.contracts.pipeline.steps import MapStep
from towpath.contracts.run.attempt_ids import is_within, path_of, scope_of
from towpath.contracts.run.journal import Branched, Detail, Result
from towpath.contracts.text import clip, preview


async def list_rivals(context: StepContext, step: MapStep, branches: Branched) -> Result:
    run = context.run
    start = (await run.change(context.workspace)).tree
    output: list[JsonValue] = []
    failures = []
    for scope in branches.scopes:
        frame = run.position.frames[scope]
        assert frame.left
        names = await run.scopes.names(scope)
        change = await run.change(frame.workspace)
        diff = await patch(run.snapshots.git, run.definition.source.base, change.tree, binary=False)
        accounts = await run.accounts(lambda attempt: is_within(attempt, scope))  # noqa: B023
        if frame.left.outcome != "ok":
            failures.append(
                frame.left.error.message if frame.left.error else f"{scope} ended with {frame.left.outcome}"
            )
        rival: dict[str, JsonValue] = {
            "item": names[step.item],
            "outcome": frame.left.outcome,
            "steps": {inner.id: names["steps"][inner.id] for inner in step.steps},
            "branch": scope,
            "changed": change.tree != start,
            "diffstat": change.diffstat or "no changes",
            "diff": clip(as_text(diff), limits.DIFF_IN_PROMPT // len(branches.scopes)),
            "warnings": list(await run.test_warnings(scope, frame.workspace)),
            "account": clip(without_proposal(next(reversed(accounts.values()), "")), 2000),
        }
        output.append(rival)
    passed = len(output) - len(failures)
    summary = f"{passed} of {len(output)} rivals passed"
    if passed:
        return context.result("ok", summary, Detail(output=output))
    detail = Detail(output=output, feedback=clip("\n\n".join(failures), 100_000))
    return context.result("fail", "; ".join([summary, *failures[:1]]), detail, binding=True)


def take(context: StepContext, branch: str) -> Result:
    results = [entry for entry in context.run.journal.results() if scope_of(entry.attempt) == branch]
    owner = context.definition.pipeline.step(path_of(branch)) if results and branch else None
    if not (isinstance(owner, MapStep) and owner.join == "rivals"):
        return context.failure(
            "invalid_input", f'"{preview(branch)}" is no branch of a map with `join: rivals`'
        )
    return context.result("ok", f"kept {branch}", workspace=results[-1].result.workspace, kept=branch)
