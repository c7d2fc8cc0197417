"""A pull request's review threads: given to an agent as one message, and answered when it is done."""

import re
from dataclasses import dataclass

from towpath import catalog
from towpath.activities.forge.issue_task import as_shown
from towpath.activities.forge.markdown import defused, fenced, mark_in, marked
from towpath.activities.forge.protocol import ReviewNote
from towpath.activities.run.context import RunContext
from towpath.activities.watch.case import Case
from towpath.contracts import limits
from towpath.contracts.base import digest
from towpath.contracts.commit_messages import closing_nothing, without_proposal
from towpath.contracts.text import clip, listing, preview

_REPLY = re.compile(r"""(?s)<reply to=["']?(\d+)["']?>(.*?)</reply>""")
_WHOLE_REVIEW = 0
_ROOM = limits.MESSAGE - 1000
_LONGEST_NOTE = 12_000
_EARLIER = 4
_HUNK_LINES = 4


@dataclass(frozen=True)
class Round:
    text: str
    by: str
    threads: list[int]
    """With those that were owed a reply before."""
    last: tuple[float, int, int]


def place_of(note: ReviewNote) -> tuple[float, int, int]:
    return note.at.timestamp(), note.review, note.id


async def next_round(case: Case) -> Round | None:
    """Gather what writers have said in reviews since the last round, as far as one message holds it."""
    assert case.pull
    tracker = case.forge.tracker
    trusted = [
        note
        for note in await tracker.review_notes(case.pull)
        if as_shown(note.body) and note.verdict != "approve" and await tracker.can_write(note.author)
    ]
    new = [note for note in trusted if place_of(note) > case.ticket.review_note and not mark_in(note.body)]
    threads = list(case.ticket.threads)
    blocks: list[str] = []
    taken: list[ReviewNote] = []
    for note in new:
        known = threads if note.thread in threads else [*threads, note.thread]
        earlier = [
            one
            for one in trusted
            if one.thread == note.thread and place_of(one) < place_of(note) and one not in taken
        ]
        block = _block(note, earlier if note.id else [], known.index(note.thread) + 1)
        if taken and (sum(map(len, blocks)) + len(block) > _ROOM or len(known) > limits.REVIEW_THREADS):
            break
        threads = known
        blocks.append(f"{block}\n\n")
        taken.append(note)
    if not taken:
        return None
    text = catalog.note("review_round", threads="".join(blocks).strip())
    by = listing(dict.fromkeys(note.author for note in taken), 3)
    return Round(clip(text, limits.MESSAGE - 100), preview(by), threads, place_of(taken[-1]))


def _block(note: ReviewNote, earlier: list[ReviewNote], number: int) -> str:
    place = ":".join(str(part) for part in (preview(note.path, 300), note.line) if part)
    lines = "\n".join(line[:200] for line in note.hunk.splitlines()[-_HUNK_LINES:])
    parts = [fenced(lines, "diff")] if lines else []
    for one in earlier[-_EARLIER:]:
        by = "you" if mark_in(one.body) else one.author
        parts.append(catalog.note("review_earlier", by=by, text=clip(as_shown(one.body), 300)))
    parts.append(catalog.note("issue_comment", by=note.author, text=clip(as_shown(note.body), _LONGEST_NOTE)))
    if note.on_old_side:
        place += ", before the change"
    return catalog.note(
        "review_thread", number=number, place=place or "the whole change", text="\n".join(parts)
    )


async def answer_threads(case: Case) -> None:
    """Reply to each thread that the run, which has succeeded, was given."""
    assert case.state and case.pull
    tracker = case.forge.tracker
    run = await RunContext.latest(case.worker, case.state.id)
    accounts = [run.secret_scan.masked(text) for text in await _accounts(run)]
    replies = {int(number): text.strip() for account in accounts for number, text in _REPLY.findall(account)}
    general = without_proposal(_REPLY.sub("", accounts[-1])) if accounts else ""
    done = f"See {case.state.deliveries[0].commit}." if case.state.deliveries else "Nothing was changed."
    notes = await tracker.review_notes(case.pull)
    posted = {mark_in(note.body) for note in notes}
    posted |= {mark_in(comment.body) for comment in await tracker.comments(case.pull)}
    for number, thread in enumerate(case.ticket.threads, 1):
        mark = digest(run.id, thread)
        said = defused(closing_nothing(clip(replies.get(number) or general, 4000), but=[]))
        body = marked(f"{said}\n\n{done}".strip(), mark)
        # The thread may have been deleted since.
        first = next((note for note in notes if note.thread == thread), None)
        if mark in posted:
            continue
        if thread == _WHOLE_REVIEW:
            await tracker.write_comment(case.pull, body)
        elif first:
            await tracker.reply(case.pull, first, body)
    case.change(threads=[])


async def _accounts(run: RunContext) -> list[str]:
    """Give the closing messages since the first follow-up that these threads were given to."""
    own = {entry.attempt for entry in run.journal.results_on_this_base()}
    accounts = list((await run.accounts(lambda attempt: attempt in own)).values())
    return accounts if run.position.ended and run.position.ended.deliveries else accounts[-1:]
