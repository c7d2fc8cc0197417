"""A run's state as text, ending in what to do next."""

import textwrap

from towpath.cli.output import table
from towpath.contracts.choices import Choice
from towpath.contracts.durations import age
from towpath.contracts.error_codes import remedy_for
from towpath.contracts.reading import LogLine
from towpath.contracts.run.attempt_ids import branch_index, owner_of, scope_of
from towpath.contracts.run.next_commands import commands_after, commands_at
from towpath.contracts.state import Attempt, Remark, State, Wait
from towpath.contracts.text import counted, preview
from towpath.report.status import facts_of

EXIT_CODES = {"succeeded": 0, "failed": 1, "cancelled": 1, "waiting": 3, "running": 0}
_SHOWN_ATTEMPTS = 30


def describe(state: State, link: str | None) -> str:
    facts = [("stalled", stall(state)), ("task", state.task), *facts_of(state)]
    if state.status == "running" and state.moved_at:
        facts.append(("last progress", f"{age(state.moved_at)} ago"))
    facts.append(("now", "; ".join(map(str, state.progress))))
    for check in [] if state.waiting else state.evidence:
        if check.tests and not check.void:
            facts += [("tests", str(check.tests)), ("proving", ", ".join(check.tests.proving))]
    if state.review:
        earlier_files = ", of earlier files" if state.review.void else ""
        facts.append(
            (
                "review",
                f"{state.review.verdict.removeprefix('review ')}{earlier_files}: {state.review.summary}",
            )
        )
    facts += [("comment", preview(str(comment), 1000)) for comment in _open_comments(state)]
    facts += [("evidence", file.location) for one in state.evidence if not one.void for file in one.files]
    if state.parent:
        facts.append((state.parent.relation, state.parent.run + state.parent.point))
    facts.append(("linked runs", ", ".join(state.forks)))
    facts += [("notice", notice) for notice in state.notices]
    if state.abridged:
        facts.append(("abridged", "start a worker, or set TOWPATH_DATABASE_URL, to see all of it"))
    facts.append(("web UI", link or ""))
    headline = f"{state.id}: {state.status}"
    if state.stall:
        headline += ", but stalled"
    if state.summary:
        headline += f", {state.summary}"
    parts = [headline + "\n" + table([[name, text] for name, text in facts if text], "  ")]
    if state.attempts:
        rows = [
            [
                one.id,
                one.outcome or "open",
                counted(one.turns, "turn") if one.turns else "",
                preview(one.summary, 80),
            ]
            for one in _by_branch(state.attempts)
        ]
        if len(rows) > _SHOWN_ATTEMPTS:
            earlier = f"  ({len(rows) - _SHOWN_ATTEMPTS} earlier attempts are in --json)\n"
        else:
            earlier = ""
        parts.append(earlier + table(rows[-_SHOWN_ATTEMPTS:], "  "))
    if state.error:
        parts.append(f"Error ({state.error.code}): {state.error.message}")
        if state.attempts:
            parts.append(f"Remedy: {remedy_for(state.id, state.error.code)}")
    parts += [describe_wait(state, wait) for wait in state.waiting]
    commands = commands_after(state)
    if commands:
        parts.append("Next:\n" + "\n".join(f"  {command}" for command in commands))
    return "\n\n".join(part.rstrip() for part in parts)


def stall(state: State) -> str:
    if state.stall is None:
        return ""
    again = f"; next try at {state.stall.next_try.astimezone():%H:%M:%S}" if state.stall.next_try else ""
    return f"{state.stall.detail}{again}"


def _by_branch(attempts: list[Attempt]) -> list[Attempt]:
    """Sort attempts in the order they began, but with each branch's attempts together."""
    order = {one.id: index for index, one in enumerate(attempts)}

    def place(attempt: str) -> tuple[int, ...]:
        scope = scope_of(attempt)
        branch = branch_index(scope) or 0
        return (*(place(owner_of(scope)) if scope else ()), branch, order[attempt])

    return sorted(attempts, key=lambda one: place(one.id))


def describe_wait(state: State, wait: Wait) -> str:
    lines = [
        textwrap.indent(wait.summary, "| ", lambda _: True),
        *([f"changes: {wait.diffstat}"] if wait.diffstat else []),
    ]
    lines += [f"  {path}" for path in wait.files]
    for heading, text in (
        ("the agent's account:", wait.account),
        ("the commit's message:", wait.commit_message),
    ):
        if text:
            lines += [heading, textwrap.indent(text, "| ", lambda _: True)]
    for check in wait.checks:
        lines.append(f"{check.attempt} ({check.kind}): {check.summary}")
        lines += [textwrap.indent(str(comment), "  | ", lambda _: True) for comment in check.comments]
    if wait.choice:
        lines += _items(wait.choice)
    if wait.quorum > 1 or wait.approvers:
        named = f" among {', '.join(wait.approvers)}" if wait.approvers else ""
        lines.append(
            f"approvals: {len(wait.approved_by)} of {wait.quorum}{named}"
            + "".join(f"; {one} has" for one in wait.approved_by)
        )
    lines += commands_at(state, wait)
    spec = "".join(f"{spec.id}, " for spec in state.specs if spec.status == "running")
    return (
        f"{state.id} waits at {spec}{wait.attempt} ({wait.reason or wait.kind}, {age(wait.since)}):\n"
        + textwrap.indent("\n".join(lines), "  ")
    )


def _items(choice: Choice) -> list[str]:
    lines = []
    for item in choice.items:
        default = f"By default: {item.default.verb}: {item.default.text}".rstrip(": ") if item.default else ""
        more = textwrap.indent(f"{item.detail}\n{default}".strip(), "   | ", lambda _: True)
        lines += [f"{item.id}. {item.label}", *filter(None, [more])]
    return lines


def _open_comments(state: State) -> list[Remark]:
    """List the comments on the present files, unless a wait shows them."""
    if any(wait.checks for wait in state.waiting):
        return []
    return [comment for evidence in state.evidence if not evidence.void for comment in evidence.comments]


def log_line(line: LogLine) -> str:
    place = " ".join(filter(None, (line.attempt, f"#{line.turn}" if line.turn else "")))
    text = textwrap.indent(line.text.rstrip(), "    ").lstrip(" ")
    return " ".join(
        filter(
            None,
            (
                f"{line.at.astimezone():%H:%M:%S}",
                place,
                "" if line.kind == "event" else f"{line.kind}:",
                text,
            ),
        )
    )
