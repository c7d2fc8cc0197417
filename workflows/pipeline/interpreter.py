"""Drives a run's scopes. It knows no kind of step: activities turn steps into journal entries."""

import asyncio
import contextlib

from temporalio import workflow
from temporalio.exceptions import ActivityError

from towpath.contracts import names
from towpath.contracts.run.attempt_ids import scope_of
from towpath.contracts.run.journal import Begun, Branched, Decided, Detoured
from towpath.contracts.run.position import Frame, Open
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.temporal.activity_stubs import StepCall
from towpath.workflows.activity_calls import call, cancelling, despite_cancel, history_is_long
from towpath.workflows.pipeline.agent_children import Agents
from towpath.workflows.pipeline.journal_writer import Ledger


class Interpreter:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.agents = Agents(ledger)
        self._queue = ""
        self._steps: list[asyncio.Task[activity_stubs.Advance]] = []

    @property
    def halting(self) -> bool:
        return self.agents.yielding or cancelling()

    async def run(self) -> None:
        """Go on until the top scope ends, the run is cancelled, or its history is long."""
        watcher = asyncio.create_task(self._watch())
        try:
            await despite_cancel(self._drive(""))
        finally:
            watcher.cancel()

    async def _watch(self) -> None:
        await workflow.wait_condition(lambda: cancelling() or history_is_long())
        if not cancelling():
            self.agents.yielding = True
            await self.agents.signal(names.YIELD_SIGNAL)
            await workflow.wait_condition(cancelling)
        self.agents.cancel()
        for step in self._steps:
            step.cancel()

    async def _drive(self, scope: str) -> None:
        await workflow.wait_condition(lambda: self.ledger.position.pause is None or self.halting)
        try:
            await self._go(scope)
        except Exception:
            with contextlib.suppress(ActivityError):
                await self._unwind(scope)
            raise
        if self.ledger.position.frames[scope].left or cancelling():
            await self._unwind(scope)

    async def _go(self, scope: str) -> None:
        ledger = self.ledger
        while (frame := ledger.position.frames[scope]).left is None:
            if self.halting and not ledger.position.unwinding(scope):
                return
            if name := frame.to_acquire:
                ledger.note(Detoured(scope=scope, name=name, releasing=False))
            else:
                await self._move(scope, frame)

    async def _unwind(self, scope: str) -> None:
        """Give back what the scope holds, however it ended."""
        ledger = self.ledger
        attempt = ledger.position.frames[scope].open
        for inner in attempt.branches.scopes if attempt and attempt.branches else ():
            if ledger.position.holding(inner):
                await self._unwind(inner)
        while name := ledger.position.frames[scope].to_release:
            depth = len(ledger.position.frames[scope].detours)
            ledger.note(Detoured(scope=scope, name=name, releasing=True))
            while len((frame := ledger.position.frames[scope]).detours) > depth:
                await self._move(scope, frame)

    async def _move(self, scope: str, frame: Frame) -> None:
        ledger, attempt = self.ledger, frame.open
        if attempt is None:
            ledger.note(Begun(attempt=ledger.position.next_attempt(scope)))
        elif attempt.waiting:
            await self._wait(attempt)
        elif attempt.cursor and not attempt.stop:
            await ledger.save()
            await self.agents.run(attempt)
        elif attempt.branches and attempt.branches.staged:
            await self._stage(scope, attempt.id)
        elif attempt.branches and ledger.position.unfinished(attempt.branches):
            await self._branch(attempt.branches)
        else:
            await self._step(attempt)

    async def _wait(self, attempt: Open) -> None:
        ledger, wait = self.ledger, attempt.wait
        assert wait
        await ledger.save()
        timeout = max((wait.until - workflow.now()).total_seconds(), 0.001) if wait.until else None
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: not ledger.position.opened(attempt.id).waiting or self.halting, timeout=timeout
            )
        if ledger.position.opened(attempt.id).waiting and not self.halting:
            ledger.note(Decided(attempt=attempt.id, wait=wait.id, action="expire"))

    async def _branch(self, branches: Branched) -> None:
        slots = asyncio.Semaphore(branches.concurrency)

        async def drive(scope: str) -> None:
            async with slots:
                await self._drive(scope)
                await self.ledger.save()

        scopes = self.ledger.position.unfinished(branches)
        for ending in await asyncio.gather(*map(drive, scopes), return_exceptions=True):
            if ending is not None:
                raise ending

    async def _stage(self, scope: str, attempt: str) -> None:
        """Each time one of the attempt's scopes ends, ask its step which go on now."""
        ledger, driving = self.ledger, dict[str, asyncio.Task[None]]()
        try:
            while (
                (opened := ledger.position.frames[scope].open) and opened.id == attempt and not self.halting
            ):
                ended = [inner for inner, task in driving.items() if task.done()]
                for inner in ended:
                    driving.pop(inner).result()
                await self._step(opened)
                await ledger.save()
                opened = ledger.position.frames[scope].open
                for inner in opened.going if opened else ():
                    driving[inner] = driving.get(inner) or asyncio.create_task(self._drive(inner))
                if opened and driving:
                    await workflow.wait(driving.values(), return_when=asyncio.FIRST_COMPLETED)
        finally:
            await asyncio.gather(*driving.values(), return_exceptions=True)

    async def _step(self, attempt: Open) -> None:
        request = StepCall(head=await self.ledger.save(), attempt=attempt.id)
        if self.ledger.position.unwinding(scope_of(attempt.id)):
            cleaned = await call(activity_stubs.run_step, request, summary=_label(attempt))
            return self.ledger.note(*cleaned.entries)
        if cancelling() or self.ledger.position.opened(attempt.id) != attempt:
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
            # A budget that was raised meanwhile has already set the attempt going again.
            if self.ledger.position.opened(attempt.id) == attempt:
                self.ledger.note(*advance.entries)
        finally:
            self._steps.remove(step)


def _label(attempt: Open) -> str:
    return f"{attempt.id[-150:]} · {'conclude' if attempt.stop or attempt.decision or attempt.branches else 'run'}"
