"""What a scope's templates can see, worked out from the journal."""

from typing import Any

from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.pipeline.steps import AgentStep
from towpath.contracts.run.attempt_ids import (
    is_visible_from,
    name_of,
    owner_of,
    path_of,
    scope_of,
    visit_of,
)
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.journal import Acquiring, Detail, Finished
from towpath.store import Store


class ScopeValues:
    def __init__(self, store: Store, journal: FoldedJournal, definition: Definition) -> None:
        self._store = store
        self._journal = journal
        self._position = journal.position
        self._definition = definition
        self._results: dict[str, list[Finished]] = {}
        for entry in journal.results():
            scope = scope_of(entry.attempt)
            self._results.setdefault(scope, []).append(entry)
            if scope in journal.kept_branches:
                # Later steps read the rival that was kept as if it had run beside them.
                self._results.setdefault(scope_of(owner_of(scope)), []).append(entry)

    async def detail(self, name: str | None) -> Detail:
        return await self._store.facts.detail(name)

    def results(self, scope: str) -> list[Finished]:
        return self._results.get(scope, [])

    def unresolved(self, scope: str) -> bool:
        """Tell whether a check, a blocker or a person rejected the work in this scope, and has not accepted it
        since.
        """
        latest = {path_of(entry.attempt): entry.result for entry in self.results(scope)}
        return any(
            result.binding and result.outcome != "ok" and not result.waived for result in latest.values()
        )

    async def names(self, scope: str) -> dict[str, Any]:
        """Give the scope's variables and `steps`. A map's branch also sees those of the scope around it."""
        pipeline = self._definition.pipeline
        block = pipeline.block(path_of(scope))
        names = await self._given(scope)
        unset = {name: None for step in block for name in step.assigned_variables}
        names = unset | names
        steps = names.get("steps", {}) | {
            step.id: {"outcome": None, "output": None, "visit": 0, "files": [], "earlier": [], "tests": []}
            for step in block
        }
        latest = {name_of(entry.attempt): entry for entry in self.results(scope)}
        for name, entry in latest.items():
            detail = await self.detail(entry.result.detail)
            steps[name] = {
                "outcome": entry.result.outcome,
                "output": detail.output,
                "earlier": [],
                "tests": [],
                "files": [file.model_dump() for file in detail.files],
                "visit": visit_of(entry.attempt),
            }
        for entry in self.results(scope):
            step = pipeline.step(path_of(entry.attempt))
            if isinstance(step, AgentStep) and entry is not latest[step.id] and entry.result.outcome == "ok":
                steps[step.id]["earlier"].append((await self.detail(entry.result.detail)).output)
            if isinstance(step, AgentStep):
                steps[step.id]["tests"] += (await self.detail(entry.result.detail)).tests
            if step.assigned_variables:
                names |= (await self.detail(entry.result.detail)).variables
        return names | {"steps": steps}

    async def provided(self, scope: str) -> dict[str, Detail]:
        """Give what earlier steps provided or acquired, at any depth, except in the other branches of a map."""
        pipeline = self._definition.pipeline
        given = dict[str, str | None]()
        for entry in self._journal.standing():
            if isinstance(entry, Finished | Acquiring) and is_visible_from(entry.attempt, scope):
                step = pipeline.step(path_of(entry.attempt))
                if isinstance(entry, Acquiring):
                    given.pop(entry.name, None)
                elif entry.result.outcome == "ok":
                    given.pop(step.releases or "", None)
                    given |= dict.fromkeys(filter(None, (step.provides, step.acquires)), entry.result.detail)
        return {name: await self.detail(detail) for name, detail in given.items()}

    async def _given(self, scope: str) -> dict[str, Any]:
        if not scope:
            return dict(self._definition.variables)
        owner = owner_of(scope)
        branches = self._position.opened(owner).branches
        assert branches
        if branches.detail is None:
            return {}
        given = (await self.detail(branches.detail)).output
        assert isinstance(given, list)
        own = given[branches.scopes.index(scope)]
        assert isinstance(own, dict)
        return (await self.names(scope_of(owner)) if scope != owner else {}) | own

    async def feedback(self, scope: str) -> str:
        """The latest reason why work was sent back, unless an agent has had it since."""
        for entry in reversed(self.results(scope)):
            result = entry.result
            step = self._definition.pipeline.step(path_of(entry.attempt))
            if entry.detour or (entry.cause == "retry"):
                continue
            feedback = (await self.detail(result.detail)).feedback
            if feedback:
                return "" if result.waived else feedback
            if step.takes_feedback and result.outcome not in (
                "skipped",
                "error",
            ):
                return ""
            if result.evidence and result.evidence.passed:
                return ""
        return await self.feedback(scope_of(owner_of(scope))) if scope else ""
