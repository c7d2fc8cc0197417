"""A run's state as text, ending in what to do next."""

import shlex
import textwrap

from towpath.cli.output import table
from towpath.contracts.choices import Choice
from towpath.contracts.durations import age
from towpath.contracts.error_codes import remedy_for
from towpath.contracts.money import cap_named_in
from towpath.contracts.reading import LogLine
from towpath.contracts.run.attempt_ids import branch_index, owner_of, scope_of
from towpath.contracts.state import Attempt, Delivery, Remark, State, Wait
from towpath.contracts.tenants import CAP_REACHED
from towpath.contracts.text import counted, preview

EXIT_CODES = {"succeeded": 0, "failed": 1, "cancelled": 1, "waiting": 3, "running": 0}
_SHOWN_ATTEMPTS = 30
_CAP_OPTIONS = {"cost": "--max-cost USD", "tokens": "--max-tokens N", "time": "--max-time TIME"}


def describe(state: State, link: str | None) -> str:
    facts = [
        ["stalled", stall(state)],
        ["task", state.task],
        ["labels", ", ".join(f"{name}={value}" for name, value in state.labels.items())],
        ["pipeline", state.pipeline],
        ["credential", state.credential or ""],
        ["repository", f"{state.repo} at {state.base[:10]}" if state.repo else ""],
        ["usage", f"{state.usage}; cap {_cap(state)}" if state.base else ""],
        [
            "last progress",
            f"{age(state.moved_at)} ago" if state.status == "running" and state.moved_at else "",
        ],
        ["now", "; ".join(map(str, state.progress))],
        [
            "steering",
            f"{state.steering.accepted} accepted, {state.steering.consumed} consumed"
            if state.steering.accepted
            else "",
        ],
        [
            "progress",
            ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in state.tally)
            if state.tally
            else "",
        ],
        *(["delivery", _delivery(delivery)] for delivery in state.deliveries[-_SHOWN_ATTEMPTS:]),
        ["outcome", state.outcome or ""],
        ["plan", state.plan_id or ""],
        ["steps", ", ".join(f"{step} {status}" for step, status in state.steps.items())],
        ["review", _review(state)],
        *(["comment", preview(str(comment), 1000)] for comment in _open_comments(state)),
        *(
            ["evidence", file.location]
            for evidence in state.evidence
            if not evidence.void
            for file in evidence.files
        ),
        *(["skill", f"{skill.folder} at {skill.commit[:10]}"] for skill in state.skills),
        _parent(state),
        ["linked runs", ", ".join(state.forks)],
        *(["notice", notice] for notice in state.notices),
        [
            "abridged",
            "start a worker, or set TOWPATH_DATABASE_URL, to see all of it" if state.abridged else "",
        ],
        ["web UI", link or ""],
    ]
    headline = f"{state.id}: {state.status}"
    if state.stall:
        headline += ", but stalled"
    if state.summary:
        headline += f", {state.summary}"
    parts = [headline + "\n" + table([row for row in facts if row[1]], "  ")]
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
    commands = _next(state)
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
    lines += _commands(state, wait)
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


def _picks(choice: Choice) -> list[str]:
    verbs = "|".join(f"{verb}:TEXT" if verb in choice.with_text else verb for verb in choice.verbs)
    one = "N" if len(choice.verbs) == 1 and not choice.with_text else f"N={verbs}"
    return [one if choice.most == 1 else f"{one} ...", *(f"{reply}:TEXT" for reply in choice.replies)]


