"""What a step's handler is given: the run as its journal has it, and the open attempt."""

import asyncio
import json
import posixpath
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Self, TypeVar, TypeVarTuple

from pydantic import JsonValue

from towpath.activities.context import WorkerContext
from towpath.activities.run.template_values import ScopeValues
from towpath.activities.run.weakened_tests import changed_files, weakenings
from towpath.activities.runtime.file_stores import FileStore
from towpath.activities.workspace.directories import Directories
from towpath.activities.workspace.git.deliverable import Deliverable, deliverable, patch
from towpath.activities.workspace.sandbox.output import as_text
from towpath.activities.workspace.secret_scan import SecretScan
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput, error_for
from towpath.contracts.names import OUT_FOLDER, in_a_ref
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.pipeline.steps import Scratch
from towpath.contracts.requests import Action
from towpath.contracts.run.attempt_ids import is_within, path_of, scope_of
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.journal import (
    Acquiring,
    AgentReady,
    Branched,
    BranchesReleased,
    Detail,
    Finished,
    Forked,
    Result,
    WaitOpened,
)
from towpath.contracts.run.people import statements_in
from towpath.contracts.run.state_view import evidence_at
from towpath.contracts.run.statements import Statement
from towpath.contracts.run.wait_ids import person_wait_id, timer_id
from towpath.contracts.run.workspace import Workspace, snapshot_of
from towpath.contracts.state import Delivery, Evidence, Wait, WaitKind
from towpath.contracts.text import clip, preview
from towpath.language import templates
from towpath.language.uses import reads
from towpath.store.facts import Facts

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


NextEntry = Result | AgentReady | Branched | BranchesReleased | Acquiring | WaitOpened


