"""The graph that a run was frozen with, marked with the ways that it took."""

from collections import Counter
from collections.abc import Iterable

from towpath.contracts.chains import ChainFile
from towpath.contracts.outline import Graph, GraphEdge, GraphNode
from towpath.contracts.planner.scheduling import STEPS
from towpath.contracts.plans import Plan
from towpath.contracts.run.attempt_ids import name_of, path_of, scope_of
from towpath.contracts.run.journal import Finished, Goto
from towpath.contracts.run.routing import END
from towpath.contracts.state import State
from towpath.language.graph import edges
from towpath.report.stored_run import StoredRun


def of_block(run: StoredRun, parent: str = "") -> Graph:
    pipeline = run.definition.pipeline
    execution = run.definition.execution
    block = pipeline.block(parent)
    latest = {attempt.step: attempt.outcome for attempt in run.position.attempts}
    paths = {step.id: f"{parent}/{step.id}".removeprefix("/") for step in block}
    nodes = [
        GraphNode(
            name=name,
            kind=step.kind,
            outcome=latest.get(path, "pending"),
            step=path if path in latest else "",
        )
        for step, (name, path) in zip(block, paths.items(), strict=True)
    ]
    inner = {step.id: of_block(run, paths[step.id]) for step in block if pipeline.inner_steps(step)}
    if execution and parent == STEPS:
        names = {job.id: step.id for job, step in zip(execution.jobs, block, strict=True)}
        needs = [_needed(names[need], names[job.id]) for job in execution.jobs for need in job.needs]
        return Graph(nodes=nodes, edges=needs, inner=inner)
    taken = Counter(
        (
            name_of(entry.attempt),
            entry.route.step if isinstance(entry.route, Goto) else END,
            entry.result.outcome,
        )
        for entry in run.journal.entries
        if isinstance(entry, Finished) and path_of(scope_of(entry.attempt)) == parent and not entry.detour
    )
    ways = [(step.id, to, outcome) for step in block for outcome, to in edges(pipeline, block, step).items()]
    if END not in paths:
        nodes.append(GraphNode(name=END))
    return Graph(nodes=nodes, edges=_joined([*ways, *taken], taken), inner=inner)


def _joined(ways: Iterable[tuple[str, str, str]], taken: Counter[tuple[str, str, str]]) -> list[GraphEdge]:
    """One arrow for each pair of steps."""
    pairs: dict[tuple[str, str], list[str]] = {}
    for source, target, outcome in dict.fromkeys(ways):
        pairs.setdefault((source, target), []).append(outcome)
    joined = []
    for pair, outcomes in pairs.items():
        counts = {outcome: taken[(*pair, outcome)] for outcome in outcomes}
        label = ", ".join(f"{one} ({count})" if count > 1 else one for one, count in counts.items())
        joined.append(GraphEdge(source=pair[0], target=pair[1], label=label, taken=sum(counts.values())))
    return joined


def of_chain(chain: ChainFile, state: State) -> Graph:
    nodes = [
        GraphNode(name=spec.id, kind=spec.status, outcome=spec.status, run=spec.run_id or "")
        for spec in state.specs
    ]
    return Graph(nodes=nodes, edges=[_needed(need, spec.id) for spec in chain.specs for need in spec.needs])


def of_plan(plan: Plan, run: StoredRun) -> Graph:
    statuses, execution = run.position.steps, run.definition.execution
    paths = {}
    if execution:
        tried = {attempt.step for attempt in run.position.attempts}
        steps = zip(execution.jobs, run.definition.pipeline.block(STEPS), strict=True)
        paths = {job.id: f"{STEPS}/{step.id}" for job, step in steps if f"{STEPS}/{step.id}" in tried}
    nodes = [
        GraphNode(
            name=step.id,
            kind=statuses.get(step.id, ""),
            outcome=statuses.get(step.id, "pending"),
            step=paths.get(step.id, ""),
        )
        for step in plan.steps
    ]
    return Graph(
        nodes=nodes, edges=[_needed(need, step.id) for step in plan.steps for need in step.depends_on]
    )


def _needed(need: str, by: str) -> GraphEdge:
    return GraphEdge(source=need, target=by, label="needed by")
