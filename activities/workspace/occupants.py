"""The sessions that are open on a worker, each in one directory, and when each of them ends.

Their jobs are frozen whenever the worker itself works in that directory, so that a snapshot is of one moment.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

import structlog
from filelock import FileLock

from towpath.activities.runtime.file_locks import try_lock
from towpath.activities.workspace.session import Session
from towpath.contracts.run.attempt_ids import is_visible_from, is_within
from towpath.contracts.run.position import Position

log = structlog.get_logger()
MARK = "occupied"
"""A file beside a directory's tree. It is locked while jobs run there, and stays until their writes are undone."""
_LOOK_EVERY = 2


@dataclass(eq=False)
class Occupant:
    run: str
    attempt: str
    root: Path
    session: Session
    lasts: bool
    """Whether it stays when the directory is released: an agent's does, and a deployment's."""
    serves: bool = False


class Occupants:
    def __init__(self) -> None:
        self._all: list[Occupant] = []
        self._locks: dict[Path, FileLock] = {}
        self._held: set[Path] = set()

    def of(self, root: Path) -> list[Occupant]:
        return [one for one in self._all if one.root == root]

    def has(self, run: str) -> bool:
        return any(one.run == run for one in self._all)

    def servers(self, run: str, attempt: str) -> list[Occupant]:
        """List the local deployments that the attempt can see, oldest first."""
        return [
            one
            for one in self._all
            if one.run == run and one.serves and is_visible_from(one.attempt, attempt)
        ]

    def add(self, occupant: Occupant) -> None:
        occupant.session.neighbours = lambda: [one.session for one in self.of(occupant.root)]
        self._all.append(occupant)

    @contextlib.asynccontextmanager
    async def frozen(self, root: Path, attempt: str) -> AsyncIterator[None]:
        """Keep the directory still while the worker holds it. Another attempt's session there is over."""
        self._held.add(root)
        try:
            await self.end(lambda one: one.root == root and one.attempt != attempt and not one.serves)
            await asyncio.gather(*(one.session.freeze() for one in self.of(root)))
            yield
            await self.end(lambda one: one.root == root and not (one.lasts and one.session.loopback))
            if root not in self._locks and any(one.session.jobs for one in self.of(root)):
                lock = try_lock(root / MARK)
                assert lock
                self._locks[root] = lock
            await asyncio.gather(*(one.session.thaw() for one in self.of(root)))
        except BaseException:
            await self.end(lambda one: one.root == root)
            raise
        finally:
            self._held.discard(root)

    async def end(self, is_over: Callable[[Occupant], bool]) -> None:
        over = [one for one in self._all if is_over(one)]
        # Those that have joined a deployment's loopback go first.
        guests = [one for one in self._all if any(one.session.server is other.session for other in over)]
        for one in dict.fromkeys([*guests, *over]):
            await asyncio.shield(self._close(one))

    async def _close(self, occupant: Occupant) -> None:
        # It stays listed until its jobs are gone, so that whoever takes its directory meanwhile waits for that.
        await occupant.session.close()
        if occupant in self._all:
            self._all.remove(occupant)
        if not self.of(occupant.root) and occupant.root in self._locks:
            self._locks.pop(occupant.root).release()

    async def end_finished(self, run: str, position: Position | None) -> None:
        """End the run's sessions that its position no longer needs. With no position, the run is over."""
        await self.end(
            lambda one: (
                one.run == run and one.root not in self._held and not (position and _is_needed(one, position))
            )
        )

    async def watch(self, position_of: Callable[[str], Awaitable[Position | None]]) -> None:
        """Another worker may finish the attempt, or the run may be terminated, so this worker has to look."""
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            for run in {one.run for one in self._all if one.root not in self._held}:
                # One that opens while the position is being read may be newer than it.
                known = list(self._all)
                try:
                    position = await position_of(run)
                except Exception as error:
                    log.warning("could not look at a run that has processes", run=run, error=str(error))
                    continue
                if all(one in known for one in self._all if one.run == run):
                    await self.end_finished(run, position)


def _is_needed(occupant: Occupant, position: Position) -> bool:
    for attempt in (frame.open for frame in position.frames.values() if frame.open):
        # What lies within an agent's attempt is one of its helpers.
        if attempt.id == occupant.attempt or (attempt.agent and is_within(occupant.attempt, attempt.id)):
            return True
    return occupant.serves and is_held(occupant.attempt, position)


def is_held(attempt: str, position: Position) -> bool:
    """Tell whether the attempt is a part of acquiring a resource that the run still has."""
    holds = (hold for frame in position.frames.values() for hold in frame.holds.values())
    return any(hold.live and is_within(attempt, hold.attempt) for hold in holds)
