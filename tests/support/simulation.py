"""Generated pipelines, and runs of them with no server.

`Simulation` stands in for the interpreter and for `run_step`. It draws each step's outcome and the order in
which parallel branches move, and leaves every route to the real routing and every position to the real fold.
"""

import itertools
from datetime import UTC, datetime

from hypothesis import strategies as st

from towpath.contracts.money import Budget
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.run import journal, routing
from towpath.contracts.run.attempt_ids import path_of
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.fork_points import cut, rewind_to
from towpath.contracts.run.workspace import Snapshot, workspace_of
from towpath.contracts.state import Lineage

NOW = datetime(2030, 1, 1, tzinfo=UTC)
MAX_TRANSITIONS = 40
LEAVES = {
    "agent": {"role": "coder"},
    "verify": {},
    "shell": {"command": "x"},
    "approval": {},
    "condition": {"if": "x"},
}
SETBACKS = {"verify": "fail", "shell": "fail", "condition": "false", "map": "fail"}


@st.composite
def blocks(draw, components, depth=0):
    steps = []
    for index in range(draw(st.integers(1, 3))):
        kind = draw(st.sampled_from([*LEAVES, *(["map", "component"] * 2 if depth < 2 else [])]))
        step = {"id": f"s{index}", "kind": kind, "max_visits": 4, **LEAVES.get(kind, {})}
        if kind == "map":
            step |= {"over": [0, 1], "steps": draw(blocks(components, depth + 1))}
        elif kind == "component":
            inner = draw(blocks(components, depth + 1))
            step["use"] = f"c{len(components)}"
            components[step["use"]] = {"steps": inner}
        elif kind in ("agent", "shell"):
            step["retries"] = draw(st.integers(0, 1))
        if kind in SETBACKS and draw(st.booleans()):
            step |= {"next": {SETBACKS[kind]: f"s{draw(st.integers(0, index))}"}, "max_rounds": 1}
        steps.append(step)
    if draw(st.booleans()):
        shell = {"kind": "shell", "command": "x"}
        return [{"id": "up", "acquires": "env", **shell}, *steps, {"id": "down", "releases": "env", **shell}]
    return steps


@st.composite
def pipelines(draw):
    components = {}
    steps = draw(blocks(components))
    return Pipeline(version=1, id="p", max_transitions=MAX_TRANSITIONS, components=components, steps=steps)


@st.composite
def runs(draw):
    """A generated pipeline, run to its end."""
    random = draw(st.randoms(use_true_random=True))
    pipeline = draw(pipelines())
    admitted = journal.Admitted(
        run="run",
        origin=journal.RunInfo(definition="d", pipeline="p", task="t", repo="r", base="b", family="run"),
        step=pipeline.steps[0].id,
        workspace=files("base"),
        budget=Budget(),
        at=NOW,
    )
    return Simulation(pipeline, [admitted], random).finish()


def files(name):
    return workspace_of(Snapshot(commit=name, tree=name))


class Simulation:
    def __init__(self, pipeline, entries, random):
        self.pipeline = pipeline
        self.journal = FoldedJournal.of(entries)
        self.random = random
        self.lucky = False
        """Every step succeeds."""
        self.deployed = set()
        """The scopes whose resource exists, as the outside world would know it."""
        self.ran_without_resource = []

    @property
    def position(self):
        return self.journal.position

    def add(self, *entries):
        self.journal = self.journal.plus(list(entries))

    def finish(self):
        for moves, _ in enumerate(self._drive("")):
            assert moves < 5000, "the run does not end"
        error = self.position.frames[""].left.error
        self.add(journal.Ended(status="failed" if error else "succeeded", error=error))
        return self

    def resume(self, from_step=None):
        rewind = rewind_to(self.journal, from_step) if from_step else None
        asked = journal.RequestRef(id=str(len(self.journal.entries)), fingerprint="f")
        self.add(journal.Resumed(asked=asked, budget=Budget(), rewind=rewind))
        return self

    def fork(self, attempt):
        shared, kept = cut(self.journal, attempt, None)
        parent = Lineage(run=self.position.run, attempt=attempt)
        forked = journal.Forked(run="fork", parent=parent, definition="d", budget=Budget(), at=NOW)
        return Simulation(self.pipeline, [*self.journal.entries[:shared], *kept, forked], self.random)

    def _drive(self, scope):
        while self.position.frames[scope].left is None:
            name = self.position.frames[scope].to_acquire
            if name:
                self.add(journal.Detoured(scope=scope, name=name, releasing=False))
            else:
                yield from self._move(scope)
        while name := self.position.frames[scope].to_release:
            depth = len(self.position.frames[scope].detours)
            self.add(journal.Detoured(scope=scope, name=name, releasing=True))
            while len(self.position.frames[scope].detours) > depth:
                yield from self._move(scope)

    def _move(self, scope):
        attempt = self.position.frames[scope].open
        if attempt is None:
            self.add(journal.Begun(attempt=self.position.next_attempt(scope)))
        elif attempt.branches and self.position.unfinished(attempt.branches):
            going = [self._drive(inner) for inner in self.position.unfinished(attempt.branches)]
            while going:
                branch = self.random.choice(going)
                if not list(itertools.islice(branch, 1)):
                    going.remove(branch)
                yield
        else:
            self.add(self._step(scope, attempt))
        yield

    def _step(self, scope, attempt):
        step = self.pipeline.step(path_of(attempt.id))
        frame = self.position.frames[scope]
        inner = self.pipeline.inner_steps(step)
        if inner and attempt.branches is None:
            scopes = [f"{attempt.id}[{item}]" for item in step.over] if step.kind == "map" else [attempt.id]
            return journal.Branched(attempt=attempt.id, scopes=scopes, step=inner[0].id)
        hold = frame.holds.get("env")
        if step.acquires and (hold is None or hold.attempt != attempt.id):
            return journal.Acquiring(attempt=attempt.id, name="env", release="down")
        if step.acquires:
            self.deployed.add(scope)
        elif step.releases:
            self.deployed.discard(scope)
        elif self.pipeline.block(path_of(scope))[0].acquires and scope not in self.deployed:
            self.ran_without_resource.append(attempt.id)
        outcome = self._outcome(step, attempt)
        changed = step.kind == "agent" and outcome == "ok"
        workspace = files(f"{self.position.run}/{attempt.id}") if changed else frame.workspace
        result = journal.Result(outcome=outcome, workspace=workspace)
        route = routing.route(self.pipeline, self.journal, attempt.id, result)
        if isinstance(route, routing.Capped):
            choice = self.random.choice(routing.LOOP_CHOICES)
            route = routing.past_cap(self.pipeline, self.journal, attempt.id, result, choice)
        return journal.Finished(attempt=attempt.id, result=result, route=route, detour=bool(frame.detours))

    def _outcome(self, step, attempt):
        if attempt.branches:
            failed = any(self.position.frames[inner].has_failed for inner in attempt.branches.scopes)
            return SETBACKS.get(step.kind, "error") if failed else "ok"
        if self.lucky or step.releases or self.random.random() < 0.75:
            return step.gives[0]
        return self.random.choice([*step.gives, "error"])
