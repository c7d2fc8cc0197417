"""The one comment in which a watch says how an issue stands, and asks what a run has to ask."""

from towpath.activities.forge.markdown import defused, fenced, mark_in, marked
from towpath.activities.forge.protocol import Comment
from towpath.activities.run.as_client import transport_of
from towpath.activities.watch.case import Case
from towpath.client.run import Run
from towpath.contracts.base import digest
from towpath.contracts.commit_messages import without_proposal
from towpath.contracts.money import dollars
from towpath.contracts.state import Wait
from towpath.contracts.text import clip
from towpath.contracts.watch import Stage

_COMMANDS = {
    "answer": "your answer",
    "approve": "`/approve`",
    "request-changes": "`/changes TEXT`",
    "reject": "`/reject`",
    "choose": "`/choose PICK`, with a line for each pick",
    "resume": "`/resume`",
}
_DIFF = 25_000
_PART = 6_000


def stage_of(case: Case) -> Stage:
    if case.is_live:
        return "waiting" if case.wait else "working"
    if case.delivery and case.delivery.state == "merged":
        return "merged"
    if case.state is None:
        return case.ticket.stage if case.is_wanted else "stopped"
    return "in_review" if case.pull and case.is_wanted else "stopped"


async def note_when_asked(case: Case) -> None:
    """Record since when the comment shows the run's present wait, by the forge's own clock."""
    comment = await _find(case)
    if (
        case.wait
        and comment
        and case.ticket.wait != case.wait.id
        and mark_in(comment.body).startswith(_mark(case))
    ):
        case.change(wait=case.wait.id, asked_at=comment.updated_at)


async def keep_up_to_date(case: Case) -> None:
    comment = await _find(case)
    text = _text(case)
    mark = f"{_mark(case)}_{digest(text)[:12]}"
    if comment is None or mark_in(comment.body) != mark:
        if case.wait:
            text += await _diff(case, case.wait)
        await case.forge.tracker.write_comment(
            case.ticket.issue, marked(text, mark), comment.id if comment else None
        )


def _mark(case: Case) -> str:
    return f"status_{digest(case.label.lower())[:8]}_{digest(case.wait and case.wait.id)[:12]}"


async def _find(case: Case) -> Comment | None:
    """Anybody can copy the mark. A comment of theirs must not become the one that people answer."""
    start = _mark(case).rpartition("_")[0]
    for comment in case.comments:
        if mark_in(comment.body).startswith(start) and (
            comment.author.endswith("[bot]") or await case.forge.tracker.can_write(comment.author)
        ):
            return comment
    return None


def _text(case: Case) -> str:
    ticket = case.ticket
    state = case.state
    headline, advice = _standing(case)
    parts = [f"**Towpath: {headline}**", case.queued, defused(ticket.note)]
    if case.wait:
        parts += _asking(case.wait)
    elif state and state.error:
        parts.append(fenced(clip(state.error.message, _PART)))
    elif state and state.ended:
        parts.append(defused(clip("\n".join(f"- {notice}" for notice in state.notices), _PART)))
    if case.is_wanted and advice:
        parts.append(f"Anyone with write access can {advice}.")
    if ticket.run:
        cost = "" if ticket.stage == "working" else f" Spent on this issue: {dollars(ticket.spent)}."
        parts.append(f"Run `{ticket.run}`.{cost}")
    return "\n\n".join(filter(None, parts))


def _standing(case: Case) -> tuple[str, str]:
    """Give a headline, and what people can do."""
    ticket = case.ticket
    state = case.state
    again = "take the label off and put it back, to start afresh"
    if ticket.stage == "merged":
        return f"merged {ticket.pull_url or ''}".strip(), ""
    if not case.is_wanted:
        return "stopped, because the issue was closed or lost its label", ""
    if state is None:
        return ("queued", "") if ticket.stage == "queued" else ("not started", again)
    if case.wait:
        return "waiting for you", f"reply with {' or '.join(_COMMANDS[one] for one in case.wait.actions)}"
    if not state.ended:
        step = f", at `{state.attempts[-1].step}`" if state.attempts else ""
        return f"working{step}", "reply to steer it, or with `/cancel`"
    if ticket.deciding:
        return f"merging or updating {ticket.pull_url}", ""
    if state.status != "succeeded":
        resume = "`/resume` or " if state.status == "failed" else ""
        ended = "failed" if state.status == "failed" else "was cancelled"
        return f"the run {ended}", f"reply with {resume}`/changes TEXT`" + (
            "" if case.pull else f", or {again}"
        )
    if case.pull:
        return (
            f"ready for review in {ticket.pull_url}",
            "review it, or reply with `/changes TEXT`, `/update` or `/merge`",
        )
    if case.delivery and case.delivery.state == "on_review":
        return "the pull request could not be opened", "reply with `/resume` to try again"
    if case.delivery:
        return f"{ticket.pull_url or 'the change'} was closed", again
    return "nothing was changed", "reply with `/changes TEXT`"


def _asking(wait: Wait) -> list[str]:
    options = [f"- {option}" for option in wait.options]
    if wait.choice:
        options += [f"- **{item.id}** {item.label}" for item in wait.choice.items]
        options.append(f"\nA pick is a number, or NUMBER=VERB with one of: {', '.join(wait.choice.verbs)}.")
    checks = [f"- {one.verdict}: {one.summary}" for one in wait.checks]
    parts = [wait.summary, "\n".join(options), without_proposal(wait.account), "\n".join(checks)]
    return [defused(clip(part, _PART)) for part in parts]


async def _diff(case: Case, wait: Wait) -> str:
    assert case.state
    if "approve" not in wait.actions:
        return ""
    diff = await Run(transport_of(case.worker), case.state.id).diff(wait.id)
    if not diff:
        return ""
    whole = f"\n\nThis is cut short. `towpath diff {case.state.id}` has it all." if len(diff) > _DIFF else ""
    shown = fenced(clip(diff, _DIFF), "diff")
    return f"\n\n<details><summary>{wait.diffstat}</summary>\n\n{shown}{whole}\n\n</details>"
