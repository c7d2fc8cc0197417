"""Looking at one run."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Literal

from temporalio.service import RPCError

from towpath.client import deliveries, record
from towpath.client.following import Changes, event_stream
from towpath.client.stalls import stall_of
from towpath.client.transport import NoWorker, Transport, translated
from towpath.contracts import names
from towpath.contracts.errors import (
    InvalidInput,
    Refused,
    Unavailable,
    WaitTimeout,
)
from towpath.contracts.events import Event
from towpath.contracts.outline import AttemptRecord, Outline
from towpath.contracts.reading import (
    DiffQuery,
    DocumentQuery,
    LogLine,
    LogQuery,
    Output,
    OutputQuery,
    ReportQuery,
)
from towpath.contracts.record import Bisection, Blame
from towpath.contracts.run import memos
from towpath.contracts.state import State


class RunView:
    """The methods of `Run` that change nothing in the run."""

    def __init__(self, transport: Transport, id: str) -> None:
        self.id = id
        self._transport = transport

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id!r})"

    async def state(self) -> State:
        """Give the run's state. This needs no worker, as long as Temporal has the run's history."""
        state = await self._transport.unabridged(await self._state())
        return await self._completed(await self._examined(state))

    async def watch(self) -> AsyncIterator[State]:
        """The state whenever it changes, until the run ends or needs a person. Outages are waited out."""
        state = await self._state()
        last = None
        async with Changes(self._transport.temporal) as changes:
            while True:
                if state != last:
                    last = state
                    yield state
                if state.status != "running":
                    return
                await changes.next(state)
                try:
                    state = await self._state()
                except Unavailable:
                    changes.again()

    async def wait(self, timeout: float | None = None) -> State:
        """Wait until the run ends or needs a person. A timeout raises `WaitTimeout`, and the run goes on."""
        state = await self._state()
        try:
            async with asyncio.timeout(timeout):
                if state.status == "running":
                    async for state in self.watch():  # noqa: B007
                        pass
        except TimeoutError:
            raise WaitTimeout(f"run {self.id} is still running after {timeout:g} s") from None
        return await self._completed(state)

    async def logs(
        self, *, after: int = 0, follow: bool = False, tail: int | None = None
    ) -> AsyncIterator[LogLine]:
        """Give the log's lines past the cursor `after`, or only those of its last `tail` entries.

        With `follow`, go on until the run ends or needs a person.
        """
        with translated():
            request = LogQuery(run=self.id, after=after, tail=tail)
        while True:
            more = (await self._state()).status == "running" and follow
            while (page := await self._transport.read(request)).next:
                for line in page.lines:
                    yield line
                request = request.but(after=page.next, tail=None)
            if not more:
                return
            await asyncio.sleep(0.5)

    async def events(self, *, after: int = 0, follow_pulls: bool = False) -> AsyncIterator[Event]:
        """Give the events past the cursor `after` until the run ends. Waits and outages do not end the stream.

        With `follow_pulls`, it goes on until none of the run's pull requests is open.
        """
        stream = event_stream(self._transport, self.id, self._state, after, follow_pulls, self._completed)
        async with contextlib.aclosing(stream):
            async for event in stream:
                yield event

    async def report(self) -> str:
        """One self-contained HTML page. With no worker up it is written from the database, without diffs."""
        state = memos.bounded((await self.state()).but(attempts=[], evidence=[]))
        head = None if state.kind == "chain" else await self._transport.head_of(self.id)
        try:
            saved = await self._transport.read(ReportQuery(run=self.id, state=state, head=head))
        except NoWorker:
            from towpath.report.page import render_report

            store = await self._transport.store()
            if store is None:
                raise
            return await render_report(store, state, head, None)
        page = DocumentQuery(run=self.id, document=saved.document)
        return (await self._transport.read_whole(page)).decode()

    async def diff(self, wait_id: str | None = None) -> str:
        """The work so far against the base, as `git apply` takes it. Bytes that are not UTF-8 are surrogates.

        Of a run that waits, it is what the wait is about; with several waits, name one.
        """
        state = await self._state()
        waits = [wait for wait in state.waiting if wait_id in (None, wait.id)]
        if wait_id and not waits:
            raise Refused(f"that wait of run {self.id} is not open", "stale_wait")
        snapshot = (waits[0].commit if len(waits) == 1 else "") or state.snapshot
        if not snapshot:
            return ""
        whole = await self._transport.read_whole(DiffQuery(run=self.id, snapshot=snapshot))
        return whole.decode(errors="surrogateescape")

    async def diff_between(self, before: str, after: str) -> str:
        """What turns one of the run's snapshots into another. Waits, turns and outlines name those."""
        await self._state()
        with translated():
            request = DiffQuery(run=self.id, snapshot=before, other=self.id, other_snapshot=after)
        return (await self._transport.read_whole(request)).decode(errors="surrogateescape")

    async def outline(self) -> Outline:
        """The whole task, the graph, the agents' accounts, and what else the state leaves out."""
        return await record.outline(self._transport, await self._state())

    async def attempt(self, id: str, *, first_turn: int = 0) -> AttemptRecord:
        """What one attempt did, with 50 of its turns."""
        return await record.attempt(self._transport, self.id, id, first_turn)

    async def stored_file(self, sha256: str) -> bytes:
        """The content of a file that one of its steps stored."""
        return await record.stored_file(self._transport, self.id, sha256)

    async def diff_to(self, other: "RunView") -> str:
        """What turns this run's files into the other's."""
        ours, theirs = await self._state(), await other._state()
        for state in (ours, theirs):
            if not state.snapshot:
                raise Refused(f"{state.id} has no files of its own to compare")
        request = DiffQuery(
            run=self.id, snapshot=ours.snapshot, other=other.id, other_snapshot=theirs.snapshot
        )
        return (await self._transport.read_whole(request)).decode(errors="surrogateescape")

    async def output(self, at: str = "") -> Output:
        """What an attempt gave, or a step's latest, or else the run's latest."""
        head = await self._transport.head_of(self.id)
        with translated():
            request = OutputQuery(run=self.id, at=at, head=head)
        return Output.model_validate_json(await self._transport.read_whole(request))

    async def blame(self, path: str) -> Blame:
        """The attempt and turn that wrote each line of one of the run's present files."""
        return await record.blame(self._transport, self.id, path)

    async def bisect(self, check: str, *, exhaustive: bool = False) -> Bisection:
        """Find the turn that broke a check. It runs in the sandbox, and no model is called."""
        return await record.bisect(self._transport, self.id, check, exhaustive)

    async def export(
        self, file: str | os.PathLike[str], *, format: Literal["towpath", "atif"] = "towpath"
    ) -> Path:
        """Write the run's whole record, for `Client.import_run`; or its agents' trajectory."""
        return await record.export(self._transport, self.id, file, format)

    async def _state(self) -> State:
        state = await self._transport.state(self.id)
        if state.kind == "chain":
            raise InvalidInput(f"{self.id} is a chain; get it with `find` or `chains.get`")
        return state

    async def _examined(self, state: State) -> State:
        if state.ended:
            return state.but(progress=await deliveries.merge_under_way(self._transport, state))
        return state.but(stall=await stall_of(self._transport.temporal, self.id))

    async def _completed(self, state: State) -> State:
        """Add the forks and the current deliveries, which are not in the run's own memo."""
        return state.but(
            forks=await self._forks(), deliveries=await deliveries.current(self._transport, state)
        )

    async def _forks(self) -> list[str]:
        store = await self._transport.store()
        if store:
            return await store.journals.forks(self.id)
        with contextlib.suppress(RPCError):
            found = self._transport.temporal.list_workflows(f"{names.PARENT_ATTRIBUTE} = '{self.id}'")
            return sorted({execution.id async for execution in found if execution.parent_id is None})
        return []