def _commands(state: State, wait: Wait) -> list[str]:
    commands = []
    by = "--by NAME" if wait.approvers or wait.quorum > 1 else ""
    if wait.reason == CAP_REACHED:
        return [f"towpath tenant set {shlex.quote(state.tenant or '')} --max-cost USD"]
    for action in wait.actions:
        if action == "resume":
            commands.append(f"towpath resume {state.id} {_resume_option(wait)}".rstrip())
            continue
        offered = [shlex.quote(preview(option, 200)) for option in wait.options] if action == "answer" else []
        if wait.choice:
            free = _picks(wait.choice)
        elif action in ("approve", "reject"):
            free = [""]
        elif wait.only_options:
            free = []
        else:
            free = ["TEXT"]
        commands += [
            " ".join(filter(None, ("towpath", action, state.id, text, "--wait-id", wait.id, by)))
            for text in (*offered, *free)
        ]
    if wait.kind == "operator":
        commands.append(f"towpath fork {state.id} --reload --start    (once towpath.yaml is corrected)")
    return commands


def _resume_option(wait: Wait) -> str:
    if wait.kind == "interrupted":
        return f"--attempt {shlex.quote(wait.attempt)}"
    if wait.kind == "budget":
        return _CAP_OPTIONS[cap_named_in(wait.summary)]
    return ""


def _next(state: State) -> list[str]:
    if state.status == "running":
        return [f"towpath wait {state.id}", f"towpath logs {state.id} -f"]
    if state.kind == "planner" and state.plan_id and state.attempts[-1].step == "approve":
        return [f"towpath chain start {state.plan_id} --repo {shlex.quote(state.repo)}"]
    if state.kind == "planner" and state.plan_id:
        return [f"towpath plan show {state.plan_id}", f"towpath plan run {state.plan_id}"]
    if state.status == "failed" and state.attempts:
        return []
    if state.status == "cancelled" and state.attempts:
        onward = [f"towpath fork {state.id} --start"]
        if state.kind == "pipeline":
            onward += [f"towpath continue {state.id} TEXT", f"towpath retry {state.id}"]
        return [f"towpath diff {state.id}", *onward]
    if state.waiting:
        changed = [wait for wait in state.waiting if wait.diffstat != "no changes" and wait.commit]
        diffs = [f"towpath diff {state.id} --wait-id {wait.id}" for wait in changed]
        return [*diffs, f"towpath checkout {state.id} DIR"] if diffs and state.kind == "pipeline" else diffs
    if state.kind == "planner" or (state.status == "succeeded" and not state.deliveries):
        return [f"towpath logs {state.id}"]
    undecided = any(delivery.state == "on_review" for delivery in state.deliveries)
    actions = ["merge"] if state.kind == "chain" else ["merge", "pr", "discard"]
    decisions = [f"towpath delivery {action} {state.id}" for action in actions if undecided]
    if state.kind == "pipeline" and any(one.state in ("on_review", "pr_open") for one in state.deliveries):
        decisions.append(f"towpath continue {state.id} TEXT")
    return [f"towpath diff {state.id}", *decisions] if state.base else []


def _delivery(one: Delivery) -> str:
    pull = f", {one.pull_request.url}" if one.pull_request else ""
    return f"{one.branch} in {one.repo}: {one.state.replace('_', ' ')}{pull}"


def _cap(state: State) -> str:
    return "none" if state.budget.cost_cap is None else f"${state.budget.cost_cap:.2f}"


def _parent(state: State) -> list[str]:
    parent = state.parent
    if parent is None:
        return ["", ""]
    if parent.kind != "fork":
        return [{"continue": "continues", "retry": "retries", "rerun": "reruns"}[parent.kind], parent.run]
    turn = "" if parent.turn is None else f", turn {parent.turn}"
    return ["forked from", f"{parent.run} at {parent.attempt}{turn}"]


def _open_comments(state: State) -> list[Remark]:
    """List the comments on the present files, unless a wait shows them."""
    if any(wait.checks for wait in state.waiting):
        return []
    return [comment for evidence in state.evidence if not evidence.void for comment in evidence.comments]


def _review(state: State) -> str:
    review = state.review
    if review is None:
        return ""
    parts = ["passed" if review.passed else "not passed"]
    if review.rating is not None:
        parts.append(f"rated {review.rating:g}")
    if review.void:
        parts.append("of earlier files")
    return f"{', '.join(parts)}: {review.summary}"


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
