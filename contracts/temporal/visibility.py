"""What Temporal's web UI and its search are told. The UI reads Markdown, so others' text goes in as code."""

import re

from towpath.contracts import names
from towpath.contracts.error_codes import remedy_for
from towpath.contracts.run.agent import Cursor
from towpath.contracts.run.attempt_ids import name_of
from towpath.contracts.run.next_commands import commands_at
from towpath.contracts.state import State, Wait
from towpath.contracts.text import clip, preview

_ROWS = 40


def _plain(text: str, size: int) -> str:
    return (
        preview(re.sub("[`|]", lambda mark: "'" if mark[0] == "`" else "¦", text), size)
        .encode()[:size]
        .decode(errors="ignore")
    )


def code(text: str, size: int = 190) -> str:
    return f"`{_plain(text, size)}`" if text.strip() else ""


def summary(pipeline: str, task: str) -> str:
    return code(f"{pipeline}: {task[:500]}")


def label(attempt: str, cursor: Cursor) -> str:
    """Label an agent's next activity. The UI shows activity summaries as plain text."""
    turn = f"turn {cursor.turn} · {cursor.pending}" if cursor.pending else f"turn {cursor.turn + 1} · model"
    return preview(f"{name_of(attempt)} · {turn}", 150)


def details(state: State, review_url: str | None = None) -> str:
    parts = [f"**{state.status.capitalize()}** · {summary(state.pipeline, state.task)} · {state.usage}"]
    if review_url:
        parts.append(f"[Open it on the review page]({review_url.rstrip('/')}/runs/{state.id})")
    if state.error:
        parts.append(
            f"**Cause:** {code(state.error.message, 600)}\n\n**Remedy:** {remedy_for(state.id, state.error.code)}"
        )
    for wait in state.waiting[:10]:
        how = " or ".join(code(command, 600) for command in commands_at(state, wait)[:5])
        parts.append(
            f"**Needs a person** at `{wait.attempt}` ({wait.kind}): {code(wait.summary, 300)}\n\n{how}"
        )
    if state.waiting and state.waiting[0].kind == "approval":
        parts += _for_an_approver(state.id, state.waiting[0])
    doing = {progress.attempt: progress for progress in state.progress}
    waiting = {wait.attempt for wait in state.waiting}
    rows = [
        (
            code(attempt.id),
            attempt.outcome or ("waiting" if attempt.id in waiting else "running"),
            str((doing[attempt.id].turn if attempt.id in doing else attempt.turns) or ""),
            code(doing[attempt.id].doing if attempt.id in doing else attempt.summary, 90),
        )
        for attempt in state.attempts[-_ROWS:]
    ]
    first = max(sum(spec.run_id is not None for spec in state.specs) - _ROWS // 2, 0)
    rows += [
        (code(spec.id), spec.status, "", code(spec.run_id or ""))
        for spec in state.specs[first : first + _ROWS]
    ]
    # The UI gives cells no padding.
    head, *body = ([f"{cell}\u2003" for cell in row] for row in (("Step", "Outcome", "Turns", "What"), *rows))
    table = [head, [":--"] * 4, *body]
    parts.append("\n".join(f"| {' | '.join(row)} |" for row in table) if rows else "")
    parts += [f"**Delivered** {code(delivery.branch)}: {delivery.diffstat}" for delivery in state.deliveries]
    return "\n\n".join(filter(None, parts))


def _for_an_approver(run: str, wait: Wait) -> list[str]:
    parts = _paragraphs(wait.summary.partition("\n\n")[2], 4000)
    if wait.files:
        parts.append(f"**Changed** ({wait.diffstat}): {code(', '.join(wait.files), 3000)}")
        parts.append(f"**The diff:** `towpath diff {run} --wait-id {wait.id}`")
    if wait.account:
        parts += ["**The agent's account:**", *_paragraphs(wait.account, 16_000)]
    for check in wait.checks:
        parts.append(f"**{check.verdict.capitalize()}** `{check.attempt}`: {code(check.summary, 400)}")
        parts.append("\n".join(f"- {code(str(comment), 600)}" for comment in check.comments[:10]))
    return parts


def _paragraphs(text: str, size: int) -> list[str]:
    return [code(paragraph, size) for paragraph in clip(text, size).split("\n\n")]


def attributes(state: State, parent: str | None) -> dict[str, list[str]]:
    """Give the run's search attributes. `parent` is the workflow that started the run, if one did."""
    single = {
        names.KIND_ATTRIBUTE: state.kind,
        names.PIPELINE_ATTRIBUTE: state.pipeline,
        names.REPO_ATTRIBUTE: state.repo[-250:],
        names.STATUS_ATTRIBUTE: state.status,
        names.WAIT_ATTRIBUTE: state.waiting and state.waiting[0].kind,
        names.ERROR_ATTRIBUTE: state.error and state.error.code,
        names.PARENT_ATTRIBUTE: state.parent.run if state.parent else parent,
    }
    labels = [f"{name}={value}" for name, value in sorted(state.labels.items())]
    return {name: [str(value)] if value else [] for name, value in single.items()} | {
        names.LABELS_ATTRIBUTE: labels
    }


def selector_attributes(state: State) -> dict[str, list[str]]:
    """Give the attributes that release 0.1.0 did not have."""
    kinds = list(dict.fromkeys(str(wait.kind) for wait in state.waiting))
    return {names.TENANT_ATTRIBUTE: [indexed_tenant(state.tenant)], names.OTHER_WAITS_ATTRIBUTE: kinds[1:]}


def indexed_tenant(tenant: str | None) -> str:
    """Temporal's queries cannot find a value that has a double quote or a backslash, so such marks are escaped."""
    if tenant is None:
        return names.NO_TENANT
    return re.sub(r"""['"\\%]""", lambda mark: f"%{ord(mark[0]):02X}", tenant)
