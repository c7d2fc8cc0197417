"""The watch workflow: look at the forge, do what that calls for, and sleep."""

import asyncio
import contextlib
from collections.abc import Iterator

from temporalio import workflow
from temporalio.exceptions import ActivityError

from towpath.contracts import limits, names
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.watch import MEMO, MoveCall, Polled, Watch, WatchInput, WatchRequest
from towpath.workflows.activity_calls import (
    UNDECODABLE,
    call,
    cancelling,
    error_of,
    failure_of,
    finish_despite_cancel,
    history_is_long,
    holding_on_bugs,
)


@workflow.defn(name=names.WATCH_WORKFLOW, failure_exception_types=UNDECODABLE)
class WatchWorkflow:
    @workflow.init
    def __init__(self, given: WatchInput) -> None:
        self.request = given.request
        self.watch = given.watch or Watch(
            id=workflow.info().workflow_id, repo=given.request.repo, label=given.request.label
        )
        self.shown: Watch | None = None
        self.turn = asyncio.Lock()
        self.reconfigured = False

    @workflow.run
    async def run(self, given: WatchInput) -> None:
        with holding_on_bugs():
            if self.watch.status != "watching":
                await self.take(given.request)
            while not (cancelling() or history_is_long(limits.HISTORY_EVENTS)):
                pause = await self.look()
                if pause and not cancelling():
                    with contextlib.suppress(TimeoutError):
                        await workflow.wait_condition(lambda: self.reconfigured, timeout=pause)
            await finish_despite_cancel(workflow.wait_condition(workflow.all_handlers_finished))
        if cancelling():
            raise asyncio.CancelledError
        workflow.continue_as_new(
            WatchInput(request=self.request, watch=self.watch), memo={MEMO: self.watch.for_the_memo()}
        )

    async def look(self) -> float:
        """Give the seconds until the next look. After a move there may be more to do at once."""
        async with self.turn:
            self.reconfigured = False
            given = WatchInput(request=self.request, watch=self.watch)
            polled = Polled(watch=self.watch)
            with self.noting_failure():
                polled = await call(activity_stubs.poll_forge, given, summary="look at the forge")
                self.watch = polled.watch
            for move in polled.moves:
                with self.noting_failure():
                    asked = MoveCall(request=self.request, move=move)
                    making = call(activity_stubs.make_move, asked, summary=f"#{move.then.issue}: {move.verb}")
                    self.watch = self.watch.having(await finish_despite_cancel(making))
            self.show()
        has_moved = self.watch.tickets != polled.watch.tickets
        return 0 if has_moved else max(polled.pause, self.watch.poll)

    @contextlib.contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except ActivityError as failure:
            self.watch = self.watch.but(error=None if cancelling() else error_of(failure))

    @workflow.update(name=names.CONFIGURE_UPDATE)
    async def configure(self, request: WatchRequest) -> Watch:
        return await self.take(request)

    async def take(self, request: WatchRequest) -> Watch:
        """Take new settings, if they can work."""
        async with self.turn:
            try:
                self.watch = await call(
                    activity_stubs.open_watch, WatchInput(request=request, watch=self.watch)
                )
            except ActivityError as failure:
                raise failure_of(error_of(failure)) from None
            self.request = request
            self.reconfigured = True
            self.show()
        return self.watch

    def show(self) -> None:
        if self.watch != self.shown:
            self.shown = self.watch
            workflow.upsert_memo({MEMO: self.watch.for_the_memo()})

    @workflow.query(name=names.POSITION_QUERY)
    def whole(self) -> Watch:
        return self.shown or self.watch
