"""The graph that a run was frozen with, marked with the ways that it took."""

from collections import Counter
from collections.abc import Iterable

from towpath.contracts.base import digest
from towpath.contracts.chains import ChainFile
from towpath.contracts.planner.scheduling import STEPS
from towpath.contracts.run.attempt_ids import name_of, path_of, scope_of
from towpath.contracts.run.journal import Finished, Goto
from towpath.contracts.run.routing import END
from towpath.contracts.state import State
from towpath.language.graph import edges
from towpath.report.layout import Edge, Graph, Node, laid_out
from towpath.report.stored_run import StoredRun

_TONES = {
    **dict.fromkeys(("ok", "true", "false", "succeeded", "merged"), "good"),
    **dict.fromkeys(("skipped", "pending", "abandoned"), "idle"),
    **dict.fromkeys(("", "running", "waiting"), "busy"),
}


def tone(outcome: str) -> str:
    return _TONES.get(outcome, "bad")


def anchor(run: str, name: str = "") -> str:
    return f"a{digest(run, name)[:10]}"


def of_block(run: StoredRun, state: State, parent: str = "") -> Graph:
    pipeline = run.definition.pipeline
    execution = run.definition.execution
    block = pipeline.block(parent)
    latest = {attempt.step: attempt.outcome for attempt in state.attempts}
    paths = {step.id: f"{parent}/{step.id}".removeprefix("/") for step in block}
    nodes = [
        Node(
            name,
            step.kind,
            anchor(state.id, path) if path in latest else "",
            tone(latest.get(path, "pending")),
        )
        for step, (name, path) in zip(block, paths.items(), strict=True)
    ]
    inner = {step.id: of_block(run, state, paths[step.id]) for step in block if pipeline.inner_steps(step)}
    if execution and parent == STEPS:
        names = {job.id: step.id for job, step in zip(execution.jobs, block, strict=True)}
        needs = [
            Edge(names[need], names[job.id], "needed by") for job in execution.jobs for need in job.needs
        ]
        return laid_out(Graph(nodes, needs, inner))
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
        nodes.append(Node(END))
    return laid_out(Graph(nodes, _joined([*ways, *taken], taken), inner))


def _joined(ways: Iterable[tuple[str, str, str]], taken: Counter[tuple[str, str, str]]) -> list[Edge]:
    """One arrow for each pair of steps."""
    pairs: dict[tuple[str, str], list[str]] = {}
    for source, target, outcome in dict.fromkeys(ways):
        pairs.setdefault((source, target), []).append(outcome)
    joined = []
    for pair, outcomes in pairs.items():
        counts = {outcome: taken[(*pair, outcome)] for outcome in outcomes}
        label = ", ".join(f"{one} ({count})" if count > 1 else one for one, count in counts.items())
        joined.append(Edge(*pair, label, sum(counts.values())))
    return joined


def of_chain(chain: ChainFile, state: State) -> Graph:
    nodes = [
        Node(spec.id, spec.status, anchor(spec.run_id) if spec.run_id else "", tone(spec.status))
        for spec in state.specs
    ]
    return laid_out(
        Graph(nodes, [Edge(need, spec.id, "needed by") for spec in chain.specs for need in spec.needs])
    )