class RunContext:
    """A run as its journal has it, and the values that templates are given."""

    def __init__(self, worker: WorkerContext, journal: FoldedJournal, definition: Definition) -> None:
        self.worker = worker
        self.journal = journal
        self.position = journal.position
        self.id = journal.position.run
        self.definition = definition
        self.kind = worker.kinds[definition.kind]
        self.scopes = ScopeValues(worker.store, journal, definition)
        self.snapshots = worker.snapshots(definition.source)

    @classmethod
    async def load(cls, worker: WorkerContext, head: str) -> Self:
        journal = await worker.store.journals.load(head)
        return cls(
            worker, journal, await worker.store.facts.value(journal.position.origin.definition, Definition)
        )

    @classmethod
    async def latest(cls, worker: WorkerContext, run: str, head: str | None = None) -> Self:
        """Load a run at the head that its history names, or else at its newest entry."""
        return await cls.load(worker, await worker.store.journals.stored_head(run, head))

    async def values(self, scope: str, wanted: Iterable[str]) -> dict[str, Any]:
        workspace = self.position.frames[scope].latest
        wanted = set(wanted)
        values = await self.scopes.names(scope) | {
            "task": self.definition.task_in(scope),
            "run": self.position.run,
            "base": self.definition.source.base,
            "spec_folder": self.definition.spec_folder_in(scope),
            "out_folder": OUT_FOLDER,
            "provided": {name: one.output for name, one in (await self.scopes.provided(scope)).items()},
            "recipe": self.definition.recipe and self.definition.recipe.model_dump(),
            "pull": self.definition.pull and self.definition.pull.model_dump(),
            "feedback": await self.scopes.feedback(scope),
            "checks": "\n".join(
                f"{one.attempt}: {one.summary}" for one in self.evidence(workspace) if one.kind == "check"
            ),
        }
        if "diff" in wanted:
            before, after = await self.trees_around(scope, workspace)
            if before == self.definition.source.base:
                before = self.definition.diff_base or before
            diff = await patch(self.snapshots.git, before, after, binary=False)
            values["diff"] = clip(as_text(diff), limits.DIFF_IN_PROMPT)
        return values

    async def template(self, function: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Call a function of `templates` within the limits on a template's time and memory."""
        return await self.worker.templates.call(self.id, function, *arguments)

    def evidence(self, workspace: Workspace) -> list[Evidence]:
        return [one for one in evidence_at(self.position, snapshot_of(workspace).tree) if not one.void]

    def published(self) -> Delivery | None:
        """Give the delivery that this run last pushed to its forge, or the one that it takes over."""
        for entry in reversed(self.journal.entries):
            if isinstance(entry, Forked):
                break
            if isinstance(entry, Finished) and entry.result.published:
                return entry.result.published
        return self.definition.takes_over

    async def change(self, workspace: Workspace) -> Deliverable:
        """Give the work, without the spec."""
        return await deliverable(self.snapshots, snapshot_of(workspace))

    async def commit_at(self, workspace: Workspace) -> Deliverable:
        """Give all that would be committed now."""
        return await deliverable(self.snapshots, snapshot_of(workspace), await self.archive_so_far())

    async def archive(self) -> str:
        """Give the folder in which the commit has the spec, or nothing if the spec is not committed."""
        policy = self.definition.commit
        if policy.archive is not None:
            return policy.archive
        template = self.definition.pipeline.archive
        if not template or policy.settings.spec is False:
            return ""
        folder = (await self.template(templates.render, template, await self.values("", ()))).strip()
        if policy.settings.spec and not folder:
            folder = f"docs/specs/{self.id}"
        # Windows cannot check out a path that has a scheduled run's colons.
        parts = posixpath.normpath(in_a_ref(folder)).split("/")
        if folder and (parts[0] in ("", ".", "..") or ".git" in map(str.lower, parts) or "\0" in folder):
            raise InvalidInput(
                f'the spec cannot be archived at "{preview(folder)}": that is no folder of the repository'
            )
        return posixpath.join(self.definition.source.parts[0].folder, *parts) if folder else ""

    async def archive_so_far(self) -> str:
        """The template may read a later step. The gate then has the commit checked and approved with the spec."""
        try:
            return await self.archive()
        except InvalidInput:
            return ""

    async def left_behind(self) -> set[str]:
        """List the files that will not be delivered, and about which nobody has to be asked again."""
        paths = set()
        for entry in self.journal.results_on_this_base():
            if path_of(entry.attempt) in self.definition.agents:
                paths.update((await self.scopes.detail(entry.result.detail)).left)
        return paths

    async def trees_around(self, scope: str, workspace: Workspace) -> tuple[str, str]:
        """Give the trees before and after the scope's work: the base, or what a plan's step started from."""
        before = self.definition.source.base
        for entry in self.journal.entries:
            if isinstance(entry, BranchesReleased) and any(
                is_within(scope, opened) for opened in entry.opened
            ):
                before = (await self.change(entry.workspace)).tree
        return before, (await self.change(workspace)).tree

    async def test_warnings(self, scope: str, workspace: Workspace) -> list[str]:
        """Say how the scope's work removes, skips or changes tests, or edits how the checks run."""
        files = await changed_files(self.snapshots.git, *await self.trees_around(scope, workspace))
        return await asyncio.to_thread(weakenings, files, self.definition.all_checks)

    def directories(self, attempt: str) -> Directories:
        return Directories(
            self.worker.machine, self.id, attempt, self.definition.source, self.definition.environment
        )

    @cached_property
    def secret_scan(self) -> SecretScan:
        return SecretScan(self.worker.settings, self.snapshots, self.definition.environment.allow_credentials)

    def statements(self, only_read: bool = False) -> list[Statement]:
        """List all that people have said. `only_read` leaves out the messages that no agent has had yet."""
        unread = [steer for steer in self.position.steers if steer.number > self.position.steering.consumed]
        inherited = self.definition.briefing.statements if self.definition.briefing else []
        return [*inherited, *statements_in(self.journal.entries, len(unread) if only_read else 0)]

    async def accounts(self, wanted: Callable[[str], bool] = lambda _: True) -> dict[str, str]:
        """Give what the last few agents that changed the source said as they ended, by attempt."""
        finished = self.journal.last_writes(self.definition.writers, wanted)
        return {entry.attempt: await self.output_text(entry) for entry in finished}

    async def output_text(self, entry: Finished) -> str:
        output = (await self.scopes.detail(entry.result.detail)).output
        return clip(
            output if isinstance(output, str) else json.dumps(output, ensure_ascii=False), limits.MESSAGE
        )

    async def save_diff(self, workspace: Workspace, change: Deliverable) -> None:
        """Store the diff, so that looking at it needs no worker."""
        body = await patch(self.snapshots.git, self.definition.source.base, change.tree)
        await self.worker.store.facts.save_patch(
            self.position.run, snapshot_of(workspace).commit, body, final=True
        )


class StepContext:
    """One open attempt. A handler adds to `facts` and `notices`, which `run_step` then stores."""

    def __init__(self, run: RunContext, attempt: str) -> None:
        self.run = run
        self.worker = run.worker
        self.definition = run.definition
        self.attempt = run.position.opened(attempt)
        self.scope = scope_of(attempt)
        self.path = path_of(attempt)
        self.step = run.definition.pipeline.step(self.path)
        self.frame = run.position.frames[self.scope]
        self.workspace = self.frame.latest
        self.facts = Facts(run.definition.source.family)
        self.notices: list[str] = []

    async def values(self) -> dict[str, Any]:
        return await self.run.values(self.scope, reads(self.step))

    async def render(self, template: str, **more: JsonValue) -> str:
        return await self.run.template(templates.render, template, await self.values() | more)

    async def evaluate(self, expression: str, /, **more: JsonValue) -> JsonValue:
        return await self.run.template(templates.evaluate, expression, await self.values() | more)

    async def fill(self, value: JsonValue) -> JsonValue:
        return await self.run.template(templates.fill, value, await self.values())

    async def file_store(self, step: Scratch) -> FileStore | None:
        if step.store is None:
            return None
        return FileStore(self.worker.settings, await self.render(step.store))

    @property
    def directories(self) -> Directories:
        return self.run.directories(self.attempt.id)

    def result(self, outcome: str, summary: str = "", detail: Detail | None = None, **more: Any) -> Result:
        stored = self.facts.blob(detail) if detail else None
        return Result(
            **{
                "outcome": outcome,
                "workspace": self.workspace,
                "summary": preview(summary),
                "detail": stored,
                **more,
            }
        )

    def failure(self, code: str, message: str) -> Result:
        error = error_for(code, f"{self.attempt.id}: {message}")
        return self.result("error", message, Detail(feedback=error.message), error=error, binding=True)

    def evidence(self, kind: Any, passed: bool, summary: str, rating: float | None = None) -> Evidence:
        tree = snapshot_of(self.workspace).tree
        return Evidence(
            kind=kind,
            attempt=self.attempt.id,
            tree=tree,
            passed=passed,
            summary=preview(summary, 300),
            rating=rating,
        )

    async def wait(
        self, kind: WaitKind, summary: str, actions: list[Action], held: Result | None = None, **more: Any
    ) -> WaitOpened:
        workspace = held.workspace if held else self.workspace
        change = await self.run.commit_at(workspace)
        await self.run.save_diff(workspace, change)
        self.notices += change.notices
        evidence = [*self.run.evidence(workspace), *([held.evidence] if held and held.evidence else [])]
        wait = self._wait(kind, summary, actions, workspace).but(
            commit=snapshot_of(workspace).commit,
            diffstat=change.diffstat or "no changes",
            checks=evidence[-10:],
            **more,
        )
        return WaitOpened(attempt=self.attempt.id, wait=wait, held=held)

    def wait_for_the_machine(self, trouble: str) -> WaitOpened:
        """Wait for the operator. This shows no diff, since making one needs the disk."""
        return WaitOpened(
            attempt=self.attempt.id, wait=self._wait("operator", trouble, ["resume"], self.workspace)
        )

    def _wait(self, kind: WaitKind, summary: str, actions: list[Action], workspace: Workspace) -> Wait:
        tree = snapshot_of(workspace).tree
        return Wait(
            # All that a person was shown is in the id, so an answer to it can open nothing else.
            id=person_wait_id(self.run.id, self.attempt.id, tree, self.attempt.waits, summary),
            kind=kind,
            step=self.path,
            attempt=self.attempt.id,
            summary=clip(summary, limits.MESSAGE),
            actions=actions,
            tree=tree,
            since=datetime.now(UTC),
        )

    def sleep(self, seconds: float, doing: str) -> WaitOpened:
        """Ask to be called again after a durable timer. The wait's `since` stays that of the attempt's first timer."""
        now = datetime.now(UTC)
        before = self.attempt.wait
        wait = Wait(
            id=timer_id(self.attempt.waits),
            kind="timer",
            step=self.path,
            attempt=self.attempt.id,
            summary=preview(doing, 300),
            actions=[],
            tree=snapshot_of(self.workspace).tree,
            since=before.since if before else now,
            until=now + timedelta(seconds=seconds),
        )
        return WaitOpened(attempt=self.attempt.id, wait=wait)


StepHandler = Callable[[StepContext, Any], Awaitable[NextEntry]]
"""Gives the next entry for an open attempt. It takes the step, as the model of its own kind."""
