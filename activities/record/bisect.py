"""The `bisect` activity: which turn broke a check."""

import contextlib
import shlex
import uuid

from towpath.activities.checks.apart import SetupFailed, check_apart
from towpath.activities.context import WorkerContext
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.directories import Directories
from towpath.activities.workspace.grants import check_allowed
from towpath.activities.workspace.sandbox.command import CommandOutcome, Ran
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.record import Bisection, BisectRequest
from towpath.contracts.text import counted
from towpath.store.timeline import Moment, Timeline, timeline_of

_SHOWN = 2000


async def bisect(worker: WorkerContext, request: BisectRequest) -> Bisection:
    run = await RunContext.latest(worker, request.run, request.head)
    check_allowed(worker.settings, run.definition.environment, False)
    with contextlib.ExitStack() as cleanup:
        search = _Search(run, request, await timeline_of(worker.store, run.journal), cleanup)
        return (await search.answer()).but(checks_run=len(search.outcomes))


def spread_out(count: int) -> list[int]:
    """Order the positions from 1 to `count` so that any first few are spread evenly, the later ones first."""
    return sorted(range(1, count + 1), key=lambda position: (-(position & -position), -position))


class _Search:
    def __init__(
        self, run: RunContext, request: BisectRequest, timeline: Timeline, cleanup: contextlib.ExitStack
    ) -> None:
        self.run = run
        self.request = request
        self.timeline = timeline
        self.outcomes: dict[str, Ran] = {}
        self._cleanup = cleanup
        self._name = uuid.uuid4().hex

    async def answer(self) -> Bisection:
        line = self.timeline.line_to(self.timeline.last.commit)
        if await self._passes(line[-1]):
            return Bisection(outcome="passes", summary="the check passes on the run's latest files")
        between = spread_out(len(line) - 2)
        # A check may fail on the base too, such as a test that the run wrote.
        tried = between if self.request.exhaustive else between[: len(line).bit_length() + 1]
        for good in (0, *tried):
            if await self._passes(line[good]):
                return self._found(await self._first_bad(line[good:]))
        if len(tried) < len(between):
            where = f"on the base, at the end and at {len(tried)} of the {len(between)} changes between"
            summary = f"the check never passed where it was tried: {where}; --exhaustive tries them all"
        else:
            summary = (
                f"the check never passed: it fails on the base, and after {counted(len(line) - 1, 'change')}"
            )
        return Bisection(outcome="never_passed", summary=summary, output=self._output(line[-1]))

    async def _first_bad(self, line: list[Moment]) -> Moment:
        """The line's first moment passes, and its last one fails."""
        good, bad = 0, len(line) - 1
        while bad - good > 1:
            middle = (good + bad) // 2
            if await self._passes(line[middle]):
                good = middle
            else:
                bad = middle
        # Where branches were merged, one of them may have been broken already.
        for head in self.timeline.parents.get(line[bad].snapshot.commit, [])[:-1]:
            branch = self.timeline.line_to(head)
            shared = [moment for moment in branch if moment in line[:bad]]
            if shared and not await self._passes(branch[-1]):
                return await self._first_bad(branch[branch.index(shared[-1]) :])
        return line[bad]

    async def _passes(self, moment: Moment) -> bool:
        tree = moment.snapshot.tree
        if tree not in self.outcomes:
            worker = self.run.worker
            source = (await worker.store.facts.value(moment.definition, Definition)).source
            slot = f"{self.run.id}/{self._name}/{source.base}"
            directories = Directories(worker.machine, slot, "", source, self.run.definition.environment)
            self._cleanup.enter_context(directories.thrown_away())
            try:
                (self.outcomes[tree],) = await check_apart(directories, moment.snapshot, [self.request.check])
            except SetupFailed as failure:
                # If it fails on the base too, that is no turn's doing, and this raises.
                await check_apart(directories, source.origin, ["true"])
                self.outcomes[tree] = Ran("setup", CommandOutcome("exited", 1, failure.message))
        return self.outcomes[tree].passed

    def _found(self, moment: Moment) -> Bisection:
        where = f"{moment.attempt} turn {moment.turn}" if moment.turn else moment.attempt
        fork = None
        if moment.attempt:
            turn = f" --turn {moment.turn - 1}" if moment.turn else ""
            fork = f"towpath fork {self.run.id} --at {shlex.quote(moment.attempt)}{turn}"
        return Bisection(
            outcome="found",
            summary=f"{where or 'a change from outside the run'} broke the check",
            attempt=moment.attempt,
            turn=moment.turn,
            said=moment.said,
            output=self._output(moment),
            fork=fork,
        )

    def _output(self, moment: Moment) -> str:
        ran = self.outcomes[moment.snapshot.tree]
        return f"{ran.outcome.output[-_SHOWN:].rstrip()}\n[{ran.ending}]".lstrip()
