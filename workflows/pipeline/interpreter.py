"""Drives a run's scopes. It knows no kind of step: activities turn steps into journal entries."""

import asyncio
import contextlib

from temporalio import workflow
from temporalio.exceptions import ActivityError, FailureError

from towpath.contracts.run.attempt_ids import scope_of
from towpath.contracts.run.journal import Begun, Branched, Decided, Detoured
from towpath.contracts.run.position import Frame, OpenAttempt
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.tenants import CAP_REACHED
from towpath.workflows.activity_calls import call, cancelling, history_is_long
from towpath.workflows.pipeline.agent_children import AgentChildren
from towpath.workflows.pipeline.journal_writer import JournalWriter
from towpath.workflows.pipeline.tenant_room import TenantRoom
from towpath.workflows.queue.turns import Turns

_EVENTS_A_SCOPE = 100


class Interpreter:
    def __init__(self, journal: JournalWriter, turns: Turns) -> None:
        self.journal = journal
        self.agents = AgentChildren(journal)
        self.room = TenantRoom(journal, turns)
        self._queue = ""
        self._bug = asyncio.Future[None]()
        self._steps: list[asyncio.Task[activity_stubs.StepEntries]] = []

    @property
    def halting(self) -> bool:
        return self.agents.yielding or cancelling()

    async def run(self) -> None:
        """Go on until the top scope ends, the run is cancelled, or its history is long."""
        watcher = asyncio.create_task(self._watch())
        try:
            # Cancellation must not tear through the scopes: each stops by itself, and releases what it holds.
            driving = asyncio.create_task(self._drive(""))
            while not (driving.done() or self._bug.done()):
                with contextlib.suppress(asyncio.CancelledError):
                    await workflow.wait([driving, self._bug], return_when=asyncio.FIRST_COMPLETED)
            (self._bug if self._bug.done() else driving).result()
        finally:
            watcher.cancel()

    async def _watch(self) -> None:
        """Stop the agents when the history grows long, and everything when the run is cancelled."""
        await workflow.wait_condition(lambda: cancelling() or self._history_is_long())
        if not cancelling():
            await self.agents.hand_back()
            await workflow.wait_condition(cancelling)
        self.agents.cancel()
        for step in self._steps:
            step.cancel()

    def _history_is_long(self) -> bool:
        events = self.journal.history_events
        if not history_is_long(events):
            return False
        # Every scope has to stop for a new history, so that is done less often while many are at work.
        at_work = sum(frame.open is not None for frame in self.journal.position.frames.values())
        return history_is_long(events and events + _EVENTS_A_SCOPE * at_work)

    async def _drive(self, scope: str) -> None:
        try:
            await workflow.wait_condition(lambda: self.journal.position.pause is None or self.halting)
            await self._go_and_unwind(scope)
        except FailureError:
            raise
        except Exception as bug:
            # It must fail this very workflow task. Were other branches to go on, no fix could replay the history.
            if not self._bug.done():
                self._bug.set_exception(bug)
            raise

    async def _go_and_unwind(self, scope: str) -> None:
        try:
            await self._go(scope)
        except FailureError:
            with contextlib.suppress(ActivityError):
                await self._unwind(scope)
            raise
        if self.journal.position.frames[scope].left or cancelling():
            await self._unwind(scope)

    async def _go(self, scope: str) -> None:
        journal = self.journal
        while (frame := journal.position.frames[scope]).left is None:
            if self.halting and not journal.position.unwinding(scope):
                return
            name = frame.to_acquire
            if name:
                journal.add(Detoured(scope=scope, name=name, releasing=False))
            else:
                await self._move(scope, frame)

    async def _unwind(self, scope: str) -> None:
        """Release every resource that the scope holds, however the scope ended."""
        journal = self.journal
        attempt = journal.position.frames[scope].open
        for inner in attempt.branches.scopes if attempt and attempt.branches else ():
            if journal.position.holding(inner):
                await self._unwind(inner)
        while name := journal.position.frames[scope].to_release:
            depth = len(journal.position.frames[scope].detours)
            journal.add(Detoured(scope=scope, name=name, releasing=True))
            while len((frame := journal.position.frames[scope]).detours) > depth:
                await self._move(scope, frame)

    async def _move(self, scope: str, frame: Frame) -> None:
        """Take the scope one move further. What that is depends only on the state of its open attempt."""
        journal = self.journal
        attempt = frame.open
        if attempt is None:
            journal.add(Begun(attempt=journal.position.next_attempt(scope)))
        elif attempt.waiting:
            await self._wait(attempt)
        elif self.room.is_needed and not journal.position.unwinding(scope):
            await self.room.take_place(attempt.id, lambda: self.halting)
        elif attempt.cursor and not attempt.stop:
            await self.agents.run(attempt, await journal.hand_over())
        elif attempt.branches and attempt.branches.staged:
            await self._stage(scope, attempt.id)
        elif attempt.branches and journal.position.unfinished(attempt.branches):
            await self._branch(attempt.branches)
        else:
            await self._step(attempt)

    async def _wait(self, attempt: OpenAttempt) -> None:
        journal = self.journal
        wait = attempt.wait
        assert wait
        await journal.save()

        def is_over() -> bool:
            return not journal.position.opened(attempt.id).waiting or self.halting

        if wait.reason == CAP_REACHED and attempt.stop:
            if await self.room.await_money(attempt.stop.needs or 0, is_over) and not is_over():
                journal.add(Decided(attempt=attempt.id, wait=wait.id, action="resume"))
            return
        timeout = max((wait.until - workflow.now()).total_seconds(), 0.001) if wait.until else None
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(is_over, timeout=timeout)
        if not is_over():
            journal.add(Decided(attempt=attempt.id, wait=wait.id, action="expire"))

    async def _branch(self, branches: Branched) -> None:
        slots = asyncio.Semaphore(branches.concurrency)

        async def drive(scope: str) -> None:
            async with slots:
                await self._drive(scope)
                await self.journal.save()

        scopes = self.journal.position.unfinished(branches)
        for ending in await asyncio.gather(*map(drive, scopes), return_exceptions=True):
            if ending is not None:
                raise ending

    async def _stage(self, scope: str, attempt: str) -> None:
        """Each time one of the attempt's scopes ends, ask its step which go on now."""
        journal = self.journal
        driving = dict[str, asyncio.Task[None]]()
        try:
            while (
                (opened := journal.position.frames[scope].open) and opened.id == attempt and not self.halting
            ):
                ended = [inner for inner, task in driving.items() if task.done()]
                for inner in ended:
                    driving.pop(inner).result()
                await self._step(opened)
                await journal.save()
                opened = journal.position.frames[scope].open
                for inner in opened.going if opened else ():
                    driving[inner] = driving.get(inner) or asyncio.create_task(self._drive(inner))
                if opened and driving:
                    await workflow.wait(driving.values(), return_when=asyncio.FIRST_COMPLETED)
        finally:
            await asyncio.gather(*driving.values(), return_exceptions=True)

    async def _step(self, attempt: OpenAttempt) -> None:
        request = await self.journal.next_call(attempt=attempt.id)
        if self.journal.position.unwinding(scope_of(attempt.id)):
            # A release is not among `_steps`, so cancelling the run cannot interrupt it.
            cleaned = await call(activity_stubs.run_step, request, summary=_label(attempt), cleanup=True)
            self.journal.confirm(request, cleaned)
            return self.journal.add(*cleaned.entries)
        # Storing the journal let other tasks run, and an update may have changed the attempt meanwhile.
        if cancelling() or self.journal.position.opened(attempt.id) != attempt:
            return None
        step = asyncio.create_task(
            call(activity_stubs.run_step, request, summary=_label(attempt), near=self._queue)
        )
        self._steps.append(step)
        try:
            advance = await step
        except (ActivityError, asyncio.CancelledError):
            if not cancelling():
                raise
        else:
            self._queue = advance.queue
            self.journal.confirm(request, advance)
            # A budget that was raised meanwhile has already set the attempt going again.
            if self.journal.position.opened(attempt.id) == attempt:
                self.journal.add(*advance.entries)
        finally:
            self._steps.remove(step)


def _label(attempt: OpenAttempt) -> str:
    return f"{attempt.id[-150:]} · {'conclude' if attempt.stop or attempt.decision or attempt.branches else 'run'}"
