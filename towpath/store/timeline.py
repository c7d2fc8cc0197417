"""A run's snapshots as a graph: who made each, and from which others."""

from dataclasses import dataclass, field

from towpath.contracts.run.attempt_ids import is_within, scope_of
from towpath.contracts.run.fold import admit, fold
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.journal import Admitted, AgentReady, BranchesReleased, FilesReplaced, Finished
from towpath.contracts.run.position import Position
from towpath.contracts.run.ways_back import present_files
from towpath.contracts.run.workspace import Snapshot, snapshot_of
from towpath.store import Store
from towpath.store.recording import turns_of


@dataclass(frozen=True)
class Moment:
    """The files after one turn or step."""

    snapshot: Snapshot
    definition: str
    """The hash of the definition in force, which has the base that these files belong to."""
    run: str | None = None
    attempt: str | None = None
    turn: int | None = None
    said: str = ""


@dataclass
class Timeline:
    last: Snapshot
    moments: dict[str, Moment] = field(default_factory=dict)
    """By commit."""
    parents: dict[str, list[str]] = field(default_factory=dict)
    """The last parent is the scope's own past, and any others are the branches that were merged into it."""

    def add(self, moment: Moment, parents: list[str] | None = None) -> None:
        """Files belong to the first moment that had them."""
        commit = moment.snapshot.commit
        if commit not in self.moments:
            self.moments[commit] = moment
            if parents is not None:
                self.parents[commit] = parents

    def line_to(self, commit: str) -> list[Moment]:
        """List the moments that led to a commit within its own scope, oldest first."""
        commits: dict[str, None] = {}
        while commit not in commits:
            commits[commit] = None
            commit = (self.parents.get(commit) or [commit])[-1]
        return [self.moments[one] for one in reversed(commits) if one in self.moments]

    def by_commit(self) -> dict[str, Moment]:
        """Give the moment of every ancestor of the last files. A turn may make several snapshots."""
        found: dict[str, Moment] = {}
        todo = [(self.last.commit, self.moments[self.last.commit])]
        while todo:
            commit, later = todo.pop()
            if commit not in found:
                found[commit] = self.moments.get(commit, later)
                todo += [(parent, found[commit]) for parent in self.parents.get(commit, [])]
        return found


async def timeline_of(store: Store, journal: FoldedJournal) -> Timeline:
    first = journal.entries[0]
    assert isinstance(first, Admitted)
    position = admit(first)
    stored = await store.facts.snapshot_parents(position.origin.family)
    timeline = Timeline(
        snapshot_of(first.workspace), parents={commit: [parent] for commit, parent in stored.items()}
    )

    definition = position.origin.definition
    timeline.add(Moment(snapshot_of(first.workspace), definition), parents=[])
    # A turn that changed nothing must not be taken for the author of edits that a person made before it.
    by_hand = {
        snapshot_of(entry.workspace)
        for entry in journal.entries
        if isinstance(entry, FilesReplaced)
        and (entry.asked or any(one.kind == "edit" for one in entry.statements))
    }
    attempts = set()
    for entry in journal.entries[1:]:
        run, definition = position.run, position.origin.definition
        if isinstance(entry, AgentReady) and entry.attempt not in attempts:
            attempts.add(entry.attempt)
            for turn in await turns_of(store, journal, entry.attempt):
                made = [one.after for one in turn.results if one.after != one.before] or [turn.files]
                for files in [one for one in made if snapshot_of(one) not in by_hand][-1:]:
                    timeline.add(
                        Moment(
                            snapshot_of(files),
                            definition,
                            turn.run,
                            turn.attempt,
                            turn.number,
                            turn.said,
                        )
                    )
        elif isinstance(entry, Finished | BranchesReleased):
            files = entry.result.workspace if isinstance(entry, Finished) else entry.workspace
            timeline.add(
                Moment(snapshot_of(files), definition, run, entry.attempt), _merged(position, entry.attempt)
            )
        elif isinstance(entry, FilesReplaced) and entry.workspace != present_files(position):
            # A follow-up's files are made from its new base, which has the earlier work as one commit.
            moment = Moment(
                snapshot_of(entry.workspace), definition, run, said="changed from outside the run"
            )
            timeline.add(moment, [snapshot_of(present_files(position)).commit])
        position = fold(position, entry)
    timeline.last = snapshot_of(present_files(position))
    # An agent that is at work has got further than the journal says.
    attempt = position.frames[position.main_scope()].open
    if attempt and attempt.agent and not attempt.agent.scratch and not attempt.wait:
        turns = await turns_of(store, journal, attempt.id)
        timeline.last = snapshot_of(turns[-1].files) if turns else timeline.last
    timeline.add(
        Moment(timeline.last, position.origin.definition, position.run, attempt.id if attempt else None)
    )
    return timeline


def _merged(position: Position, attempt: str) -> list[str] | None:
    """Give the parents of a snapshot that joins the attempt's branches. Git has only the last of them."""
    frames = position.frames
    heads = [frame.workspace for scope, frame in frames.items() if frame.left and is_within(scope, attempt)]
    if not heads:
        return None
    own = snapshot_of(frames[scope_of(attempt)].workspace).commit
    return [
        *dict.fromkeys(snapshot_of(head).commit for head in heads if snapshot_of(head).commit != own),
        own,
    ]
