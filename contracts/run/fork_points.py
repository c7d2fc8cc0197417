"""Finding the moment that a fork or `resume --from` goes back to."""

from towpath.contracts.errors import InvalidInput
from towpath.contracts.run.agent import Cursor
from towpath.contracts.run.attempt_ids import is_within, owner_of, path_of, scope_of
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.journal import (
    AgentReady,
    AttemptEntry,
    Begun,
    Branched,
    Decided,
    Detoured,
    Entry,
    Forked,
    Resumed,
    Rewind,
    Steered,
)
from towpath.contracts.text import listing, preview


def find_attempt(journal: FoldedJournal, at: str) -> str:
    """The one attempt that `STEP`, `STEP@VISIT` or an attempt's id names."""
    attempts = journal.position.attempts
    if any(attempt.id == at for attempt in attempts):
        return at
    step, _, visit = at.partition("@")
    found = [
        attempt.id
        for attempt in attempts
        if step in (attempt.step, attempt.step.rpartition("/")[2]) and visit in ("", str(attempt.visit))
    ]
    if len(found) == 1:
        return found[0]
    if found:
        raise InvalidInput(
            f'"{preview(at)}" is ambiguous; choose from: {listing(found, 40)}', "ambiguous_cut"
        )
    choices = listing((attempt.id for attempt in attempts), 40) or "none has begun yet"
    raise InvalidInput(
        f'run {journal.position.run} has no attempt "{preview(at)}"; choose from: {choices}', "unknown_cut"
    )


def cut(journal: FoldedJournal, attempt: str, cursor: Cursor | None) -> tuple[int, list[Entry]]:
    """How many entries a fork shares with its source, and the later ones of siblings that it keeps.

    The cut is before the attempt begins or, with a `cursor`, where its agent last set off before that turn.
    """
    entries = list(journal.entries)
    shared = entries.index(Begun(attempt=attempt))
    if cursor:
        shared = 1 + max(
            index
            for index, entry in enumerate(entries)
            if isinstance(entry, AgentReady) and entry.attempt == attempt and _is_before(entry.cursor, cursor)
        )
    then = FoldedJournal.of(entries[:shared]).position
    scopes = set(then.frames)
    if then.unwinding(scope_of(attempt)):
        raise InvalidInput(f"{attempt} only cleaned up; fork from an earlier attempt", "unknown_cut")
    pauses = {entry.pause.id for entry in entries if isinstance(entry, Forked) and entry.pause}
    # What the agent had been told by that turn must reach the agents after it too.
    read = max(cursor.steered - then.steering.accepted, 0) if cursor else 0
    kept: list[Entry] = [*[entry for entry in entries[shared:] if isinstance(entry, Steered)][:read]]
    for entry in entries[shared:]:
        if entry.kind in ("ended", "replaced") or (isinstance(entry, Resumed) and entry.rewind):
            break
        if (
            isinstance(entry, Detoured)
            and entry.scope in scopes
            and _in_sibling(entry.scope, scope_of(attempt))
        ):
            kept.append(entry)
        if not isinstance(entry, AttemptEntry) or (isinstance(entry, Decided) and entry.wait in pauses):
            continue
        # A plan's later steps were opened on the source's result, so they are not the fork's siblings.
        if scope_of(entry.attempt) in scopes and _in_sibling(scope_of(entry.attempt), scope_of(attempt)):
            kept.append(entry)
            scopes.update(entry.scopes if isinstance(entry, Branched) else ())
    return shared, kept


def _is_before(start: Cursor, cursor: Cursor) -> bool:
    return start.turn < cursor.turn or (start.turn == cursor.turn and start.pending is not None)


def _in_sibling(other: str, scope: str) -> bool:
    while scope and not is_within(other, scope):
        if is_within(other, owner_of(scope)):
            return True
        scope = scope_of(scope)
    return False


def rewind_to(journal: FoldedJournal, step: str) -> Rewind:
    """Describe going back to a top-level step's latest visit, or to the visit that is named."""
    begun = [entry.attempt for entry in journal.on_this_base() if isinstance(entry, Begun)]
    choices = [attempt for attempt in begun if not scope_of(attempt)]
    found = [attempt for attempt in choices if step in (attempt, path_of(attempt))]
    if not found:
        raise InvalidInput(
            f'no step "{preview(step)}" to redo; choose from: {listing(choices, 40)}', "unknown_cut"
        )
    before = FoldedJournal.of(list(journal.entries[: journal.entries.index(Begun(attempt=found[-1]))]))
    top = before.position.frames[""]
    return Rewind(attempt=found[-1], workspace=top.workspace, holds=top.holds)
