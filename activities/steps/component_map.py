"""The component and map steps. A component opens one scope, and a map opens one for each item."""

from pydantic import JsonValue

from towpath import catalog
from towpath.activities.run.context import NextEntry, StepContext
from towpath.activities.steps.rivals import list_rivals
from towpath.activities.workspace.git.deliverable import patch
from towpath.contracts import limits
from towpath.contracts.pipeline.steps import ComponentStep, MapStep
from towpath.contracts.run.journal import Branched, Detail, Result
from towpath.contracts.run.workspace import snapshot_of, workspace_of
from towpath.contracts.text import clip, listing
from towpath.language import templates
from towpath.language.components import unacceptable


def _open(
    context: StepContext, scopes: list[str], variables: list[JsonValue], concurrency: int = 1
) -> Branched:
    first = context.definition.pipeline.inner_steps(context.step)[0].id
    detail = context.facts.blob(Detail(output=variables))
    return Branched(
        attempt=context.attempt.id, scopes=scopes, step=first, concurrency=concurrency, detail=detail
    )


async def component(context: StepContext, step: ComponentStep) -> NextEntry:
    used = context.definition.pipeline.components[step.use]
    scope = context.attempt.id
    run = context.run
    if context.attempt.branches is None:
        inputs = used.variables | {
            name: value if name in used.verbatim else await context.fill(value)
            for name, value in step.inputs.items()
        }
        for _, mistake in unacceptable(used, inputs):
            return context.failure("invalid_input", mistake)
        if used.when and not await context.evaluate(used.when, **inputs):
            return context.result("skipped", f"its condition does not hold: {used.when}")
        return _open(context, [scope], [inputs])
    frame = run.position.frames[scope]
    assert frame.left
    context.workspace = frame.workspace
    feedback = await run.scopes.feedback(scope) if frame.left.outcome != "ok" else ""
    last = run.scopes.results(scope)[-1].result
    if frame.left.error:
        return context.result(
            "error", frame.left.error.message, Detail(feedback=feedback), error=frame.left.error, binding=True
        )
    values = await run.values(scope, ["diff"] if "diff" in str(used.outputs) else [])
    output = await run.template(templates.fill, used.outputs, values)
    tells = await run.template(templates.render, used.tells, values)
    return context.result(
        frame.left.outcome,
        last.summary,
        Detail(output=output, feedback=feedback, tells=tells.strip()),
        binding=run.scopes.unresolved(scope),
    )


async def fan_out(context: StepContext, step: MapStep) -> NextEntry:
    if context.attempt.branches and step.join == "rivals":
        return await list_rivals(context, step, context.attempt.branches)
    if context.attempt.branches:
        return await _join(context, step, context.attempt.branches)
    items = await context.evaluate(step.over) if isinstance(step.over, str) else await context.fill(step.over)
    if not isinstance(items, list) or len(items) > limits.MAP_ITEMS:
        return context.failure(
            "template_error", f"`over` must give a list of at most {limits.MAP_ITEMS} items"
        )
    room = limits.TRANSITIONS - len(context.run.position.attempts)
    if len(items) > room:
        return context.failure(
            "max_transitions",
            f"{len(items)} branches do not fit in the run's {limits.TRANSITIONS:,} attempts",
        )
    scopes = [f"{context.attempt.id}[{index}]" for index in range(len(items))]
    return _open(
        context,
        scopes,
        [{step.item: item, "index": index} for index, item in enumerate(items)],
        step.concurrency,
    )


async def _join(context: StepContext, step: MapStep, branches: Branched) -> Result:
    run = context.run
    start = snapshot_of(context.workspace)
    merged = start
    failed = []
    conflicts = []
    feedback = []
    output = list[JsonValue]()
    for scope in branches.scopes:
        frame = run.position.frames[scope]
        names = await run.scopes.names(scope)
        assert frame.left
        outcome = frame.left.outcome
        theirs = snapshot_of(frame.workspace)
        if outcome != "ok":
            failed.append(scope)
            feedback.append(frame.left.error.message if frame.left.error else f"{scope} ended with {outcome}")
        elif theirs.tree != start.tree:
            await run.snapshots.ensure(start, theirs)
            joined = await run.snapshots.merge(merged, theirs, context.facts)
            if isinstance(joined, list):
                diff = clip(
                    (await patch(run.snapshots.git, start.tree, theirs.tree, binary=False)).decode(
                        errors="replace"
                    ),
                    20_000,
                )
                feedback.append(catalog.note("merge_conflict", files=listing(joined), diff=diff))
                conflicts += joined
                outcome = "conflict"
            else:
                merged = joined
        steps = {inner.id: names["steps"][inner.id] for inner in step.steps}
        output.append({"item": names[step.item], "outcome": outcome, "steps": steps})
    context.workspace = workspace_of(merged)
    total = len(branches.scopes)
    summary = f"{total - len(failed)} of {total} branches succeeded" + (f"; {feedback[0]}" if failed else "")
    detail = Detail(output=output, feedback=clip("\n\n".join(feedback), 100_000))
    if (step.join == "all_ok" and failed) or (step.join == "any_ok" and len(failed) == total):
        return context.result("fail", summary, detail, binding=True)
    if conflicts:
        return context.result(
            "conflict", f"branches conflict in {listing(dict.fromkeys(conflicts))}", detail, binding=True
        )
    if failed:
        context.notices.append(
            f"{context.attempt.id} went on without the branches that failed: {listing(failed)}"
        )
    return context.result("ok", summary, detail.but(feedback=""))
