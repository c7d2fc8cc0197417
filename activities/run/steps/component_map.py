"""Steps that open scopes: a component has one, a map has one for each item."""

import asyncio

from pydantic import JsonValue

from towpath import catalog
from towpath.activities.run.context import Next, Visit
from towpath.activities.workspace.git.deliverable import patch
from towpath.contracts import limits
from towpath.contracts.pipeline.steps import ComponentStep, MapStep
from towpath.contracts.run.journal import Branched, Detail, Result
from towpath.contracts.run.workspace import snapshot_of, workspace_of
from towpath.contracts.text import clip, listing
from towpath.language import templates
from towpath.language.components import unacceptable


def _open(visit: Visit, scopes: list[str], variables: list[JsonValue], concurrency: int = 1) -> Branched:
    first = visit.definition.pipeline.inner_steps(visit.step)[0].id
    detail = visit.facts.blob(Detail(output=variables))
    return Branched(
        attempt=visit.attempt.id, scopes=scopes, step=first, concurrency=concurrency, detail=detail
    )


async def component(visit: Visit, step: ComponentStep) -> Next:
    used, scope, sight = visit.definition.pipeline.components[step.use], visit.attempt.id, visit.sight
    if visit.attempt.branches is None:
        inputs = used.variables | {
            name: value if name in used.verbatim else await visit.fill(value)
            for name, value in step.inputs.items()
        }
        for _, mistake in unacceptable(used, inputs):
            return visit.failure("invalid_input", mistake)
        if used.when and not await visit.evaluate(used.when, **inputs):
            return visit.result("skipped", f"its condition does not hold: {used.when}")
        return _open(visit, [scope], [inputs])
    frame = sight.position.frames[scope]
    assert frame.left
    visit.workspace = frame.workspace
    feedback = await sight.scopes.feedback(scope) if frame.left.outcome != "ok" else ""
    last = sight.scopes.results(scope)[-1].result
    if frame.left.error:
        return visit.result(
            "error", frame.left.error.message, Detail(feedback=feedback), error=frame.left.error, binding=True
        )
    values = await sight.values(scope, ["diff"] if "diff" in str(used.outputs) else [])
    output = await asyncio.to_thread(templates.fill, used.outputs, values)
    tells = await asyncio.to_thread(templates.render, used.tells, values)
    return visit.result(
        frame.left.outcome,
        last.summary,
        Detail(output=output, feedback=feedback, tells=tells.strip()),
        binding=sight.scopes.unresolved(scope),
    )


async def fan_out(visit: Visit, step: MapStep) -> Next:
    if visit.attempt.branches:
        return await _join(visit, step, visit.attempt.branches)
    items = await visit.evaluate(step.over) if isinstance(step.over, str) else await visit.fill(step.over)
    if not isinstance(items, list) or len(items) > limits.MAP_ITEMS:
        return visit.failure("template_error", f"`over` must give a list of at most {limits.MAP_ITEMS} items")
    room = limits.TRANSITIONS - len(visit.sight.position.attempts)
    if len(items) > room:
        return visit.failure(
            "max_transitions",
            f"{len(items)} branches do not fit in the run's {limits.TRANSITIONS:,} attempts",
        )
    scopes = [f"{visit.attempt.id}[{index}]" for index in range(len(items))]
    return _open(
        visit,
        scopes,
        [{step.item: item, "index": index} for index, item in enumerate(items)],
        step.concurrency,
    )


async def _join(visit: Visit, step: MapStep, branches: Branched) -> Result:
    sight, start = visit.sight, snapshot_of(visit.workspace)
    merged, failed, conflicts, feedback, output = start, [], [], [], list[JsonValue]()
    for scope in branches.scopes:
        frame, names = sight.position.frames[scope], await sight.scopes.names(scope)
        assert frame.left
        outcome, theirs = frame.left.outcome, snapshot_of(frame.workspace)
        if outcome != "ok":
            failed.append(scope)
            feedback.append(frame.left.error.message if frame.left.error else f"{scope} ended with {outcome}")
        elif theirs.tree != start.tree:
            await sight.snapshots.ensure(start, theirs)
            joined = await sight.snapshots.merge(merged, theirs, visit.facts)
            if isinstance(joined, list):
                diff = clip(
                    (await patch(sight.snapshots, start.tree, theirs.tree, binary=False)).decode(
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
    visit.workspace, total = workspace_of(merged), len(branches.scopes)
    summary = f"{total - len(failed)} of {total} branches succeeded" + (f"; {feedback[0]}" if failed else "")
    detail = Detail(output=output, feedback=clip("\n\n".join(feedback), 100_000))
    if (step.join == "all_ok" and failed) or (step.join == "any_ok" and len(failed) == total):
        return visit.result("fail", summary, detail, binding=True)
    if conflicts:
        return visit.result(
            "conflict", f"branches conflict in {listing(dict.fromkeys(conflicts))}", detail, binding=True
        )
    if failed:
        visit.notices.append(
            f"{visit.attempt.id} went on without the branches that failed: {listing(failed)}"
        )
    return visit.result("ok", summary, detail.but(feedback=""))
