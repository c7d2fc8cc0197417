"""One run: looking at it, and acting on it."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack

from pydantic import JsonValue
from temporalio.service import RPCError

from towpath.client import arguments, cancelling, deliveries, linked_runs, record, updates
from towpath.client.attachments import Attach, upload
from towpath.client.following import Changes, event_stream
from towpath.client.stalls import stall_of
from towpath.client.transport import NoWorker, Transport, translated
from towpath.contracts import names
from towpath.contracts.chains import Control
from towpath.contracts.choices import Pick
from towpath.contracts.delivery import DeliveryRequest, DeliveryResult
from towpath.contracts.errors import (
    InvalidInput,
    Refused,
    Unavailable,
    WaitTimeout,
)
from towpath.contracts.events import Event
from towpath.contracts.money import Budget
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
from towpath.contracts.requests import Action, Decision, ResumeRequest, SteerRequest
from towpath.contracts.run import memos
from towpath.contracts.run.decisions import PersonRequest
from towpath.contracts.state import Acknowledgement, State
from towpath.contracts.text import listing


class Run:
    """Every act takes a `request_id`: a repeat is harmless, and a changed repeat raises `Conflict`."""

    def __init__(self, transport: Transport, id: str) -> None:
        self.id = id
        self._transport = transport

    def __repr__(self) -> str:
        return f"Run({self.id!r})"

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

    async def diff_to(self, other: "Run") -> str:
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

    async def choose(
        self, wait_id: str, *picks: Pick | str, by: str | None = None, request_id: str | None = None
    ) -> Acknowledgement:
        """Text is read as `Pick.parse` does. Items that get no pick keep their defaults."""
        with translated():
            made = [Pick.parse(one) if isinstance(one, str) else one for one in picks]
        return await self._decide("choose", wait_id, "", by, request_id, made)

    async def approve(
        self,
        wait_id: str,
        text: str = "",
        *,
        by: str | None = None,
        request_id: str | None = None,
        commit_message: str | None = None,
    ) -> Acknowledgement:
        return await self._decide("approve", wait_id, text, by, request_id, commit_message=commit_message)

    async def request_changes(
        self,
        wait_id: str,
        text: str,
        *,
        by: str | None = None,
        request_id: str | None = None,
        attach: Attach = (),
    ) -> Acknowledgement:
        return await self._decide("request-changes", wait_id, text, by, request_id, attach=attach)

    async def reject(
        self, wait_id: str, text: str = "", *, by: str | None = None, request_id: str | None = None
    ) -> Acknowledgement:
        return await self._decide("reject", wait_id, text, by, request_id)

    async def answer(
        self,
        wait_id: str,
        text: str,
        *,
        by: str | None = None,
        request_id: str | None = None,
        attach: Attach = (),
    ) -> Acknowledgement:
        return await self._decide("answer", wait_id, text, by, request_id, attach=attach)

    async def steer(
        self, text: str, *, by: str | None = None, request_id: str | None = None
    ) -> Acknowledgement:
        """Send the agent a message, which it reads at its next turn. `State.steering` shows whether it has."""
        with translated():
            request = SteerRequest(request_id=arguments.request_id(request_id), text=text, by=by)
        return await self._send(request)

    async def cancel(self, *, by: str | None = None, request_id: str | None = None) -> Acknowledgement:
        """Cancel the run. This is accepted with no worker up, and a run that has ended stays as it is."""
        return await cancelling.cancel(self._transport, self.id, arguments.request_id(request_id), by)

    async def resume(
        self,
        *,
        max_cost: arguments.Cost = None,
        max_tokens: int | None = None,
        max_time: float | str | None = None,
        attempt: str | None = None,
        from_step: str | None = None,
        by: str | None = None,
        request_id: str | None = None,
    ) -> Acknowledgement:
        """Go on with a run that failed, is paused, or waits for its budget, its provider or its operator."""
        with translated():
            budget = Budget(max_cost=max_cost, max_tokens=max_tokens, max_time=max_time)
            request = ResumeRequest(
                request_id=arguments.request_id(request_id),
                budget=budget,
                attempt=attempt,
                from_step=from_step,
                by=by,
            )
        return await self._resume(request)

    async def fork(
        self,
        *,
        at: str = "",
        turn: int | None = None,
        message: str = "",
        variables: Mapping[str, JsonValue] | None = None,
        model: str | None = None,
        max_cost: arguments.Cost = None,
        start: bool = False,
        reload: bool = False,
        checks: Sequence[str] | None = None,
        setup: Sequence[str] | None = None,
        take_over: bool = False,
        best_of: int | None = None,
        judge: Literal["model", "person"] = "model",
        request_id: str | None = None,
        **options: Unpack[arguments.Options],
    ) -> "Run":
        """A new run with the files and conversation of that moment, or of the present. It is paused unless `start`.

        It has this run's labels, priority and tenant, unless given others. `reload` takes today's project and
        pipeline files, and `take_over` delivers to this run's pull request. With `best_of`, so many rivals go on
        from that moment, and `judge` keeps one.
        """
        given: dict[str, Any] = {
            "at": at,
            "turn": turn,
            "message": message,
            "variables": variables or {},
            "model": model,
        }
        given |= {"start": start, "reload": reload, "checks": checks, "setup": setup, "take_over": take_over}
        given |= {"best_of": best_of, "judge": judge}
        child = await linked_runs.fork(self._transport, self.id, request_id, max_cost, given | options)
        return Run(self._transport, child)

    async def continue_(
        self,
        text: str,
        *,
        by: str | None = None,
        commit_message: str | None = None,
        max_cost: arguments.Cost = None,
        request_id: str | None = None,
        **options: Unpack[arguments.Options],
    ) -> "Run":
        """Ask an ended run for more. The new run has its conversation, and adds one commit to its branch."""
        given: dict[str, Any] = {"follow_up": text, "by": by, "commit_message": commit_message, "start": True}
        child = await linked_runs.fork(self._transport, self.id, request_id, max_cost, given | options)
        return Run(self._transport, child)

    async def rerun(
        self,
        *,
        live: bool = False,
        effects: bool = False,
        max_cost: arguments.Cost = None,
        request_id: str | None = None,
        **options: Unpack[arguments.Options],
    ) -> "Run":
        """Play the recorded replies through today's tools and checks, as a new run. See `State.divergence`.

        With `live`, the model takes over where it first differs. With `effects`, it acts outside again.
        """
        given: dict[str, Any] = {"rerun": {"live": live, "effects": effects}, "start": True}
        child = await linked_runs.fork(self._transport, self.id, request_id, max_cost, given | options)
        return Run(self._transport, child)

    async def retry(
        self,
        *,
        base: str | None = None,
        max_cost: arguments.Cost = None,
        request_id: str | None = None,
        **options: Unpack[arguments.Options],
    ) -> "Run":
        """Start the same request again, on today's base and with today's project and pipeline files."""
        child = await linked_runs.retry(self._transport, self.id, request_id, base, max_cost, dict(options))
        return Run(self._transport, child)

    async def checkout(
        self, folder: str | os.PathLike[str], *, at: str = "", turn: int | None = None
    ) -> Path:
        """Make a git checkout of the run's present files, or of those after an attempt or one of its turns."""
        from towpath.client import local_checkout

        return await local_checkout.check_out(self._transport, self.id, folder, at, turn)

    async def adopt(
        self, folder: str | os.PathLike[str], *, by: str | None = None, request_id: str | None = None
    ) -> Acknowledgement:
        """Hand the edits in a `checkout` to a waiting or failed run, which then checks its files again."""
        from towpath.client import local_checkout

        return await local_checkout.adopt(self.id, folder, by, arguments.request_id(request_id), self._resume)

    async def merge(
        self,
        *,
        into: str | None = None,
        resolve: bool = False,
        dry_run: bool = False,
        commit: str | None = None,
        by: str | None = None,
        request_id: str | None = None,
        commit_message: str | None = None,
    ) -> DeliveryResult:
        """Merge its deliveries, after checking again if the base has moved. `commit` is the one that you saw."""
        return await self._deliver(
            "merge",
            request_id,
            into=into,
            by=by,
            resolve=resolve,
            dry_run=dry_run,
            commit_message=commit_message,
            commit=commit,
        )

    async def pull_request(
        self,
        *,
        into: str | None = None,
        commit: str | None = None,
        by: str | None = None,
        request_id: str | None = None,
        commit_message: str | None = None,
        draft: bool = False,
        reviewers: Sequence[str] = (),
        labels: Sequence[str] = (),
        upstream: bool = False,
    ) -> DeliveryResult:
        """Push its deliveries and open their pull requests. The last four add to the project's `pull_request`."""
        pull = {"draft": draft, "reviewers": reviewers, "labels": labels, "upstream": upstream}
        return await self._deliver(
            "pr",
            request_id,
            into=into,
            by=by,
            commit=commit,
            commit_message=commit_message,
            pull=pull if any(pull.values()) else None,
        )

    async def update_pull_request(
        self, *, resolve: bool = False, by: str | None = None, request_id: str | None = None
    ) -> DeliveryResult:
        """Merge its target into its open pull request, once the run's checks pass on the result."""
        return await self._deliver("update", request_id, resolve=resolve, by=by)

    async def discard(
        self, *, commit: str | None = None, by: str | None = None, request_id: str | None = None
    ) -> DeliveryResult:
        return await self._deliver("discard", request_id, commit=commit, by=by)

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

    async def _deliver(self, action: str, request_id: str | None, **options: Any) -> DeliveryResult:
        state = await self.state()
        if state.kind == "chain":
            runs = listing(spec.run_id for spec in state.specs if spec.run_id)
            raise Refused(f"of a chain, that is decided for each spec's run: {runs}", "no_delivery")
        if not state.deliveries:
            raise Refused(f"run {self.id} has delivered nothing; its status is {state.status}", "no_delivery")
        with translated():
            request = DeliveryRequest.model_validate(
                {"run": self.id, "action": action, "request_id": arguments.request_id(request_id), **options}
            )
        return await deliveries.decide(self._transport, request, state.deliveries)

    async def _forks(self) -> list[str]:
        store = await self._transport.store()
        if store:
            return await store.journals.forks(self.id)
        with contextlib.suppress(RPCError):
            found = self._transport.temporal.list_workflows(f"{names.PARENT_ATTRIBUTE} = '{self.id}'")
            return sorted({execution.id async for execution in found if execution.parent_id is None})
        return []

    async def _decide(
        self,
        action: Action,
        wait_id: str,
        text: str,
        by: str | None,
        request_id: str | None,
        picks: Sequence[Pick] = (),
        commit_message: str | None = None,
        attach: Attach = (),
    ) -> Acknowledgement:
        with translated():
            decision = Decision(
                request_id=arguments.request_id(request_id),
                wait_id=wait_id,
                action=action,
                text=text,
                by=by,
                picks=list(picks),
                attachments=await upload(self._transport, self.id, attach),
                commit_message=commit_message,
            )
        return await self._send(decision)

    async def _send(self, request: Decision | SteerRequest) -> Acknowledgement:
        name = names.DECIDE_UPDATE if isinstance(request, Decision) else names.STEER_UPDATE
        return await self._update(name, request) or await updates.after_the_end(
            self._transport, self.id, request
        )

    async def _update(self, name: str, request: PersonRequest | Control) -> Acknowledgement | None:
        return await updates.send_update(self._transport, self.id, name, request)

    async def _resume(self, request: ResumeRequest) -> Acknowledgement:
        while True:
            description = await self._transport.describe(self.id)
            if description and description.live:
                done = await self._update(names.RESUME_UPDATE, request)
            else:
                done = await updates.restart(self._transport, self.id, description, request)
            if done:
                return done
            await asyncio.sleep(0.1)


async def state_after_a_request(run: Run) -> State:
    """A request that was taken must not seem to have failed because the database is down. Temporal's word will do."""
    try:
        return await run.state()
    except Unavailable:
        description = await run._transport.describe(run.id)
        if description is None:
            raise
        return description.state
