"""What is to be done next about one issue. People's comments come first, then reviews, conflicts and CI."""

from towpath import catalog
from towpath.activities.forge import ci_checks
from towpath.activities.forge.connect import fetch_commit, fetch_tip
from towpath.activities.forge.issue_task import as_shown, images_in
from towpath.activities.forge.markdown import mark_in
from towpath.activities.forge.protocol import Comment, PullDetails
from towpath.activities.watch import commands, reviews
from towpath.activities.watch.case import Case
from towpath.activities.watch.room import Room
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.mirror import Mirror
from towpath.contracts import limits
from towpath.contracts.base import digest
from towpath.contracts.commit_messages import closing_nothing
from towpath.contracts.text import clip
from towpath.contracts.watch import Move, Verb

_AT_A_WAIT: tuple[Verb, ...] = ("answer", "approve", "request-changes", "reject", "choose")


async def next_move(case: Case, room: Room) -> Move | None:
    ticket = case.ticket
    if not case.is_wanted:
        return Move(verb="cancel", then=ticket, key="unwanted") if case.is_live else None
    if ticket.run is None:
        return await _for_the_queue(case, room) if ticket.stage == "queued" else None
    if not case.is_live and (ticket.deciding or (case.delivery and case.delivery.state == "merged")):
        return None
    move = await _for_comments(case, room)
    if move or case.queued or case.is_live or case.pull is None:
        return move
    if case.ticket.threads and case.state and case.state.status == "succeeded":
        await reviews.answer_threads(case)
    pull = await case.forge.pull_details(case.pull)
    if pull is None:
        return None
    move = await _for_reviews(case) or await _for_conflict(case, pull) or await _for_ci(case, pull)
    return _paid(case, room, move) if move else None


async def _for_the_queue(case: Case, room: Room) -> Move | None:
    for comment in case.comments:
        is_cancel = commands.parse(as_shown(comment.body))[0] == "cancel" and not mark_in(comment.body)
        is_later = comment.created_at >= case.ticket.labelled_at
        if is_cancel and is_later and await case.forge.tracker.can_write(comment.author):
            case.change(stage="stopped", note=f"{comment.author} cancelled it.")
            return None
    started = case.ticket.but(issue_comment=max((one.id for one in case.comments), default=0))
    return _paid(case, room, Move(verb="start", then=started))


def _paid(case: Case, room: Room, move: Move) -> Move | None:
    share = room.take(case.ticket)
    if share is None:
        case.queued = room.why_not
        return None
    return move.but(max_cost=share, then=move.then.but(allowed=case.ticket.spent + share))


async def _for_comments(case: Case, room: Room) -> Move | None:
    tracker = case.forge.tracker
    on_pull = await tracker.comments(case.pull) if case.pull else []
    unread = [(one, "issue_comment") for one in case.comments if one.id > case.ticket.issue_comment]
    unread += [(one, "pull_comment") for one in on_pull if one.id > case.ticket.pull_comment]
    for comment, cursor in sorted(unread, key=lambda pair: pair[0].id):
        verb: Verb | None = None
        written, text = commands.parse(as_shown(comment.body))
        is_for_us = written or (text and cursor == "issue_comment")
        if is_for_us and not mark_in(comment.body) and await tracker.can_write(comment.author):
            verb = _meant_by(case, comment, written)
        if verb is None:
            case.change(**{cursor: comment.id})
            continue
        move = Move(
            verb=verb,
            then=case.ticket.but(**{cursor: comment.id}, repairs=0),
            key=f"comment {comment.id}",
            text=text[: limits.MESSAGE + 1],
            by=comment.author,
            images=[url[:500] for url in (*images_in(comment.body), *comment.files)][
                : 2 * limits.IMAGES_AT_ONCE
            ],
        )
        if verb not in ("continue", "resume", "update"):
            return move
        paid = _paid(case, room, move)
        if paid and verb == "resume":
            return await _as_resume(case, paid)
        if paid or not case.is_live:
            return paid
        # A `/cancel` must not queue behind it.
        case.change(**{cursor: comment.id}, note=f"It was not resumed. {case.queued}")
        case.queued = ""
    return None


