"""The `poll_forge` activity. What it writes to the forge can be written again with no harm."""

import contextlib
from collections.abc import Iterator

from towpath.activities.context import WorkerContext
from towpath.activities.forge.connect import forge_for
from towpath.activities.forge.protocol import Forge, Issue
from towpath.activities.watch import status_comment
from towpath.activities.watch.case import Case
from towpath.activities.watch.next_move import next_move
from towpath.activities.watch.room import Room
from towpath.activities.watch.tickets import case_of, take_up
from towpath.contracts import limits
from towpath.contracts.errors import ForgeUnavailable, TowpathError, error_for
from towpath.contracts.watch import Move, Polled, Watch, WatchInput

_MOVES_AT_ONCE = 5
_IGNORED_SHOWN = 20


async def poll_forge(worker: WorkerContext, given: WatchInput) -> Polled:
    assert given.watch
    try:
        forge = await forge_for(worker.settings, given.request.repo)
        return await _Poll(worker, forge, given.watch.but(error=None, ignored=[])).run()
    except ForgeUnavailable as outage:
        return Polled(watch=given.watch.but(error=outage.error), pause=outage.seconds)


class _Poll:
    def __init__(self, worker: WorkerContext, forge: Forge, watch: Watch) -> None:
        self.worker = worker
        self.forge = forge
        self.watch = watch
        self.tickets = {ticket.issue: ticket for ticket in watch.tickets}

    async def run(self) -> Polled:
        issues = {issue.number: issue for issue in await self.forge.tracker.labelled(self.watch.label)}
        cases: list[Case] = []
        # Work that has begun comes before new issues.
        for number in sorted(
            {*self.tickets, *issues}, key=lambda number: (not self._has_begun(number), number)
        ):
            with self._apart(number):
                cases += filter(None, [await self._examine(number, issues.get(number))])
        # An issue that could not be examined may have a run too.
        idle = {case.ticket.issue for case in cases if not (case.is_live or case.ticket.deciding)}
        room = Room(self.watch, [one for one in self.tickets.values() if one.run and one.issue not in idle])
        moves: list[Move] = []
        for case in cases:
            if len(moves) < _MOVES_AT_ONCE:
                with self._apart(case.ticket.issue):
                    moves += filter(None, [await self._tend(case, room)])
        return Polled(
            watch=self.watch.but(tickets=[self.tickets[key] for key in sorted(self.tickets)]), moves=moves
        )

    def _has_begun(self, number: int) -> bool:
        return number in self.tickets and self.tickets[number].run is not None

    async def _examine(self, number: int, listed: Issue | None) -> Case | None:
        known = ticket = self.tickets.get(number)
        if listed and (known.stage == "stopped" if known else len(self.tickets) < limits.WATCHED_ISSUES):
            ticket = await take_up(self.forge, self.watch, listed, known)
            if ticket is None:
                self.watch = self.watch.but(ignored=[*self.watch.ignored, number][:_IGNORED_SHOWN])
        if ticket is None:
            return None
        issue = listed or await self.forge.tracker.issue(number)
        case = await case_of(self.worker, self.forge, self.watch, ticket, issue)
        # Runs that a new ticket finds were counted before the issue was closed and opened again.
        if ticket.run:
            self.watch = self.watch.but(spent=round(self.watch.spent + case.ticket.spent - ticket.spent, 6))
        self.tickets[number] = case.ticket
        return case

    async def _tend(self, case: Case, room: Room) -> Move | None:
        await status_comment.note_when_asked(case)
        move = await next_move(case, room)
        self.tickets[case.ticket.issue] = case.ticket
        if move:
            return move.but(run=case.state.id if case.state else None)
        was_merged = case.ticket.stage == "merged"
        case.change(stage=status_comment.stage_of(case))
        if case.ticket.stage == "merged":
            case.change(note="")
        if not case.is_wanted and await self._is_merging(case):
            return None
        if not (case.is_wanted or case.ticket.deciding):
            del self.tickets[case.ticket.issue]
        if case.issue:
            await status_comment.keep_up_to_date(case)
            # A forge closes it itself only if the pull request was for the default branch.
            if case.ticket.stage == "merged" and case.issue.is_open and not was_merged:
                await self.forge.tracker.close(case.ticket.issue)
        if case.ticket.issue in self.tickets:
            self.tickets[case.ticket.issue] = case.ticket
        return None

    async def _is_merging(self, case: Case) -> bool:
        """The forge closes the issue at the merge, and the delivery hears of that a little later."""
        return case.pull is not None and await self.forge.pull_details(case.pull) is None

    @contextlib.contextmanager
    def _apart(self, number: int) -> Iterator[None]:
        """What goes wrong with one issue is reported, and does not hold up the others."""
        try:
            yield
        except ForgeUnavailable:
            raise
        except TowpathError as error:
            self.watch = self.watch.but(error=error_for(error.code, f"#{number}: {error.message}"))