async def _as_resume(case: Case, move: Move) -> Move:
    """A run's cap counts what it has spent already. An interrupted attempt is released by its name."""
    assert case.state and move.max_cost
    spent = await case.worker.store.spending.charged([case.state.id])
    attempt = case.wait.attempt if case.wait and case.wait.kind == "interrupted" else ""
    return move.but(max_cost=spent + move.max_cost, text=attempt)


def _meant_by(case: Case, comment: Comment, written: Verb | None) -> Verb | None:
    """Give the move that a writer's comment calls for. If a command calls for none, the ticket's note says so."""
    assert case.state
    ticket = case.ticket
    wait = case.wait
    is_shown = wait and ticket.wait == wait.id and ticket.asked_at and comment.created_at >= ticket.asked_at
    actions = wait.actions if wait and is_shown else []
    if case.is_live:
        if written in (*_AT_A_WAIT, "resume") and written in actions:
            return written
        if written is None and "answer" in actions:
            return "answer"
        if written in (None, "request-changes"):
            return "steer"
        if written == "cancel":
            return written
    elif written == "request-changes" or (written is None and _came_too_late(case)):
        return "continue"
    elif written == "resume" and case.state.status == "failed":
        return written
    elif written == "resume" and case.delivery and case.delivery.state == "on_review":
        return "pr"
    elif written in ("merge", "update") and case.pull:
        return written
    if written:
        case.change(note=f"{comment.author}'s `/{written}` did nothing: the run was not waiting for that.")
    return None


def _came_too_late(case: Case) -> bool:
    """Tell whether plain words were meant for a run that has since ended, with nobody having stopped it."""
    assert case.state
    was_stopped = case.state.status == "cancelled" or (
        case.state.error and case.state.error.code == "rejected"
    )
    return case.ticket.stage in ("working", "waiting") and not was_stopped


async def _for_reviews(case: Case) -> Move | None:
    found = await reviews.next_round(case)
    if found is None:
        return None
    then = case.ticket.but(review_note=found.last, threads=found.threads[: limits.REVIEW_THREADS], repairs=0)
    return Move(verb="continue", then=then, key=f"review {found.last}", text=found.text, by=found.by)


async def _for_conflict(case: Case, pull: PullDetails) -> Move | None:
    assert case.delivery
    if not pull.may_conflict:
        return None
    settings = case.worker.settings
    repo = case.delivery.repo
    tip = await fetch_tip(settings, case.forge, repo, pull.target_branch)
    compared = digest(tip, pull.head_commit)[:16]
    if tip is None or compared == case.ticket.compared:
        return None
    await fetch_commit(settings, case.forge, repo, pull.head_commit)
    _, conflicts = await trees.merge(Mirror(settings.home, repo).git, tip, pull.head_commit)
    if conflicts:
        return Move(verb="update", then=case.ticket.but(compared=compared), key=f"conflict {compared}")
    case.change(compared=compared)
    return None


async def _for_ci(case: Case, pull: PullDetails) -> Move | None:
    assert case.state
    ticket = case.ticket
    # After a failure or a cancel, it is for a person to say what comes next.
    if ticket.repaired == pull.head_commit or case.state.status != "succeeded":
        return None
    checks = await case.forge.checks(pull.head_commit)
    standing, _ = ci_checks.summarize(checks, [])
    if standing == "passed":
        case.change(repairs=0)
    if standing != "failed":
        return None
    if ticket.repairs >= limits.CI_REPAIRS:
        case.change(repaired=pull.head_commit, note=f"CI still fails after {ticket.repairs} repairs.")
        return None
    report = closing_nothing(await ci_checks.explain(case.forge, checks), but=[])
    return Move(
        verb="continue",
        then=ticket.but(repaired=pull.head_commit, repairs=ticket.repairs + 1),
        key=f"ci {pull.head_commit}",
        text=catalog.note("ci_failed", report=clip(report, limits.MESSAGE - 1000)),
        by="CI",
    )
